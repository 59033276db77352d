import { findCheckpoint } from '../../catalog/catalog.js';
import { continuableBy, newestSince } from '../../catalog/entries.js';
import type { Checkpoint } from '../../catalog/manifest.js';
import { listAddresses, without } from '../../chain/accounts.js';
import { RefusedError } from '../../chain/errors.js';
import { runPosition, storedBlocks } from '../../runner/history.js';
import {
  claimPrunedHistory,
  dropHistory,
  type HistoryPartition,
  historyPartitions,
  readPrunedHistory,
  writePrunedHistory,
} from '../../runner/pruned-history.js';
import { type RunRecord, requireRun } from '../../runner/run.js';
import { completeAddresses } from '../../state/account-state.js';
import { withLock } from '../../store/lock.js';
import type { Store } from '../../store/store.js';
import { dropPrivateLayers } from '../build/private-state.js';
import { assertLive } from '../layers/integrity.js';

export const DEFAULT_KEEP_BLOCKS = 10_000;

export interface SourceRetentionPlan {
  database: string;
  snapshot_id: string;
  first_kept_block: number;
  /** The oldest kept checkpoint of the run's accounts, whose following blocks all stay. */
  oldest_checkpoint: string;
  remove: HistoryPartition[];
  keep: HistoryPartition[];
  /** Whether a bootstrap's private layers go too, because the checkpoints have replaced them. */
  remove_private_layers: boolean;
}

/** What `pruneSource` would drop of the block history that the checkpoint `id` covers. */
export async function sourceRetentionPlan(
  store: Store,
  id: string,
  keepBlocks = DEFAULT_KEEP_BLOCKS,
  newest?: number,
): Promise<SourceRetentionPlan> {
  const run = await requireRun(store);
  const destination = store.sibling(run.checkpoint_database);
  const covering = await findCheckpoint(destination, id);
  const [top, floor, partitions] = await Promise.all([
    runPosition(store, run),
    readPrunedHistory(store),
    historyPartitions(store),
  ]);
  await assertCovers(store, run, covering);
  await assertLive(destination, covering);
  const bases = await (newest === undefined
    ? continuableBy(store, run)
    : newestSince(destination, run.start_block - 1, newest));
  const oldest = bases.at(-1) ?? { snapshot_id: covering.snapshot_id, number: covering.header.number };
  // The last block stays in any case, and so do those after each of the two checkpoints.
  const first = 1 + Math.min((top?.number ?? 0) - Math.max(keepBlocks, 1), covering.header.number, oldest.number);
  // The whole range must lie below, since the writer may still be adding to a partition that is not full.
  const isDropped = ({ range_start, last_block }: HistoryPartition): boolean =>
    range_start + run.partition_blocks <= first || last_block <= (floor?.number ?? -1);
  return {
    database: store.database,
    snapshot_id: covering.snapshot_id,
    first_kept_block: Math.max(first, 0),
    oldest_checkpoint: oldest.snapshot_id,
    remove: partitions.filter(isDropped),
    keep: partitions.filter((partition) => !isDropped(partition)),
    remove_private_layers: floor?.folded !== undefined && floor.number <= covering.header.number,
  };
}

/** History may go only for a checkpoint that holds all of the run's accounts, on the run's own chain. */
async function assertCovers(store: Store, run: RunRecord, checkpoint: Checkpoint): Promise<void> {
  const { snapshot_id, header, accounts, sources, orphaned } = checkpoint;
  const uncovered = without(run.accounts, completeAddresses(accounts));
  const linked =
    header.number < run.start_block ||
    sources.some((source) => source.kind === 'run' && source.run_id === run.run_id) ||
    (await storedBlocks(store, header.number, header.number + 1)).some(({ hash, parentHash }) =>
      [hash, parentHash].includes(header.hash),
    );
  if (uncovered.length === 0 && linked && !orphaned) return;
  const reason = uncovered.length > 0 ? `it lacks ${listAddresses(uncovered)}` : "its block is not on the run's chain";
  throw new RefusedError(
    'not_covered',
    `The checkpoint ${snapshot_id} does not cover the run in the database ${store.database}: ${reason}. Name a checkpoint of this run.`,
  );
}

/**
 * Drops whole partitions of block history. The run may be writing meanwhile; a build that reads it may not.
 * The blocks after every kept checkpoint of the run's accounts stay, or with `newest`, only those after so many of the newest.
 */
export async function pruneSource(
  store: Store,
  id: string,
  keepBlocks?: number,
  newest?: number,
): Promise<SourceRetentionPlan> {
  await requireRun(store);
  return withLock(store, 'history', async (lock) => {
    const plan = await sourceRetentionPlan(store, id, keepBlocks, newest);
    if (plan.remove.length > 0 || plan.remove_private_layers) await claimPrunedHistory(store, lock);
    const old = await readPrunedHistory(store);
    const last = plan.remove.at(-1)?.last_block ?? -1;
    const [raised] = last > (old?.number ?? -1) ? await storedBlocks(store, last, last) : [];
    const floor = raised ?? (plan.remove_private_layers ? old : undefined);
    if (floor) await writePrunedHistory(store, lock, { number: floor.number, hash: floor.hash });
    await dropHistory(store, plan.remove, lock);
    await dropPrivateLayers(store, lock);
    return plan;
  });
}
