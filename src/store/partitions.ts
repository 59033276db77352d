import type { Lock } from './lock.js';
import { inPieces } from './statement.js';
import type { Store } from './store.js';

type Partitioned = 'state_blocks' | 'layers' | 'subtrees';

/** Drops partitions, in the order given. The lock, if any, is checked before each statement. */
export function dropPartitions(
  store: Store,
  table: Partitioned,
  partitions: readonly (string | number)[],
  lock?: Lock,
): Promise<void> {
  const type = table === 'state_blocks' ? 'UInt64' : 'String';
  return drop(store, table, (name) => `{${name}:${type}}`, partitions, lock);
}

/** A checkpoint's partition key holds more than its id, so the partition is looked up first. */
export async function dropCheckpointRows(store: Store, snapshotIds: readonly string[], lock?: Lock): Promise<void> {
  const query = 'SELECT DISTINCT _partition_id AS id FROM checkpoints WHERE snapshot_id IN {ids:Array(String)}';
  for (const ids of inPieces(snapshotIds, 2000)) {
    const partitions = (await store.rows<{ id: string }>(query, { ids })).map(({ id }) => id);
    await drop(store, 'checkpoints', (name) => `ID {${name}:String}`, partitions, lock);
  }
}

async function drop(
  store: Store,
  table: Partitioned | 'checkpoints',
  placeholder: (name: string) => string,
  partitions: readonly (string | number)[],
  lock?: Lock,
): Promise<void> {
  for (const piece of inPieces(partitions, 50)) {
    await lock?.assertHeld();
    const drops = piece.map((_, at) => `DROP PARTITION ${placeholder(`p${at}`)}`).join(', ');
    await store.run(`ALTER TABLE ${table} ${drops}`, Object.fromEntries(piece.map((value, at) => [`p${at}`, value])), {
      long: true,
    });
  }
}
