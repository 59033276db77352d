import { asBuffer } from '../chain/hex.js';
import { resultOf } from './faults.js';
import { type Operation, threadKernel } from './kernel.js';
import { LEAF_BYTES, SUBTREE_BYTES } from './leaves.js';
import { spliceLeaves } from './splice.js';
import { DIGITS, recordsUnder } from './trie-node.js';

export interface Bucket {
  leaves: Buffer;
  /** The subtree records of its sixteenths. With them, a write takes a fourteenth of the hashing. */
  parts?: Buffer;
}

/** A copy outside Node's pool, of which a slice would keep the whole alive. */
const run = (operation: Operation, input: Buffer): Buffer =>
  asBuffer(resultOf(threadKernel().run(operation, input)).slice());

/** The bucket at a path after some writes to it, with its subtree record. Nothing, if it has become empty. */
export function rewriteBucket(old: Bucket, path: string, writes: Buffer): (Bucket & { record: Buffer }) | undefined {
  const leaves = spliceLeaves(old.leaves, writes);
  if (leaves.length === 0) return undefined;
  const hashing = { entry: 'hashBuckets', depth: path.length + 1, checkSlots: false } as const;
  let parts = old.parts ?? run(hashing, leaves);
  if (old.parts) {
    const digitAt = (records: Buffer, at: number): string => records.toString('hex', at, at + 3).charAt(path.length);
    const pieces = new Map<string, Buffer>();
    for (let at = 0; at < parts.length; at += SUBTREE_BYTES)
      pieces.set(digitAt(parts, at), parts.subarray(at, at + SUBTREE_BYTES));
    const touched = new Set<string>();
    for (let at = 0; at < writes.length; at += LEAF_BYTES) touched.add(digitAt(writes, at));
    for (const digit of touched) pieces.set(digit, run(hashing, recordsUnder(leaves, LEAF_BYTES, path + digit)));
    parts = asBuffer(new Uint8Array(Buffer.concat(DIGITS.flatMap((digit) => pieces.get(digit) ?? []))));
  }
  return { leaves, parts, record: parts.length === SUBTREE_BYTES ? parts : run({ entry: 'joinSubtrees' }, parts) };
}
