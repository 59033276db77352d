import { LEAF_BYTES } from './leaves.js';

/** A change record: an owner (4, big-endian), then a leaf record whose value may be zero. */
export const OWNER_BYTES = 4;
export const CHANGE_BYTES = OWNER_BYTES + LEAF_BYTES;

/** An account's place in a list, and whether it has earlier storage, in which a zero must still clear a slot. */
export const ownerOf = (index: number, inherits: boolean): number => 2 * index + Number(inherits);
export const indexOf = (owner: number): number => owner >>> 1;

/** A number that orders records as the kernel does, as far as the first four bytes of their keys. */
export const placeAt = (records: Buffer, index: number): number =>
  records.readUInt32BE(index * CHANGE_BYTES) * 2 ** 32 + records.readUInt32BE(index * CHANGE_BYTES + OWNER_BYTES);

export function asChanges(owner: number, leaves: Uint8Array): Buffer {
  const records = Buffer.allocUnsafe((leaves.length / LEAF_BYTES) * CHANGE_BYTES);
  for (let [leaf, record] = [0, 0]; leaf < leaves.length; leaf += LEAF_BYTES, record += CHANGE_BYTES)
    records.set(leaves.subarray(leaf, leaf + LEAF_BYTES), records.writeUInt32BE(owner, record));
  return records;
}
