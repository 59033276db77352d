// Inside the engine a byte string runs backwards: it is known by its end, and byte i lies at `end - 1 - i`. Any 32 of
// its bytes are then a word as they stand, so that MLOAD, MSTORE, PUSH and CALLDATALOAD swap no bytes.
import { exhausted } from './host';
import { MAX_BYTES, PLAIN } from './regions';
import { copyWord, setSmall } from './word';

/** `memory.copy` and `memory.fill` leave WebAssembly, which pays only from about this length on. */
const LONG: u32 = 512;

/** Copies `length` bytes in the opposite order. Both addresses are the lowest of their bytes. */
export function reverse(to: usize, from: usize, length: u32): void {
  let at: u32 = 0;
  for (; at + 16 <= length; at += 16) {
    const piece = v128.load(from + length - at - 16);
    v128.store(to + at, v128.swizzle(piece, i8x16(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)));
  }
  for (; at < length; at++) store<u8>(to + at, load<u8>(from + length - at - 1));
}

/** Puts a string into `PLAIN`, in its usual order. */
export function toPlain(end: usize, length: u32): void {
  if (length > MAX_BYTES) exhausted();
  reverse(PLAIN, end - length, length);
}

export function fromPlain(end: usize, length: u32): void {
  reverse(end - length, PLAIN, length);
}

/** The two strings may not overlap. */
export function copyBytes(to: usize, from: usize, length: u32): void {
  if (length >= LONG) {
    memory.copy(to - length, from - length, length);
  } else if (length >= 32) {
    for (let at: u32 = 32; at < length; at += 32) inline.always(copyWord(to - at, from - at));
    inline.always(copyWord(to - length, from - length));
  } else {
    for (let at: u32 = 1; at <= length; at++) store<u8>(to - at, load<u8>(from - at));
  }
}

export function clearBytes(end: usize, length: u32): void {
  if (length >= LONG) {
    memory.fill(end - length, 0, length);
  } else if (length >= 32) {
    for (let at: u32 = 32; at < length; at += 32) inline.always(setSmall(end - at, 0));
    inline.always(setSmall(end - length, 0));
  } else {
    for (let at: u32 = 1; at <= length; at++) store<u8>(end - at, 0);
  }
}

/** Copies `length` bytes from `offset` on. Those past the source's end are zeros. */
export function copyPadded(to: usize, length: u32, source: usize, sourceLength: u32, offset: u64): void {
  const present = offset < <u64>sourceLength ? min(length, sourceLength - <u32>offset) : 0;
  copyBytes(to, source - <usize>offset, present);
  clearBytes(to - present, length - present);
}
