// 32-byte keys and values, in place.

export const KEY_NIBBLES = 64;

export function nibbleAt(key: usize, index: i32): i32 {
  return (<i32>load<u8>(key + (index >> 1)) >> ((~index & 1) << 2)) & 15;
}

/** How many leading nibbles two keys share; KEY_NIBBLES if they are equal. */
export function sharedNibbles(a: usize, b: usize): i32 {
  for (let at = 0; at < 32; at += 8) {
    const difference = load<u64>(a + at) ^ load<u64>(b + at);
    if (difference) return 2 * at + (<i32>clz(bswap<u64>(difference)) >> 2);
  }
  return KEY_NIBBLES;
}

/** Whether `b` sorts after `a`, given the nibbles they share. */
export function ascends(a: usize, b: usize, shared: i32): bool {
  return shared < KEY_NIBBLES && nibbleAt(a, shared) < nibbleAt(b, shared);
}

export function leadingZeroBytes(word: usize): i32 {
  const zero = i64x2.splat(0);
  return ctz(
    i8x16.bitmask(i8x16.ne(v128.load(word), zero)) | (i8x16.bitmask(i8x16.ne(v128.load(word, 16), zero)) << 16),
  );
}

export function isZero(word: usize): bool {
  return !v128.any_true(v128.or(v128.load(word), v128.load(word, 16)));
}

export function isSame(a: usize, b: usize): bool {
  return !v128.any_true(v128.or(v128.xor(v128.load(a), v128.load(b)), v128.xor(v128.load(a, 16), v128.load(b, 16))));
}

export function copyWord(to: usize, from: usize): void {
  v128.store(to, v128.load(from));
  v128.store(to, v128.load(from, 16), 16);
}

/** Copies in steps of 32 bytes, so it may read and write 32 too many. `memory.copy` is a call out of WebAssembly. */
export function copyLoosely(to: usize, from: usize, length: i32): usize {
  copyWord(to, from);
  for (let at = 32; at < length; at += 32) copyWord(to + at, from + at);
  return to + length;
}
