import type { Address } from '../chain/hex.js';
import { type RunRecord, without } from '../runner/run-record.js';
import type { Store } from '../store/store.js';
import type { Build, Staged, StagedAccount } from './build.js';
import { assertInterval } from './interval.js';
import { foldBlocks, layerShares } from './layer.js';
import { type Manifest, trackedAccount } from './manifest.js';
import { type Observations, observedAfter, readObservations, wasDeleted } from './observations.js';

/** A run whose identity has been checked, with its database. */
export interface Cohort {
  store: Store;
  run: RunRecord;
}

/** Folds a run into the build: from the base's block on for the base's accounts, and from its start for the others. */
export async function stageRun(build: Build, cohort: Cohort, accounts = cohort.run.accounts): Promise<Staged[]> {
  const { base } = build;
  const added = without(accounts, base?.accounts.map((account) => account.address) ?? []);
  const continued = without(accounts, added);
  const staged: Staged[] = [];
  if (continued.length > 0) staged.push(await stageInterval(build, cohort, continued, base));
  if (added.length > 0) staged.push(await stageInterval(build, cohort, added));
  return staged;
}

async function stageInterval(build: Build, cohort: Cohort, accounts: Address[], base?: Manifest): Promise<Staged> {
  const { store, run } = cohort;
  const target = build.bundle.header;
  const first = base ? base.header.number + 1 : run.start_block;
  await assertInterval(store, run, first, base?.header.hash, target);
  build.progress.step({ task: 'Folding', unit: 'blocks', done: 0, total: target.number + 1 - first });
  const layer = build.newLayer();
  const fold = { source: store.database, accounts, first, last: target.number, inherits: base !== undefined };
  const [observations] = await Promise.all([
    readObservations(store, first, target.number),
    foldBlocks(build.store, layer, fold),
  ]);
  const shares = await layerShares(build.store, layer);
  const suspects = suspectsOf(run, observations, base);
  const staged = accounts.map(
    (address): StagedAccount => ({
      address,
      inherits: base !== undefined && !wasDeleted(observations, address),
      layer: shares.get(address),
      observed: observedAfter(observations, address, base && trackedAccount(base, address)),
      suspects,
    }),
  );
  const finality = observations.streams.map((stream) => stream.finality);
  const { database, database_uuid, run_id, module_hash, package_checksum, start_block } = run;
  return {
    accounts: staged,
    finality,
    cancunTime: run.chain.cancunTime,
    source: {
      kind: 'run',
      ...{ database, database_uuid, run_id, module_hash, package_checksum, start_block },
      first_block: first,
      last_block: target.number,
      streams: [...new Set(observations.streams.map((stream) => stream.source))],
      final_blocks_only: finality.every((level) => level === 'finalized'),
      accounts,
    },
  };
}

function suspectsOf(run: RunRecord, { streams }: Observations, base: Manifest | undefined): string[] {
  const traced = streams.some(({ source }) => source === 'rpc' || source === 'portal');
  return [
    !base &&
      run.start_block > 0 &&
      `The replay began at block ${run.start_block}, after the contract's first write. Replay from its creation block, in a new database.`,
    traced &&
      !base &&
      'The account has genesis storage, which traces do not show. Replay it from Substreams, Firehose or block files.',
    traced &&
      'The traces missed a deletion (SELFDESTRUCT) of the account. Use Substreams, Firehose or block files for those blocks.',
    'The source left out or misreported a change. Use `rewind`, then ingest those blocks from another source.',
    base && "The base's stored layers are damaged. Check it with `verify`.",
  ].filter((text) => typeof text === 'string');
}
