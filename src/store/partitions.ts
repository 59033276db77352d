import type { Lock } from './lock.js';
import { inPieces } from './statement.js';
import type { Store } from './store.js';

/** Drops partitions, in the order given. The lock, if any, is checked before each statement. */
export async function dropPartitions(
  store: Store,
  table: 'state_blocks' | 'layers' | 'subtrees' | 'checkpoints',
  partitions: readonly (string | number)[],
  lock?: Lock,
): Promise<void> {
  const type = table === 'state_blocks' ? 'UInt64' : 'String';
  for (const piece of inPieces(partitions, 50)) {
    await lock?.assertHeld();
    const drops = piece.map((_, at) => `DROP PARTITION {p${at}:${type}}`).join(', ');
    await store.run(`ALTER TABLE ${table} ${drops}`, Object.fromEntries(piece.map((value, at) => [`p${at}`, value])), {
      long: true,
    });
  }
}
