import { Cache } from '../chain/cache.js';
import type { Address } from '../chain/hex.js';
import { Bucket } from '../trie/bucket.js';
import { threadKernel } from '../trie/kernel.js';
import { SUBTREE, SUBTREE_BYTES } from '../trie/leaves.js';
import type { ProvenTable } from './proven-table.js';

/** Leaves that nobody has asked for yet, and that have not been hashed. */
type Unchecked = Pick<Bucket, 'leaves' | 'size'>;

/**
 * Leaves under keys that name their content, so that all views in the process share them. A value needs only their keys
 * and values, so its read saves two fifths of the hashing, and leaves an entry whose slots are unchecked.
 */
export const leafCache = new Cache<Bucket | Unchecked>(({ size }) => size, 256);

const cacheKey = (address: Address, record: Buffer): string => address + record.toString('latin1');

/** A slice of a read would keep the whole alive. */
function copyOf(leaves: Uint8Array): Buffer {
  const copy = Buffer.allocUnsafeSlow(leaves.length);
  copy.set(leaves);
  return copy;
}

/** Whether hashing gave this proven record at a place. A record ends with its count of unknown slots. */
export function isRecordAt(hashed: Uint8Array, place: number, record: Buffer, slots: boolean): boolean {
  const [start, compared] = [place * SUBTREE_BYTES, slots ? SUBTREE_BYTES : SUBTREE.unknown];
  return start < hashed.length && record.compare(hashed, start, start + compared, 0, compared) === 0;
}

/** For a bucket that has been hashed to this proven record. */
export function keepBucket(address: Address, record: Buffer, bucket: Bucket): Bucket {
  leafCache.set(cacheKey(address, record), bucket);
  return bucket;
}

/** The same for a part of a read. */
export const keepLeaves = (address: Address, record: Buffer, leaves: Uint8Array, slots: boolean): Bucket =>
  keepBucket(address, record, new Bucket(copyOf(leaves), slots));

/** For leaves that should hash to this record. `keptBucket` finds out. */
export function keepUnchecked(address: Address, record: Buffer, part: Uint8Array): void {
  const key = cacheKey(address, record);
  if (leafCache.has(key)) return;
  const { leaves, size } = new Bucket(copyOf(part));
  leafCache.set(key, { leaves, size });
}

/** Whether the bucket has leaves, and they are not here. */
export function isMissing(address: Address, table: ProvenTable, bucket: number): boolean {
  const record = table.record(bucket);
  return record !== undefined && !leafCache.has(cacheKey(address, record));
}

/** Leaves that have not been checked as far as the caller needs are hashed now. Nothing, if they do not match. */
export function keptBucket(address: Address, record: Buffer, slots: boolean): Bucket | undefined {
  const kept = leafCache.get(cacheKey(address, record));
  if (!kept) return undefined;
  if (kept instanceof Bucket && (kept.hasSlots || !slots)) return kept;
  const { leaves } = kept;
  const { fault, bytes } = threadKernel().run({ entry: 'hashBuckets', depth: 0, checkSlots: slots }, leaves);
  if (fault !== 0 || !isRecordAt(bytes, 0, record, slots)) return undefined;
  return keepBucket(address, record, new Bucket(leaves, slots));
}

export const dropLeaves = (address: Address, record: Buffer): boolean => leafCache.delete(cacheKey(address, record));
