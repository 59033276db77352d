import { VerificationError } from '../chain/errors.js';
import { LEAF, LEAF_BYTES } from '../trie/leaves.js';

export const PAGE_SLOTS = 65_536;
/** A record is a tag, 32 bytes of slot or hashed slot, and up to 32 bytes of value. */
export const MAX_RECORD_BYTES = 65;
const HASHED = 0x80;

/** Leaves as page records. A known slot stands in for its hash, and values lose their leading zeros. */
export function encodePage(leaves: Uint8Array): Uint8Array {
  const page = new Uint8Array((leaves.length / LEAF_BYTES) * MAX_RECORD_BYTES);
  const from = new DataView(leaves.buffer, leaves.byteOffset, leaves.length);
  const to = new DataView(page.buffer);
  let size = 0;
  for (let leaf = 0; leaf < leaves.length; leaf += LEAF_BYTES) {
    const known = leaves[leaf + LEAF.known] === 1;
    const end = leaf + LEAF.value + 32;
    let value = leaf + LEAF.value;
    while (value < end - 4 && from.getInt32(value) === 0) value += 4;
    while (value < end - 1 && leaves[value] === 0) value++;
    page[size++] = (end - value) | (known ? 0 : HASHED);
    const key = leaf + (known ? LEAF.slot : LEAF.key);
    for (let at = 0; at < 32; at += 4) to.setInt32(size + at, from.getInt32(key + at, true), true);
    size += 32;
    while (value < end) page[size++] = leaves[value++] as number;
  }
  return page.subarray(0, size);
}

/** The `count` leaves of a page. The keys of known slots are left for `fillHashedSlots`. */
export function decodePage(page: Uint8Array, count: number, name: string): Uint8Array {
  const malformed = (problem: string): Error =>
    new VerificationError('bad_page', `The page ${name} ${problem}. The export was altered or damaged.`);
  const leaves = new Uint8Array(count * LEAF_BYTES);
  const from = new DataView(page.buffer, page.byteOffset, page.length);
  const to = new DataView(leaves.buffer);
  let offset = 0;
  for (let leaf = 0; leaf < leaves.length; leaf += LEAF_BYTES) {
    const tag = page[offset++] ?? 0;
    const length = tag & ~HASHED;
    if (offset + 32 + length > page.length)
      throw malformed(`holds fewer than the ${count} slots that the manifest lists`);
    if (length < 1 || length > 32 || page[offset + 32] === 0) throw malformed('holds a malformed value');
    const key = leaf + (tag & HASHED ? LEAF.key : LEAF.slot);
    for (let at = 0; at < 32; at += 4) to.setInt32(key + at, from.getInt32(offset + at, true), true);
    offset += 32;
    for (let at = leaf + LEAF.value + 32 - length; at < leaf + LEAF.value + 32; )
      leaves[at++] = page[offset++] as number;
    leaves[leaf + LEAF.known] = tag & HASHED ? 0 : 1;
  }
  if (offset !== page.length) throw malformed(`holds more than the ${count} slots that the manifest lists`);
  return leaves;
}
