// Changes to sorted records. A write is a leaf record whose value may be zero, which clears the slot.
import { asBuffer } from '../chain/hex.js';
import { bucketOf, LEAF, LEAF_BYTES, SUBTREE_BYTES } from './leaves.js';
import { seek } from './trie-node.js';

const ZERO = Buffer.alloc(32);

/** The table in which the `touched` buckets, in ascending order, have their `fresh` record or none. */
export function spliceTable(table: Buffer, fresh: Uint8Array, touched: readonly number[], depth: number): Buffer {
  const spliced = Buffer.allocUnsafe(table.length + fresh.length);
  let [size, kept, taken] = [0, 0, 0];
  for (const bucket of touched) {
    const from = kept;
    while (kept < table.length && bucketOf(table, kept, depth) < bucket) kept += SUBTREE_BYTES;
    size += table.copy(spliced, size, from, kept);
    if (kept < table.length && bucketOf(table, kept, depth) === bucket) kept += SUBTREE_BYTES;
    if (taken < fresh.length && bucketOf(fresh, taken, depth) === bucket) {
      size += asBuffer(fresh).copy(spliced, size, taken, taken + SUBTREE_BYTES);
      taken += SUBTREE_BYTES;
    }
  }
  return spliced.subarray(0, size + table.copy(spliced, size, kept));
}

export const eachLeaf = (leaves: Buffer): Buffer[] =>
  Array.from({ length: leaves.length / LEAF_BYTES }, (_, at) =>
    leaves.subarray(at * LEAF_BYTES, (at + 1) * LEAF_BYTES),
  );

/** Writes in key order. Of those with one key, the first counts. */
export function sortWrites(writes: readonly Buffer[]): Buffer {
  const byKey = new Map(writes.toReversed().map((write) => [write.toString('latin1', 0, 32), write]));
  return Buffer.concat([...byKey.keys()].sort().map((key) => byKey.get(key) as Buffer));
}

/** The leaves after some writes, which are in key order. */
export function spliceLeaves(leaves: Buffer, writes: Buffer): Buffer {
  const spliced = Buffer.allocUnsafeSlow(leaves.length + writes.length);
  let [size, kept] = [0, 0];
  for (let at = 0; at < writes.length; at += LEAF_BYTES) {
    const place = seek(leaves, LEAF_BYTES, writes.subarray(at, at + 32));
    size += leaves.copy(spliced, size, kept, place);
    const isThere = place < leaves.length && leaves.compare(writes, at, at + 32, place, place + 32) === 0;
    kept = isThere ? place + LEAF_BYTES : place;
    const isCleared = ZERO.compare(writes, at + LEAF.value, at + LEAF.slot) === 0;
    if (!isCleared) size += writes.copy(spliced, size, at, at + LEAF_BYTES);
  }
  return spliced.subarray(0, size + leaves.copy(spliced, size, kept));
}

/** The buckets that sorted records lie in, each once. */
export function bucketsOf(records: Buffer, size: number, depth: number): number[] {
  const buckets = new Set<number>();
  for (let at = 0; at < records.length; at += size) buckets.add(bucketOf(records, at, depth));
  return [...buckets];
}
