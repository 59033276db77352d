import { setTimeout as sleep } from 'node:timers/promises';
import { highestOfRun } from '../catalog/catalog.js';
import { RefusedError } from '../chain/errors.js';
import { hasRoomToDelete } from '../store/budget.js';
import { dropPartitions, runDeletion } from '../store/deletion.js';
import { type Lock, withLock } from '../store/lock.js';
import { onceIdIsFree } from '../store/query-id.js';
import type { Store } from '../store/store.js';
import { blockWriteId } from './block-rows.js';
import { positionFields, runPosition } from './history.js';
import { readPrunedHistory } from './pruned-history.js';
import { type RunRecord, requireRun } from './run.js';

/** Deletes a run's blocks above `number`. The caller holds the writer lock, and passes the history lock. */
export async function dropAbove(store: Store, run: RunRecord, number: number, lock: Lock): Promise<void> {
  const destination = store.sibling(run.checkpoint_database);
  const [published, floor] = await Promise.all([highestOfRun(destination, run.run_id), readPrunedHistory(store)]);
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
  const partitions = await onceIdIsFree(() =>
    store.rows<{ range_start: number }>(query, { number }, { id: blockWriteId(store) }),
  );
  // From the top down, so that an interrupted rewind leaves an unbroken chain.
  for (const { range_start } of partitions) {
    await lock.assertHeld();
    if (range_start > number) {
      await dropPartitions(store, 'state_blocks', [range_start]);
    } else {
      // A deletion that waited for room would later cut a hole below the blocks that have followed.
      while (!(await hasRoomToDelete(store, 'state_blocks'))) await sleep(500);
      await lock.assertHeld();
      const clause = 'IN PARTITION {range_start:UInt64} WHERE number > {number:UInt64}';
      await runDeletion(store, 'state_blocks', clause, { range_start, number });
    }
  }
}

/** Drops a stopped run's blocks above `number`. */
export async function rewind(
  store: Store,
  number: number,
): Promise<{ database: string; last_block: number | null; last_hash: string | null }> {
  const run = await requireRun(store);
  await withLock(store, 'writer', () => withLock(store, 'history', (lock) => dropAbove(store, run, number, lock)));
  return { database: store.database, ...positionFields(await runPosition(store, run)) };
}
