import { BinaryWriter } from '@bufbuild/protobuf/wire';
import { type Address, toBytes } from '../chain/hex.js';
import { assertRoom } from '../store/budget.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { LEAF_BYTES } from '../trie/leaves.js';

const INSERT_BYTES = 24 << 20;

/** Writes leaf records into a layer in large inserts. The caller reads on while one insert is in flight. */
export async function writeLayer(
  store: Store,
  layer: string,
  chunks: AsyncIterable<{ address: Address; leaves: Uint8Array }>,
): Promise<void> {
  let pieces: Uint8Array[] = [];
  let bytes = 0;
  let inserting: Promise<void> = Promise.resolve();
  const flush = async (): Promise<void> => {
    await inserting;
    await assertRoom(store, bytes);
    inserting = store.insert(statement('insert-leaves'), Buffer.concat(pieces), { layer });
    inserting.catch(() => {});
    [pieces, bytes] = [[], 0];
  };
  try {
    for await (const { address, leaves } of chunks) {
      // RowBinary gives an array's length as the varint that protobuf uses too.
      pieces.push(toBytes(address), new BinaryWriter().uint32(leaves.length / LEAF_BYTES).finish(), leaves);
      bytes += leaves.length;
      if (bytes >= INSERT_BYTES) await flush();
    }
    if (bytes > 0) await flush();
  } finally {
    await inserting;
  }
}
