import { BinaryWriter } from '@bufbuild/protobuf/wire';
import { type Address, toBytes } from '../../chain/hex.js';
import { assertRoom } from '../../store/budget.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { LEAF_BYTES } from '../../trie/leaves.js';
import { layerShares, ownPartition, type Shares } from './layer.js';

const INSERT_BYTES = 32 << 20;
/** An address and the longest count. */
const HEADER_BYTES = 25;

export type AddLeaves = (address: Address, leaves: Uint8Array) => Promise<void>;

/** Writes the leaf records that `fill` adds into a layer, in large inserts. One is gathered while another is in flight. */
export async function writeLayer(
  store: Store,
  layer: string,
  fill: (add: AddLeaves) => Promise<void>,
): Promise<Shares> {
  let [gathering, inFlight] = [Buffer.allocUnsafeSlow(INSERT_BYTES), Buffer.allocUnsafeSlow(INSERT_BYTES)];
  let [size, rows] = [0, 0];
  let inserting: Promise<void> = Promise.resolve();
  const flush = async (): Promise<void> => {
    await inserting;
    await assertRoom(store, size);
    rows += size / LEAF_BYTES;
    const params = { layer, own: ownPartition(layer, rows) };
    inserting = store.insert(statement('checkpoint/insert-leaves'), gathering.subarray(0, size), params);
    inserting.catch(() => {});
    [gathering, inFlight, size] = [inFlight, gathering, 0];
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
        gathering.set(piece, size);
        size += piece.length;
      }
      rest = rest.subarray(count * LEAF_BYTES);
    }
  };
  try {
    await fill(add);
    if (size > 0) await flush();
  } finally {
    await inserting;
  }
  return layerShares(store, layer);
}
