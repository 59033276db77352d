import { isSmall, setWord } from './word';

/** The upper half of a 128-bit product, for which WebAssembly has no instruction. */
function high(a: u64, b: u64): u64 {
  const aLow = <u64>(<u32>a);
  const bLow = <u64>(<u32>b);
  const middle = (a >> 32) * bLow + ((aLow * bLow) >> 32);
  return (a >> 32) * (b >> 32) + (middle >> 32) + ((aLow * (b >> 32) + <u64>(<u32>middle)) >> 32);
}

/** The low 256 bits of a product. `to` may be either operand. */
export function multiply(to: usize, a: usize, b: usize): void {
  const a0 = load<u64>(a);
  const b0 = load<u64>(b);
  const first = inline.always(high(a0, b0));
  if (inline.always(isSmall(a)) && inline.always(isSmall(b))) {
    inline.always(setWord(to, a0 * b0, first, 0, 0));
    return;
  }
  const a1 = load<u64>(a, 8);
  const b1 = load<u64>(b, 8);
  const a2 = load<u64>(a, 16);
  const b2 = load<u64>(b, 16);

  const half = first + a0 * b1;
  const r1 = half + a1 * b0;
  const up = inline.always(high(a0, b1));
  const s0 = up + inline.always(high(a1, b0));
  const s1 = s0 + <u64>(half < first) + <u64>(r1 < half);
  let r2 = s1 + a1 * b1;
  let r3 = <u64>(s0 < up) + <u64>(s1 < s0) + <u64>(r2 < s1) + inline.always(high(a1, b1));
  if (a2 | b2) {
    const s2 = r2 + a0 * b2;
    const s3 = s2 + a2 * b0;
    r3 += <u64>(s2 < r2) + <u64>(s3 < s2) + inline.always(high(a0, b2)) + inline.always(high(a2, b0));
    r3 += a1 * b2 + a2 * b1;
    r2 = s3;
  }
  inline.always(setWord(to, a0 * b0, r1, r2, r3 + a0 * load<u64>(b, 24) + load<u64>(a, 24) * b0));
}

/** The whole product, as two words at `to`, of numbers with so many 32-bit digits. */
export function multiplyWide(to: usize, a: usize, aDigits: i32, b: usize, bDigits: i32): void {
  inline.always(setWord(to, 0, 0, 0, 0));
  inline.always(setWord(to + 32, 0, 0, 0, 0));
  for (let i = 0; i < aDigits; i++) {
    const factor = <u64>load<u32>(a + (i << 2));
    const row = to + (i << 2);
    let sum: u64 = 0;
    for (let j = 0; j < bDigits; j++) {
      sum = factor * <u64>load<u32>(b + (j << 2)) + <u64>load<u32>(row + (j << 2)) + (sum >> 32);
      store<u32>(row + (j << 2), <u32>sum);
    }
    store<u32>(row + (bDigits << 2), <u32>(sum >> 32));
  }
}
