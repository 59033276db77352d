// A word is 32 bytes, least significant first. It is always moved as four 64-bit limbs: a wider load would stall on
// the narrow stores before it.

export function setWord(to: usize, a: u64, b: u64, c: u64, d: u64): void {
  store<u64>(to, a);
  store<u64>(to, b, 8);
  store<u64>(to, c, 16);
  store<u64>(to, d, 24);
}

export function setSmall(to: usize, value: u64): void {
  inline.always(setWord(to, value, 0, 0, 0));
}

export function copyWord(to: usize, from: usize): void {
  inline.always(setWord(to, load<u64>(from), load<u64>(from, 8), load<u64>(from, 16), load<u64>(from, 24)));
}

export function swapWords(one: usize, other: usize): void {
  const a = load<u64>(one);
  const b = load<u64>(one, 8);
  const c = load<u64>(one, 16);
  const d = load<u64>(one, 24);
  inline.always(copyWord(one, other));
  inline.always(setWord(other, a, b, c, d));
}

/** Whether the word fits its lowest limb. */
export function isSmall(word: usize): bool {
  return (load<u64>(word, 8) | load<u64>(word, 16) | load<u64>(word, 24)) === 0;
}

export function isZero(word: usize): bool {
  return (load<u64>(word) | load<u64>(word, 8) | load<u64>(word, 16) | load<u64>(word, 24)) === 0;
}

/** The word, or the largest 64-bit number if it is above that. */
export function clamp(word: usize): u64 {
  return select<u64>(load<u64>(word), u64.MAX_VALUE, inline.always(isSmall(word)));
}

export function areEqual(a: usize, b: usize): bool {
  const low = (load<u64>(a) ^ load<u64>(b)) | (load<u64>(a, 8) ^ load<u64>(b, 8));
  return (low | (load<u64>(a, 16) ^ load<u64>(b, 16)) | (load<u64>(a, 24) ^ load<u64>(b, 24))) === 0;
}

export function isBelow(a: usize, b: usize): bool {
  if (load<u64>(a, 24) !== load<u64>(b, 24)) return load<u64>(a, 24) < load<u64>(b, 24);
  if (load<u64>(a, 16) !== load<u64>(b, 16)) return load<u64>(a, 16) < load<u64>(b, 16);
  if (load<u64>(a, 8) !== load<u64>(b, 8)) return load<u64>(a, 8) < load<u64>(b, 8);
  return load<u64>(a) < load<u64>(b);
}

export function isNegative(word: usize): bool {
  return load<i64>(word, 24) < 0;
}

export function bitLength(word: usize): i32 {
  for (let at = 24; at >= 0; at -= 8) {
    if (load<u64>(word + at)) return 8 * at + 64 - <i32>clz(load<u64>(word + at));
  }
  return 0;
}

/** Gives the carry. `to` may be either operand, here and below. */
export function add(to: usize, a: usize, b: usize): u64 {
  const s0 = load<u64>(a) + load<u64>(b);
  const p1 = load<u64>(a, 8) + load<u64>(b, 8);
  const p2 = load<u64>(a, 16) + load<u64>(b, 16);
  const p3 = load<u64>(a, 24) + load<u64>(b, 24);
  const s1 = p1 + <u64>(s0 < load<u64>(a));
  const s2 = p2 + (<u64>(p1 < load<u64>(a, 8)) | <u64>(s1 < p1));
  const s3 = p3 + (<u64>(p2 < load<u64>(a, 16)) | <u64>(s2 < p2));
  const carry = <u64>(p3 < load<u64>(a, 24)) | <u64>(s3 < p3);
  inline.always(setWord(to, s0, s1, s2, s3));
  return carry;
}

export function subtract(to: usize, a: usize, b: usize): void {
  const p1 = load<u64>(a, 8) - load<u64>(b, 8);
  const p2 = load<u64>(a, 16) - load<u64>(b, 16);
  const borrow0 = <u64>(load<u64>(a) < load<u64>(b));
  const borrow1 = <u64>(load<u64>(a, 8) < load<u64>(b, 8)) | <u64>(p1 < borrow0);
  const borrow2 = <u64>(load<u64>(a, 16) < load<u64>(b, 16)) | <u64>(p2 < borrow1);
  const top = load<u64>(a, 24) - load<u64>(b, 24) - borrow2;
  inline.always(setWord(to, load<u64>(a) - load<u64>(b), p1 - borrow0, p2 - borrow1, top));
}

export const ZERO = memory.data(32, 8);

export function negate(word: usize): void {
  subtract(word, ZERO, word);
}

/** `bits` is below 256. The limbs that come in from above are `fill`. */
export function shiftRight(to: usize, word: usize, bits: u64, fill: u64): void {
  let a = load<u64>(word);
  let b = load<u64>(word, 8);
  let c = load<u64>(word, 16);
  let d = load<u64>(word, 24);
  for (let limbs = bits >> 6; limbs; limbs--) {
    a = b;
    b = c;
    c = d;
    d = fill;
  }
  // A shift counts modulo 64, so the bits that cross a limb move in two steps, which is right for zero too.
  const back = ~bits;
  const low = (a >> bits) | ((b << 1) << back);
  const second = (b >> bits) | ((c << 1) << back);
  inline.always(setWord(to, low, second, (c >> bits) | ((d << 1) << back), (d >> bits) | ((fill << 1) << back)));
}

export function shiftLeft(to: usize, word: usize, bits: u64): void {
  let a = load<u64>(word);
  let b = load<u64>(word, 8);
  let c = load<u64>(word, 16);
  let d = load<u64>(word, 24);
  for (let limbs = bits >> 6; limbs; limbs--) {
    d = c;
    c = b;
    b = a;
    a = 0;
  }
  const back = ~bits;
  const second = (b << bits) | ((a >> 1) >> back);
  inline.always(setWord(to, a << bits, second, (c << bits) | ((b >> 1) >> back), (d << bits) | ((c >> 1) >> back)));
}
