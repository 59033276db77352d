import {
  areEqual,
  bitLength,
  clamp,
  isBelow,
  isNegative,
  isZero,
  setSmall,
  setWord,
  shiftLeft,
  shiftRight,
} from '../word';

export function LT(top: usize): void {
  inline.always(setSmall(top - 32, <u64>inline.always(isBelow(top, top - 32))));
}

export function GT(top: usize): void {
  inline.always(setSmall(top - 32, <u64>inline.always(isBelow(top - 32, top))));
}

function isLess(a: usize, b: usize): bool {
  return isNegative(a) === isNegative(b) ? isBelow(a, b) : isNegative(a);
}

export function SLT(top: usize): void {
  inline.always(setSmall(top - 32, <u64>isLess(top, top - 32)));
}

export function SGT(top: usize): void {
  inline.always(setSmall(top - 32, <u64>isLess(top - 32, top)));
}

export function EQ(top: usize): void {
  inline.always(setSmall(top - 32, <u64>inline.always(areEqual(top, top - 32))));
}

export function ISZERO(top: usize): void {
  inline.always(setSmall(top, <u64>inline.always(isZero(top))));
}

export function AND(top: usize): void {
  const next = top - 32;
  store<u64>(next, load<u64>(next) & load<u64>(top));
  store<u64>(next, load<u64>(next, 8) & load<u64>(top, 8), 8);
  store<u64>(next, load<u64>(next, 16) & load<u64>(top, 16), 16);
  store<u64>(next, load<u64>(next, 24) & load<u64>(top, 24), 24);
}

export function OR(top: usize): void {
  for (let at = top - 32; at < top; at += 8) store<u64>(at, load<u64>(at) | load<u64>(at, 32));
}

export function XOR(top: usize): void {
  for (let at = top - 32; at < top; at += 8) store<u64>(at, load<u64>(at) ^ load<u64>(at, 32));
}

export function NOT(top: usize): void {
  inline.always(setWord(top, ~load<u64>(top), ~load<u64>(top, 8), ~load<u64>(top, 16), ~load<u64>(top, 24)));
}

export function BYTE(top: usize): void {
  const index = clamp(top);
  setSmall(top - 32, index < 32 ? <u64>load<u8>(top - 1 - <usize>index) : 0);
}

export function SHL(top: usize): void {
  const bits = inline.always(clamp(top));
  if (bits < 256) inline.always(shiftLeft(top - 32, top - 32, bits));
  else setSmall(top - 32, 0);
}

export function SHR(top: usize): void {
  const bits = inline.always(clamp(top));
  if (bits < 256) inline.always(shiftRight(top - 32, top - 32, bits, 0));
  else setSmall(top - 32, 0);
}

function shiftKeepingSign(word: usize, bits: u64): void {
  shiftRight(word, word, bits, <u64>(load<i64>(word, 24) >> 63));
}

export function SAR(top: usize): void {
  shiftKeepingSign(top - 32, min<u64>(clamp(top), 255));
}

export function SIGNEXTEND(top: usize): void {
  const spare = 8 * (31 - min<u64>(clamp(top), 31));
  shiftLeft(top - 32, top - 32, spare);
  shiftKeepingSign(top - 32, spare);
}

export function CLZ(top: usize): void {
  setSmall(top, 256 - bitLength(top));
}
