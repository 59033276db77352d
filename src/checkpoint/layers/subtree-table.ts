import type { HashedLayer } from '../../catalog/manifest.js';
import { inPieces } from '../../chain/collections.js';
import { type Address, asBuffer, sha256, toBytes } from '../../chain/hex.js';
import type { Store } from '../../store/store.js';
import { bucketOf, SUBTREE_BYTES } from '../../trie/leaves.js';
import { ACCOUNTS_PER_READ, readByAccount } from './read-accounts.js';
import { digits } from './read-leaves.js';

/** Each account's subtree table as of the top of its layers. One that is not the table that was written is left out. */
export async function readSubtreeTables(
  store: Store,
  stacks: readonly { address: Address; layers: readonly HashedLayer[] }[],
): Promise<Map<Address, Buffer>> {
  const tables = new Map<Address, Buffer>();
  for (const piece of inPieces(stacks, ACCOUNTS_PER_READ)) {
    const owners = piece.map(({ address }) => digits(address));
    const tableOf = await readByAccount(store, 'read-subtrees', piece, { owners });
    for (const { address, layers } of piece) {
      if (sha256(tableOf(address)) === layers.at(-1)?.subtrees) tables.set(address, tableOf(address));
    }
  }
  return tables;
}

/** Rows of `subtrees`, as RowBinary, that give each touched bucket its fresh record, or an empty one. */
export function subtreeRows(
  layer: string,
  address: Address,
  fresh: Uint8Array,
  touched: readonly number[],
  depth: number,
): Buffer {
  const key = Buffer.concat([Uint8Array.of(layer.length), Buffer.from(layer), toBytes(address)]);
  const rows = Buffer.allocUnsafe(touched.length * (key.length + 3) + fresh.length);
  let [size, taken] = [0, 0];
  for (const bucket of touched) {
    const length = taken < fresh.length && bucketOf(fresh, taken, depth) === bucket ? SUBTREE_BYTES : 0;
    size = rows.writeUInt8(length, rows.writeUInt16LE(bucket, size + key.copy(rows, size)));
    size += asBuffer(fresh).copy(rows, size, taken, taken + length);
    taken += length;
  }
  return rows.subarray(0, size);
}

export async function insertSubtreeRows(store: Store, rows: Buffer): Promise<void> {
  if (rows.length > 0) await store.insert('INSERT INTO subtrees FORMAT RowBinary', rows);
}
