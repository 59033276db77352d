import { rm } from 'node:fs/promises';
import pMap from 'p-map';
import { listAddresses } from '../../chain/accounts.js';
import { type Address, sha256 } from '../../chain/hex.js';
import { bootstrapReplay } from '../../checkpoint/build/bootstrap.js';
import { type Cohort, stageRun } from '../../checkpoint/build/stage-run.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import { runPosition } from '../../runner/history.js';
import { ingest } from '../../runner/ingest.js';
import { defaultStateDir, findRun, requireRun } from '../../runner/run.js';
import { DROP_ANY_SIZE } from '../../store/query-settings.js';
import { ensureSchema } from '../../store/schema.js';
import type { Store } from '../../store/store.js';
import type { OnboardContext } from '../context.js';
import { MethodFailed, type StorageFetcher } from '../storage-fetcher.js';
import { blockSource, sourceAdvice } from '../traces.js';
import { findCreationBlock } from './creation-block.js';

/** A replay that is this close to the head joins the others, which wait while it takes the rest. */
const NEAR_HEAD_BLOCKS = 200;

export interface ReplayOptions {
  /** Default: the earliest creation block that can be found. */
  startBlock?: number;
  /** Whether `startBlock` was given for the logs, and so counts here only if no creation block can be found. */
  isStartOfLogs?: boolean;
  /** Told of the replay's database before it is made. Dropping it afterwards is the caller's job. */
  onDatabase(name: string): Promise<void>;
}

/** Replays accounts in a database of their own, to the proven block and then on until it is near the head. */
export async function replayFetcher(
  context: OnboardContext,
  accounts: Address[],
  bundle: ProofBundle,
  { startBlock: givenStart, isStartOfLogs, onDatabase }: ReplayOptions,
): Promise<StorageFetcher> {
  const { chain, signal, progress, chunkBlocks, reorgLookback } = context;
  const name = `${context.store.database.slice(0, 80)}_replay_${sha256(accounts.join()).slice(0, 8)}`;
  const store = context.store.sibling(name);
  const earlier = await findRun(store);
  const search = () =>
    earliestCreation(context, accounts, bundle).catch((error) =>
      error instanceof MethodFailed && givenStart !== undefined ? givenStart : Promise.reject(error),
    );
  const startBlock = isStartOfLogs ? await search() : (givenStart ?? earlier?.start_block ?? (await search()));
  const resumed = earlier?.start_block === startBlock ? earlier : undefined;
  const next = resumed ? ((await runPosition(store, resumed))?.number ?? startBlock - 1) + 1 : startBlock;
  const source = await blockSource(context, accounts, next);
  if (!source) {
    const advice = `Give ${sourceAdvice(chain, accounts)}`;
    throw new MethodFailed('replay', accounts, `the node cannot trace these accounts from block ${next}. ${advice}`);
  }
  // Also without an earlier run: one that began on another replica has left its state directory.
  if (!resumed) await dropReplay(context.store, name);
  await onDatabase(name);
  await ensureSchema(store, {
    ifLocal: () => progress.note(`The database ${name} is on this replica only. On another, the replay starts again.`),
  });

  const run = {
    chain: resumed?.chain ?? chain,
    accounts,
    startBlock,
    checkpointDatabase: name,
    source,
    reorgLookback,
    signal,
    progress,
  };
  progress.note(`Replaying ${listAddresses(accounts)} from block ${next}, from the ${source.name} source.`);
  // A replay belongs to whichever host and home now owns the sync's database.
  const adopt = resumed !== undefined;
  for (let target = bundle.header.number, gap = Number.POSITIVE_INFINITY; ; ) {
    await bootstrapReplay(store, { ...run, adopt, chunkBlocks, stopBlock: target + 1 });
    signal.throwIfAborted();
    const behind = (await context.finalHeight()) - target;
    if (behind <= NEAR_HEAD_BLOCKS || behind >= gap) break;
    [target, gap] = [target + behind, behind];
  }
  return {
    run: await requireRun(store),
    async reach({ header }) {
      await ingest(store, { ...run, stopBlock: header.number + 1 });
      signal.throwIfAborted();
    },
    // Without the base, so that an account which is onboarded afresh inherits nothing.
    stage: (build, cohort) => stageRun({ ...build, base: undefined }, cohort as Cohort),
    close: async () => {},
  };
}

async function earliestCreation(
  context: OnboardContext,
  accounts: Address[],
  { header }: ProofBundle,
): Promise<number> {
  const blocks = await pMap(accounts, (address) => findCreationBlock(context, header, address), { concurrency: 8 });
  const unknown = accounts.filter((_, at) => blocks[at] === undefined);
  if (unknown.length > 0) {
    const { chain, source } = context;
    // A node that lacks the state to find the block cannot trace it either.
    const advice = source
      ? 'Give that block as --start-block'
      : `Give ${sourceAdvice(chain, accounts)} and that block as --start-block`;
    throw new MethodFailed(
      'replay',
      accounts,
      `the creation block of ${listAddresses(unknown)} cannot be found. ${advice}`,
    );
  }
  return Math.min(header.number, ...(blocks as number[]));
}

export async function dropReplay(store: Store, name: string): Promise<void> {
  await rm(defaultStateDir(store.sibling(name)), { recursive: true, force: true });
  await store.run('DROP DATABASE IF EXISTS {name:Identifier} SYNC', { name }, DROP_ANY_SIZE);
}
