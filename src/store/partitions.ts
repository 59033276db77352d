import type { Lock } from './lock.js';
import { inPieces } from './statement.js';
import type { Store } from './store.js';

/** A partition by its key, or by ClickHouse's own id for it. */
type Partition = string | number | { id: string };

function clause(partition: Partition, at: number): string {
  if (typeof partition === 'object') return `DROP PARTITION ID {p${at}:String}`;
  return `DROP PARTITION {p${at}:${typeof partition === 'number' ? 'UInt64' : 'String'}}`;
}

/** Drops partitions, in the order given. The lock, if any, is checked before each statement. */
export async function dropPartitions(
  store: Store,
  table: string,
  partitions: readonly Partition[],
  lock?: Lock,
): Promise<void> {
  for (const piece of inPieces(partitions, 50)) {
    await lock?.assertHeld();
    const params = Object.fromEntries(piece.map((key, at) => [`p${at}`, typeof key === 'object' ? key.id : key]));
    await store.run(`ALTER TABLE ${table} ${piece.map(clause).join(', ')}`, params, { long: true });
  }
}
