import { asBuffer, type Hash, hashAt, ZERO_HASH } from '../chain/hex.js';
import { resultOf } from './faults.js';
import { type Operation, threadKernel } from './kernel.js';
import { LEAF, LEAF_BYTES, SUBTREE_BYTES } from './leaves.js';
import { eachLeaf, sortWrites, spliceLeaves } from './splice.js';
import { DIGITS, recordsUnder, seek } from './trie-node.js';

/** Writes are folded into a copy of the leaves once they are this share of them. */
const MOST_WRITES = 1 / 16;
const NOTHING = Buffer.alloc(0);

/** A copy outside Node's pool, of which a slice would keep the whole alive. */
const own = (bytes: Uint8Array): Buffer => asBuffer(new Uint8Array(bytes));

const run = (operation: Operation, input: Buffer): Buffer => own(resultOf(threadKernel().run(operation, input)));

function valueIn(leaves: Buffer, key: Uint8Array): Hash | undefined {
  const at = seek(leaves, LEAF_BYTES, key);
  const isThere = at < leaves.length && leaves.compare(key, 0, 32, at, at + 32) === 0;
  return isThere ? hashAt(leaves, at + LEAF.value) : undefined;
}

/**
 * The leaves of one bucket. It never changes. Its successors share its memory and hold their writes apart, since a copy
 * of each touched bucket in each block would keep the garbage collector busy.
 */
export class Bucket {
  static readonly EMPTY = new Bucket(NOTHING);

  constructor(
    private readonly base: Buffer,
    /** Whether the leaves' slots have been checked too. */
    readonly hasSlots = true,
    private readonly writes: Buffer = NOTHING,
    /** The subtree records of its sixteenths. With them, a write takes a fourteenth of the hashing. */
    private readonly parts?: Buffer,
  ) {}

  /** They must not be changed. */
  get leaves(): Buffer {
    return this.writes.length === 0 ? this.base : spliceLeaves(this.base, this.writes);
  }

  /** The memory that it keeps alive. */
  get size(): number {
    return this.base.buffer.byteLength + this.writes.length + (this.parts?.length ?? 0) + 600;
  }

  valueUnder(key: Uint8Array): Hash {
    return valueIn(this.writes, key) ?? valueIn(this.base, key) ?? ZERO_HASH;
  }

  /** The bucket at `path` after some writes to it, with its subtree record. Nothing, if it has become empty. */
  rewrite(path: string, fresh: Buffer): { bucket: Bucket; record: Buffer } | undefined {
    const { base } = this;
    const writes = sortWrites([fresh, this.writes].flatMap(eachLeaf));
    const hashUnder = (prefix: string): Buffer => {
      const under = (records: Buffer): Buffer => recordsUnder(records, LEAF_BYTES, prefix);
      const hashing = { entry: 'hashBuckets', depth: path.length + 1, checkSlots: false } as const;
      return run(hashing, spliceLeaves(under(base), under(writes)));
    };
    let parts = this.parts ?? hashUnder(path);
    if (this.parts) {
      const digitAt = (records: Buffer, at: number): string => records.toString('hex', at, at + 3).charAt(path.length);
      const pieces = new Map<string, Buffer>();
      for (let at = 0; at < parts.length; at += SUBTREE_BYTES)
        pieces.set(digitAt(parts, at), parts.subarray(at, at + SUBTREE_BYTES));
      for (const digit of new Set(eachLeaf(fresh).map((write) => digitAt(write, 0))))
        pieces.set(digit, hashUnder(path + digit));
      parts = own(Buffer.concat(DIGITS.flatMap((digit) => pieces.get(digit) ?? [])));
    }
    if (parts.length === 0) return undefined;
    const bucket =
      writes.length > MOST_WRITES * base.length
        ? new Bucket(spliceLeaves(base, writes), true, NOTHING, parts)
        : new Bucket(base, true, own(writes), parts);
    return { bucket, record: parts.length === SUBTREE_BYTES ? parts : run({ entry: 'joinSubtrees' }, parts) };
  }
}
