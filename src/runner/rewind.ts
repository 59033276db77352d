import pRetry from 'p-retry';
import type { BlockRef } from '../chain/block-state.js';
import { RefusedError } from '../chain/errors.js';
import { isOutage } from '../store/database-error.js';
import { type Lock, withLock } from '../store/lock.js';
import { hasSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { blockWriteId } from './block-rows.js';
import { readFloor, runPosition } from './history.js';
import { requireRun } from './run.js';
import type { RunRecord } from './run-record.js';

/** The live checkpoints that took blocks from a run, highest first. An orphaned one no longer counts. */
async function publishedFrom(store: Store, run: RunRecord): Promise<(BlockRef & { snapshot_id: string })[]> {
  const destination = store.sibling(run.checkpoint_database);
  const query = `SELECT snapshot_id, number, hash FROM live_checkpoints
    WHERE has(run_ids, {id:String}) AND NOT orphaned ORDER BY number DESC`;
  return (await hasSchema(destination)) ? destination.rows(query, { id: run.run_id }) : [];
}

/** Deletes a run's blocks above `number`. The caller holds the writer lock, and passes the history lock. */
export async function dropAbove(store: Store, run: RunRecord, number: number, lock: Lock): Promise<void> {
  const [[published], floor] = await Promise.all([publishedFrom(store, run), readFloor(store)]);
  if (published && published.number > number) {
    throw new RefusedError(
      'below_checkpoint',
      `The checkpoint ${published.snapshot_id} is published at block ${published.number}, so the run cannot go back to block ${number}. Rewind to ${published.number} or above, or start a new run.`,
    );
  }
  if (floor && floor.number > number) {
    throw new RefusedError(
      'history_gone',
      `The history up to block ${floor.number} has been pruned or compacted, so the run cannot go back to block ${number}. Rewind to ${floor.number} or above, or start a new run.`,
    );
  }
  // This query's id is that of every insert, so it is refused for as long as one of those is still running.
  const query = 'SELECT range_start FROM state_blocks WHERE number > {number:UInt64} GROUP BY 1 ORDER BY 1 DESC';
  const partitions = await pRetry(
    () => store.rows<{ range_start: number }>(query, { number }, { id: blockWriteId(store) }),
    { retries: 12, minTimeout: 50, maxTimeout: 10_000, shouldRetry: ({ error }) => isOutage(error) },
  );
  // From the top down, so that an interrupted rewind leaves an unbroken chain.
  for (const { range_start } of partitions) {
    await lock.assertHeld();
    const change =
      range_start > number
        ? 'DROP PARTITION {range_start:UInt64}'
        : 'DELETE IN PARTITION {range_start:UInt64} WHERE number > {number:UInt64}';
    await store.run(`ALTER TABLE state_blocks ${change}`, { range_start, number }, { long: true });
  }
}

/** Drops a stopped run's blocks above `number`. */
export async function rewind(
  store: Store,
  number: number,
): Promise<{ database: string; last_block: number | null; last_hash: string | null }> {
  const run = await requireRun(store);
  await withLock(store, 'writer', () => withLock(store, 'history', (lock) => dropAbove(store, run, number, lock)));
  const top = await runPosition(store, run);
  return { database: store.database, last_block: top?.number ?? null, last_hash: top?.hash ?? null };
}
