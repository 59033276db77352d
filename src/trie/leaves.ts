import type { Hash, Hex } from '../chain/hex.js';

/** A leaf record: hashed slot (32), value (32, big-endian, non-zero), slot (32, zero if unknown), slot-known flag (1). */
export const LEAF_BYTES = 97;
export const LEAF = { key: 0, value: 32, slot: 64, known: 96 } as const;

/** Leaf records in strictly ascending key order, as chunks of whole records. The chunks are only read. */
export type LeafStream = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/**
 * A subtree record stands for all leaves of one bucket, wherever in the trie they hang:
 *
 * - key (32): that of the first leaf.
 * - depth (1): the nibble on which the top branch splits, or 64 for a single leaf.
 * - length (1) and reference (32, zero-padded): the branch's hash, its RLP if that is under 32 bytes, or the leaf's value.
 * - leaves (4, little-endian) and unknown (4, little-endian): how many leaves there are, and how many lack their slot.
 */
export const SUBTREE_BYTES = 74;
export const SUBTREE = { key: 0, depth: 32, length: 33, reference: 34, leaves: 66, unknown: 70 } as const;

export const MAX_SUBTREE_DEPTH = 4;
/** A bucket is hashed in one piece. At the greatest depth, evenly spread keys reach this at 17 billion slots. */
export const MAX_BUCKET_LEAVES = 2 ** 18;
const USUAL_BUCKET_LEAVES = 256;

/** How many leading nibbles name a bucket in an account of this size. */
export function subtreeDepth(slotCount: number): number {
  let depth = 0;
  while (depth < MAX_SUBTREE_DEPTH && slotCount / 16 ** depth > USUAL_BUCKET_LEAVES) depth++;
  return depth;
}

/** A bucket's number as the nibbles of its path. */
export const bucketPath = (bucket: number, depth: number): string =>
  depth === 0 ? '' : bucket.toString(16).padStart(depth, '0');

/** The first `depth` nibbles of the key at `offset`, as a number. */
export function bucketOf(bytes: Uint8Array, offset: number, depth: number): number {
  return (((bytes[offset] ?? 0) << 8) | (bytes[offset + 1] ?? 0)) >> (4 * (MAX_SUBTREE_DEPTH - depth));
}

/** Whether some leaf is known only by its hash. */
export function lacksSlot(leaves: Uint8Array): boolean {
  for (let at = 0; at < leaves.length; at += LEAF_BYTES) if (!leaves[at + LEAF.known]) return true;
  return false;
}

/** Writes a leaf into zeroed memory. */
export function writeLeaf(leaves: Buffer, at: number, key: Hex, value: Hash, slot: Hash | undefined): void {
  leaves.write(key.slice(2), at + LEAF.key, 'hex');
  leaves.write(value.slice(2), at + LEAF.value, 'hex');
  if (slot === undefined) return;
  leaves.write(slot.slice(2), at + LEAF.slot, 'hex');
  leaves[at + LEAF.known] = 1;
}
