import { inPieces } from '../chain/collections.js';
import { hasRoomToDelete, whileRoomLasts } from './budget.js';
import type { Lock } from './lock.js';
import type { Params } from './parameters.js';
import type { Store } from './store.js';

/** Drops partitions by their keys, in the order given. The lock, if any, is checked before each statement. */
export async function dropPartitions(
  store: Store,
  table: string,
  keys: readonly (string | number)[],
  lock?: Lock,
): Promise<void> {
  for (const piece of inPieces(keys, 50)) {
    await lock?.assertHeld();
    const clauses = piece.map((key, at) => `DROP PARTITION {p${at}:${typeof key === 'number' ? 'UInt64' : 'String'}}`);
    const params = Object.fromEntries(piece.map((key, at) => [`p${at}`, key]));
    await store.run(`ALTER TABLE ${table} ${clauses.join(', ')}`, params, { long: true });
  }
}

/** Runs `ALTER TABLE ... DELETE` with this clause. If the disk has no room for it, this fails, and ClickHouse finishes it once there is. */
export function runDeletion(store: Store, table: string, clause: string, params: Params): Promise<void> {
  return whileRoomLasts(
    store,
    () => hasRoomToDelete(store, table),
    (watched) => watched.run(`ALTER TABLE ${table} DELETE ${clause}`, params, { long: true }),
  );
}

/** ClickHouse keeps a deletion as text, and parses that again under its limit of 256 KiB for a query. */
const NAMES_PER_DELETION = 2000;

/** Deletes the rows that have one of these names in `column`, by rewriting the parts that hold any. */
export async function deleteRows(
  store: Store,
  table: string,
  column: string,
  names: readonly string[],
  lock?: Lock,
): Promise<void> {
  const named = `${column} IN {names:Array(String)}`;
  const query = `SELECT DISTINCT ${column} AS name FROM ${table} WHERE ${named}`;
  // A deletion renews every part of the table even if it finds nothing.
  const stored = names.length > 0 ? await store.rows<{ name: string }>(query, { names }) : [];
  for (const piece of inPieces(stored, NAMES_PER_DELETION)) {
    await lock?.assertHeld();
    await runDeletion(store, table, `WHERE ${named}`, { names: piece.map(({ name }) => name) });
  }
}
