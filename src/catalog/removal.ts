import { setTimeout as sleep } from 'node:timers/promises';
import { inPieces } from '../chain/collections.js';
import { RefusedError } from '../chain/errors.js';
import { deleteRows } from '../store/deletion.js';
import type { Lock } from '../store/lock.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { prunedError } from './catalog.js';
import type { CheckpointRef } from './entries.js';
import { pinnedIds } from './pin.js';

/** How long a reader gives a pruner to see its pin and take the mark back. */
const MARK_WAIT_MS = 2000;

type Mark = 'marked' | 'retired' | 'cleared';

/** The reader's half of the handshake with a pruner: after writing its pin, see that the checkpoint is not marked. */
export async function assertUnmarked(store: Store, id: string, number: number): Promise<void> {
  const query = `SELECT state FROM prune_marks WHERE number = {number:UInt64} AND snapshot_id = {id:String}
    ORDER BY version DESC LIMIT 1`;
  for (const deadline = Date.now() + MARK_WAIT_MS; ; await sleep(50)) {
    const [mark] = await store.rows<{ state: Mark }>(query, { id, number });
    if (mark?.state === 'retired') throw await prunedError(store, id);
    if (mark?.state !== 'marked') return;
    if (Date.now() > deadline) {
      throw new RefusedError(
        'being_pruned',
        `The checkpoint ${id} is being pruned. Choose a newer one. If that prune was interrupted, run it again.`,
      );
    }
  }
}

/** The pruner's half: mark, look for pins, then take the mark back or make it final. Returns the ids that it dropped. */
export async function removeCheckpoints(
  store: Store,
  unwanted: readonly CheckpointRef[],
  lock: Lock,
): Promise<string[]> {
  async function mark(checkpoints: readonly CheckpointRef[], state: Mark): Promise<void> {
    for (const piece of inPieces(checkpoints, 2000)) {
      await lock.assertHeld();
      const [ids, numbers] = [piece.map(({ snapshot_id }) => snapshot_id), piece.map(({ number }) => number)];
      await store.run(statement('catalog/write-marks'), { ids, numbers, state });
    }
  }
  await mark(unwanted, 'marked');
  const pinned = await pinnedIds(
    store,
    unwanted.map(({ snapshot_id }) => snapshot_id),
  );
  const unpinned = unwanted.filter(({ snapshot_id }) => !pinned.has(snapshot_id));
  await mark(unpinned, 'retired');
  // What is still marked was pinned just in time, or left by an interrupted prune that wanted more than this one.
  await mark(await store.rows<CheckpointRef>(statement('catalog/standing-marks')), 'cleared');
  const removed = await store.names(statement('catalog/retired-checkpoints'));
  await dropCheckpointRows(store, removed, lock);
  return removed;
}

export function dropCheckpointRows(store: Store, snapshotIds: readonly string[], lock?: Lock): Promise<void> {
  return deleteRows(store, 'checkpoints', 'snapshot_id', snapshotIds, lock);
}
