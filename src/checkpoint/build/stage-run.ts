import { type Manifest, trackedAccount } from '../../catalog/manifest.js';
import { addressesOf, without } from '../../chain/accounts.js';
import type { Address } from '../../chain/hex.js';
import { type PrunedHistory, readPrunedHistory } from '../../runner/pruned-history.js';
import type { RunRecord } from '../../runner/run.js';
import type { Lock } from '../../store/lock.js';
import type { Store } from '../../store/store.js';
import { mergeLayers } from '../layers/merge-layers.js';
import type { Build, Staged } from './build.js';
import { type Folded, foldInterval, type Stream } from './fold.js';
import { assertInterval } from './interval.js';
import { DAMAGED_BASE } from './mismatch.js';
import { dropPrivateLayers, foldPrivately, type PrivateState } from './private-state.js';

/** A run whose identity has been checked, with its database and that database's history lock. */
export interface Cohort {
  store: Store;
  run: RunRecord;
  lock: Lock;
}

/** Folds a run into the build: from the base's block on for the base's accounts, and from its start for the others. */
export async function stageRun(build: Build, cohort: Cohort, accounts = cohort.run.accounts): Promise<Staged[]> {
  const { base } = build;
  const added = without(accounts, addressesOf(base?.accounts ?? []));
  const continued = without(accounts, added);
  const staged: Staged[] = [];
  if (continued.length > 0)
    staged.push(describe(build, cohort.run, continued, await foldHistory(build, cohort, continued, base), base));
  if (added.length > 0) {
    const floor = await readPrunedHistory<PrivateState>(cohort.store);
    const folded = await (floor?.folded
      ? foldBootstrap(build, cohort, added, floor)
      : foldHistory(build, cohort, added));
    staged.push(describe(build, cohort.run, added, folded));
  }
  return staged;
}

async function foldHistory(
  build: Build,
  { store, run }: Cohort,
  accounts: Address[],
  base?: Manifest,
): Promise<Folded> {
  const target = build.bundle.header;
  const first = base ? base.header.number + 1 : run.start_block;
  await assertInterval(store, run, first, base?.header.hash, target);
  const onBlock = (number: number): void =>
    build.progress.step({
      task: 'Folding',
      unit: 'blocks',
      done: number + 1 - first,
      total: target.number + 1 - first,
    });
  onBlock(first - 1);
  const fold = {
    source: store.database,
    accounts,
    first,
    last: target.number,
    inherits: base !== undefined,
    due: base && build.moved,
    onBlock,
  };
  return foldInterval(build.store, build.newLayer(), fold, (address) => base && trackedAccount(base, address));
}

/** Merges a bootstrap's private layers, and the blocks after them, into one layer of the build. */
async function foldBootstrap(
  build: Build,
  cohort: Cohort,
  accounts: Address[],
  floor: PrunedHistory<PrivateState>,
): Promise<Folded> {
  const { store, run, lock } = cohort;
  const target = build.bundle.header;
  await assertInterval(store, run, floor.number + 1, floor.hash, target);
  build.progress.step({ task: 'Merging private layers', unit: 'accounts', done: 0, total: accounts.length });
  await dropPrivateLayers(store, lock);
  const state = await foldPrivately(store, run.accounts, floor.folded, floor.number + 1, target.number);
  const wanted = new Set(accounts);
  const merges = state.accounts
    .filter(({ address }) => wanted.has(address))
    .map((account) => ({ ...account, inherits: false }));
  const shares = await mergeLayers(build.store, build.newLayer(), build.store.sibling(store.database), merges);
  await dropPrivateLayers(store, lock);
  const merged = merges.map(({ layers: _private, ...account }) => ({ ...account, layer: shares.get(account.address) }));
  return { accounts: merged, streams: state.streams };
}

function describe(
  build: Build,
  run: RunRecord,
  addresses: Address[],
  { accounts, streams }: Folded,
  base?: Manifest,
): Staged {
  const suspects = suspectsOf(run, streams, base);
  const finality = streams.map((stream) => stream.finality);
  const { database, database_uuid, run_id, module_hash, package_checksum, start_block } = run;
  return {
    accounts: accounts.map(({ address, inherits, layer, observed }) => ({
      address,
      inherits,
      layer,
      observed,
      suspects,
    })),
    finality,
    cancunTime: run.chain.cancunTime,
    source: {
      kind: 'run',
      database,
      database_uuid,
      run_id,
      module_hash,
      package_checksum,
      start_block,
      first_block: base ? base.header.number + 1 : start_block,
      last_block: build.bundle.header.number,
      streams: [...new Set(streams.map((stream) => stream.source))],
      final_blocks_only: finality.every((level) => level === 'finalized'),
      accounts: addresses,
    },
  };
}

function suspectsOf(run: RunRecord, streams: readonly Stream[], base: Manifest | undefined): string[] {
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
    base && DAMAGED_BASE,
  ].filter((text) => typeof text === 'string');
}
