import { asBuffer, type Hash } from '../chain/hex.js';
import { LEAF, LEAF_BYTES } from '../trie/leaves.js';

export interface StorageEntry {
  hashed_slot: Hash;
  /** Null where only the hash is known. */
  slot: Hash | null;
  value: Hash;
}

export function storageEntries(leaves: Uint8Array): StorageEntry[] {
  const digits = asBuffer(leaves).toString('hex');
  const word = (offset: number): Hash => `0x${digits.slice(2 * offset, 2 * offset + 64)}` as Hash;
  const entries: StorageEntry[] = [];
  for (let at = 0; at < leaves.length; at += LEAF_BYTES) {
    const slot = leaves[at + LEAF.known] ? word(at + LEAF.slot) : null;
    entries.push({ hashed_slot: word(at), slot, value: word(at + LEAF.value) });
  }
  return entries;
}

/** The first `count` entries of a stream of leaves, which is read no further. */
export async function firstEntries(chunks: AsyncIterable<Uint8Array>, count: number): Promise<StorageEntry[]> {
  let entries: StorageEntry[] = [];
  for await (const leaves of chunks) {
    entries = entries.concat(storageEntries(leaves.subarray(0, (count - entries.length) * LEAF_BYTES)));
    if (entries.length === count) break;
  }
  return entries;
}
