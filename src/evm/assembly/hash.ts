import { keccakOne } from '../../trie/assembly/gen/keccak';
import { clearBytes, copyBytes, reverse, toPlain } from './bytes';
import { HASH_MEMO, PLAIN } from './regions';
import { areEqual, copyWord, setSmall } from './word';

const RATE: u32 = 136;
const DIGEST = memory.data(32, 8);

/** The hash of the first `length` bytes of `PLAIN`, as a word. */
export function hashPlain(result: usize, length: u32): void {
  const blocks = length / RATE + 1;
  const end = PLAIN + blocks * RATE;
  clearBytes(end, blocks * RATE - length);
  store<u8>(PLAIN + length, 1);
  store<u8>(end - 1, load<u8>(end - 1) | 0x80);
  keccakOne(PLAIN, blocks, DIGEST);
  reverse(result, DIGEST, 32);
}

/** Contracts hash the same mapping keys and pool addresses over and over. An entry is 3 words, their hash and their length. */
const MEMO_BYTES: u32 = 96;
const MEMO_ENTRY: u32 = 136;
const MEMO_BITS: u64 = 14;
const PADDED = memory.data(96, 8);

export function hashBytes(result: usize, end: usize, length: u32): void {
  if (length === 0 || length > MEMO_BYTES) {
    toPlain(end, length);
    hashPlain(result, length);
    return;
  }
  for (let at: u32 = 0; at < MEMO_BYTES; at += 32) inline.always(setSmall(PADDED + at, 0));
  copyBytes(PADDED + MEMO_BYTES, end, length);
  let mixed: u64 = 0;
  for (let at: u32 = 0; at < MEMO_BYTES; at += 8) mixed = rotl<u64>(mixed, 23) + load<u64>(PADDED + at);
  const entry = HASH_MEMO + MEMO_ENTRY * <u32>(((mixed ^ (mixed >> 32)) * 0x9e3779b97f4a7c15) >> (64 - MEMO_BITS));
  const isKnown =
    load<u32>(entry, 128) === length &&
    inline.always(areEqual(entry + 64, PADDED + 64)) &&
    inline.always(areEqual(entry + 32, PADDED + 32)) &&
    inline.always(areEqual(entry, PADDED));
  if (!isKnown) {
    toPlain(end, length);
    hashPlain(entry + 96, length);
    copyBytes(entry + MEMO_BYTES, PADDED + MEMO_BYTES, MEMO_BYTES);
    store<u32>(entry, length, 128);
  }
  inline.always(copyWord(result, entry + 96));
}
