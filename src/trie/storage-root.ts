import { asBuffer, EMPTY_ROOT, type Hash, hashAt } from '../chain/hex.js';
import { countRecords, faultAt, resultOf } from './faults.js';
import { threadKernel } from './kernel.js';
import {
  bucketOf,
  LEAF_BYTES,
  type LeafStream,
  MAX_BUCKET_LEAVES,
  MAX_SUBTREE_DEPTH,
  SUBTREE,
  SUBTREE_BYTES,
} from './leaves.js';
import { JOB_BYTES, JobQueue } from './pool.js';

interface HashOptions {
  /** How many leading nibbles name a bucket, from 0 to 4. See `subtreeDepth`. */
  depth: number;
  /** Whether every known slot is hashed and compared with its key. */
  checkSlots: boolean;
  /** Called after each batch with the number of leaves in that batch. */
  onLeaves?(count: number): void;
}

export interface StorageSummary {
  root: Hash;
  slotCount: number;
  unknownSlotCount: number;
}

/** One leaf more than a bucket may have, so a full job of one bucket is proof of too many. */
const LARGEST_JOB_BYTES = (MAX_BUCKET_LEAVES + 1) * LEAF_BYTES;

/**
 * The subtree records, in order, of the buckets present in the stream. A bucket that is present must be complete.
 * Invalid leaves throw a VerificationError that names the key.
 *
 * @example
 * const subtrees = await hashSubtrees(leaves, { depth: subtreeDepth(slotCount), checkSlots: true });
 * const { root } = summarizeSubtrees(subtrees);
 */
export async function hashSubtrees(leaves: LeafStream, options: HashOptions): Promise<Uint8Array> {
  const { depth, checkSlots } = options;
  if (!Number.isInteger(depth) || depth < 0 || depth > MAX_SUBTREE_DEPTH) {
    throw new RangeError(`The subtree depth must be from 0 to ${MAX_SUBTREE_DEPTH}, not ${depth}.`);
  }
  const [only, ...more] = Array.isArray(leaves) ? (leaves as Uint8Array[]) : [];
  // Thousands of small accounts would each be given a job's memory.
  if (only && more.length === 0 && only.length < JOB_BYTES) {
    const count = countRecords(only, LEAF_BYTES, 'leaf');
    if (count === 0) return only;
    const records = resultOf(threadKernel().run({ entry: 'hashBuckets', depth, checkSlots }, only));
    options.onLeaves?.(count);
    return Buffer.from(records);
  }
  const subtrees: Uint8Array[] = [];
  const jobs = new JobQueue({ entry: 'hashBuckets', depth, checkSlots }, (records, leafCount) => {
    subtrees.push(records.slice());
    options.onLeaves?.(leafCount);
  });

  let job = jobs.allocate();
  let filled = 0;
  for await (const chunk of leaves) {
    countRecords(chunk, LEAF_BYTES, 'leaf');
    for (let taken = 0; taken < chunk.length; ) {
      const part = chunk.subarray(taken, taken + job.length - filled);
      job.set(part, filled);
      taken += part.length;
      filled += part.length;
      if (filled < job.length) break;

      // The last bucket may go on in the stream, so it moves to the next job.
      const full = job;
      const cut = lastBucketStart(full, depth);
      filled = full.length - cut;
      if (filled === LARGEST_JOB_BYTES) throw faultAt('bucket_too_large', full);
      job = jobs.allocate(Math.min(Math.max(JOB_BYTES, 2 * filled), LARGEST_JOB_BYTES));
      job.set(full.subarray(cut));
      if (cut > 0) await jobs.add(full.subarray(0, cut));
    }
  }
  if (filled > 0) await jobs.add(job.subarray(0, filled), filled < JOB_BYTES);
  await jobs.finish();
  return Buffer.concat(subtrees);
}

/** Also checks the order across that boundary, which no single job sees. */
function lastBucketStart(leaves: Uint8Array, depth: number): number {
  const last = bucketOf(leaves, leaves.length - LEAF_BYTES, depth);
  for (let start = leaves.length - LEAF_BYTES; start > 0; start -= LEAF_BYTES) {
    const before = bucketOf(leaves, start - LEAF_BYTES, depth);
    if (before > last) throw faultAt('unordered_keys', leaves.subarray(start));
    if (before < last) return start;
  }
  return 0;
}

/** The storage root of an account's whole table of subtree records. The root does not vouch for the two counts. */
export function summarizeSubtrees(subtrees: Uint8Array): StorageSummary {
  const summary = { root: EMPTY_ROOT, slotCount: 0, unknownSlotCount: 0 };
  if (countRecords(subtrees, SUBTREE_BYTES, 'subtree') === 0) return summary;

  // A table with more records than there are buckets has a fault this early, so the rest need not be loaded.
  const table = asBuffer(subtrees).subarray(0, (16 ** MAX_SUBTREE_DEPTH + 1) * SUBTREE_BYTES);
  summary.root = hashAt(resultOf(threadKernel().run({ entry: 'rootOfSubtrees', depth: 0 }, table)));
  for (let record = 0; record < table.length; record += SUBTREE_BYTES) {
    summary.slotCount += table.readUInt32LE(record + SUBTREE.leaves);
    summary.unknownSlotCount += table.readUInt32LE(record + SUBTREE.unknown);
  }
  return summary;
}

/** Sets the key of every leaf record whose slot is known, in place, and returns the records. They may be in any order. */
export async function fillHashedSlots(leaves: Uint8Array): Promise<Uint8Array> {
  countRecords(leaves, LEAF_BYTES, 'leaf');
  let done = 0;
  const jobs = new JobQueue({ entry: 'fillKeys' }, (records) => {
    leaves.set(records, done);
    done += records.length;
  });
  for (let start = 0; start < leaves.length; start += JOB_BYTES) {
    const part = leaves.subarray(start, start + JOB_BYTES);
    const job = jobs.allocate(part.length);
    job.set(part);
    await jobs.add(job, part.length < JOB_BYTES);
  }
  await jobs.finish();
  return leaves;
}
