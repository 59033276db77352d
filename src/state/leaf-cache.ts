import { Cache } from '../chain/cache.js';
import type { Address } from '../chain/hex.js';
import { Bucket } from '../trie/bucket.js';
import { threadKernel } from '../trie/kernel.js';
import { LEAF_BYTES, lacksSlot, SUBTREE, SUBTREE_BYTES } from '../trie/leaves.js';
import { hashSubtrees } from '../trie/storage-root.js';
import type { ProvenTable } from './proven-table.js';

/** Leaves that were read ahead, and have not been hashed. */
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

/** Whether hashing gave just these proven records. A record ends with its count of unknown slots. */
export function areRecords(hashed: Uint8Array, proven: readonly { record: Buffer }[], slots: boolean): boolean {
  const compared = slots ? SUBTREE_BYTES : SUBTREE.unknown;
  const matches = ({ record }: { record: Buffer }, at: number): boolean =>
    record.compare(hashed, at * SUBTREE_BYTES, at * SUBTREE_BYTES + compared, 0, compared) === 0;
  return hashed.length === proven.length * SUBTREE_BYTES && proven.every(matches);
}

/** For a bucket that has been hashed to this proven record. */
export function keepBucket(address: Address, record: Buffer, bucket: Bucket): Bucket {
  leafCache.set(cacheKey(address, record), bucket);
  return bucket;
}

/** The same for a part of a read. */
export const keepLeaves = (address: Address, record: Buffer, leaves: Uint8Array, slots: boolean): Bucket =>
  keepBucket(address, record, new Bucket(copyOf(leaves), slots));

/** For leaves that should hash to this record. Their first use finds out. */
export function keepUnchecked(address: Address, record: Buffer, part: Uint8Array): void {
  const key = cacheKey(address, record);
  if (part.length !== record.readUInt32LE(SUBTREE.leaves) * LEAF_BYTES || leafCache.has(key)) return;
  const { leaves, size } = new Bucket(copyOf(part));
  leafCache.set(key, { leaves, size });
}

/** Whether the bucket has leaves, and they are not here. */
export function isMissing(address: Address, table: ProvenTable, bucket: number): boolean {
  const record = table.record(bucket);
  return record !== undefined && !leafCache.has(cacheKey(address, record));
}

/** Only if it has been checked as far as the caller needs. */
export function checkedBucket(address: Address, record: Buffer, slots: boolean): Bucket | undefined {
  const kept = leafCache.get(cacheKey(address, record));
  return kept instanceof Bucket && (kept.hasSlots || !slots) ? kept : undefined;
}

/** Kept leaves that a hash may take further. Those that were read without their slots cannot gain them. */
function leavesToCheck(address: Address, record: Buffer): Buffer | undefined {
  const kept = leafCache.get(cacheKey(address, record));
  if (!(kept instanceof Bucket)) return kept?.leaves;
  const isHopeless = () => record.readUInt32LE(SUBTREE.unknown) === 0 && lacksSlot(kept.leaves);
  return kept.hasSlots || isHopeless() ? undefined : kept.leaves;
}

function settle(address: Address, record: Buffer, bucket: Bucket | undefined): Bucket | undefined {
  if (bucket) return keepBucket(address, record, bucket);
  if (!checkedBucket(address, record, false)) dropLeaves(address, record);
  return undefined;
}

/** As `checkedBucket`, but what is unchecked is hashed now. */
export function keptBucket(address: Address, record: Buffer, slots: boolean): Bucket | undefined {
  const checked = checkedBucket(address, record, slots);
  const leaves = checked ? undefined : leavesToCheck(address, record);
  if (!leaves) return checked;
  const { fault, bytes } = threadKernel().run({ entry: 'hashBuckets', depth: 0, checkSlots: slots }, leaves);
  const matches = fault === 0 && areRecords(bytes, [{ record }], slots);
  return settle(address, record, matches ? new Bucket(leaves, slots) : undefined);
}

/** Checks what is kept of these ascending buckets, with its slots. Many are hashed off this thread. */
export async function checkKept(
  address: Address,
  buckets: readonly { record: Buffer }[],
  depth: number,
): Promise<void> {
  const open = buckets.flatMap(({ record }) => {
    const leaves = leavesToCheck(address, record);
    return leaves ? [{ record, leaves }] : [];
  });
  if (open.length === 0) return;
  const all = Buffer.concat(open.map(({ leaves }) => leaves));
  // Whatever went wrong comes again when the buckets are read from their source.
  const hashed = await hashSubtrees([all], { depth, checkSlots: true }).catch(() => new Uint8Array());
  // Only if all match do the records' counts say that each was made of its own entry's leaves.
  const matches = areRecords(hashed, open, true);
  for (const { record, leaves } of open) settle(address, record, matches ? new Bucket(leaves) : undefined);
}

export const dropLeaves = (address: Address, record: Buffer): boolean => leafCache.delete(cacheKey(address, record));
