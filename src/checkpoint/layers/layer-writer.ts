import { BinaryWriter } from '@bufbuild/protobuf/wire';
import { type Address, toBytes } from '../../chain/hex.js';
import { assertRoom } from '../../store/budget.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { LEAF_BYTES } from '../../trie/leaves.js';
import { ownPartition, type Shares } from './layer.js';

const INSERT_BYTES = 24 << 20;
const INSERTS_AT_ONCE = 2;
/** An address and the longest count. */
const HEADER_BYTES = 25;

export type AddLeaves = (address: Address, leaves: Uint8Array) => Promise<void>;

/**
 * Writes the leaf records that `fill` adds into a layer, in large inserts. One is gathered while others are in flight.
 * Without `claimsRoom` the budget is the caller's to watch, as it is for a write that lets more than itself be removed.
 */
export async function writeLayer(
  store: Store,
  layer: string,
  fill: (add: AddLeaves) => Promise<void>,
  { claimsRoom = true } = {},
): Promise<Shares> {
  const shares: Shares = new Map();
  let gathering: Buffer = Buffer.alloc(0);
  let [size, rows] = [0, 0];
  /** Each gives its memory back. */
  const inserts: Promise<Buffer>[] = [];
  const flush = async (): Promise<void> => {
    const [memory, next] = [gathering, inserts.length < INSERTS_AT_ONCE ? Buffer.alloc(0) : await inserts.shift()];
    if (claimsRoom) await assertRoom(store, size);
    const params = { layer, own: ownPartition(layer, rows) };
    inserts.push(
      store.insert(statement('checkpoint/insert-leaves'), memory.subarray(0, size), params).then(() => memory),
    );
    inserts.at(-1)?.catch(() => {});
    [gathering, size] = [next as Buffer, 0];
  };
  const add: AddLeaves = async (address, leaves) => {
    for (let rest = leaves; rest.length > 0; ) {
      if (INSERT_BYTES - size < HEADER_BYTES + LEAF_BYTES) await flush();
      const count = Math.min(rest.length / LEAF_BYTES, Math.floor((INSERT_BYTES - size - HEADER_BYTES) / LEAF_BYTES));
      // RowBinary gives an array's length as the varint that protobuf uses too.
      for (const piece of [
        toBytes(address),
        new BinaryWriter().uint32(count).finish(),
        rest.subarray(0, count * LEAF_BYTES),
      ]) {
        if (gathering.length < size + piece.length) {
          const larger = Buffer.allocUnsafeSlow(Math.min(4 * (size + piece.length), INSERT_BYTES));
          gathering.copy(larger, 0, 0, size);
          gathering = larger;
        }
        gathering.set(piece, size);
        size += piece.length;
      }
      rows += count;
      shares.set(address, { id: layer, rows: (shares.get(address)?.rows ?? 0) + count });
      rest = rest.subarray(count * LEAF_BYTES);
    }
  };
  try {
    await fill(add);
    if (size > 0) await flush();
  } finally {
    await Promise.allSettled(inserts);
  }
  await Promise.all(inserts);
  return shares;
}
