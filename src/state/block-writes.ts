import { type BlockState, RECORD_BYTES } from '../chain/block-state.js';
import { getOrAdd } from '../chain/collections.js';
import { type Address, addressAt, asBuffer } from '../chain/hex.js';
import { LEAF, LEAF_BYTES } from '../trie/leaves.js';
import { sortWrites } from '../trie/splice.js';
import { fillHashedSlots } from '../trie/storage-root.js';
import type { StorageChange } from './storage-overlay.js';

const ADDRESS_BYTES = 20;

/** Writes in key order, from records of a slot and its value that lie at these offsets. */
async function writesAt(records: Buffer, offsets: readonly number[]): Promise<Buffer> {
  const leaves = Buffer.alloc(offsets.length * LEAF_BYTES);
  const writes = offsets.map((at, index) => {
    const leaf = leaves.subarray(index * LEAF_BYTES, (index + 1) * LEAF_BYTES);
    records.copy(leaf, LEAF.slot, at, at + 32);
    records.copy(leaf, LEAF.value, at + 32, at + 64);
    leaf[LEAF.known] = 1;
    return leaf;
  });
  await fillHashedSlots(leaves);
  return sortWrites(writes);
}

export async function changesIn({ number, storage, deleted }: BlockState): Promise<Map<Address, StorageChange>> {
  const offsets = new Map<Address, number[]>();
  for (let at = 0; at < storage.length; at += RECORD_BYTES.storage)
    getOrAdd(offsets, addressAt(storage, at), () => []).push(at + ADDRESS_BYTES);
  const cleared = new Set<Address>();
  for (let at = 0; at < deleted.length; at += RECORD_BYTES.deleted) cleared.add(addressAt(deleted, at));
  const changes = new Map<Address, StorageChange>();
  for (const [address, own] of offsets)
    changes.set(address, { number, writes: await writesAt(asBuffer(storage), own), isCleared: cleared.has(address) });
  return changes;
}
