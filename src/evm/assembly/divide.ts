// Long division in 32-bit digits (Knuth, The Art of Computer Programming, volume 2, 4.3.1, algorithm D).
import { bitLength, copyWord, setSmall, shiftLeft, shiftRight } from './word';

/** Up to two words, with room for one more digit. The division leaves it changed. */
export const DIVIDEND = memory.data(72, 8);
/** Only its low word is meant to be read. */
export const QUOTIENT = memory.data(72, 8);
const DIVISOR = memory.data(32, 8);

export function digitsOf(word: usize): i32 {
  return (inline.always(bitLength(word)) + 31) >> 5;
}

function digit(number: usize, at: i32): u64 {
  return <u64>load<u32>(number + (at << 2));
}

function divideByDigit(digits: i32, divisor: u64): u64 {
  let rest: u64 = 0;
  for (let at = digits - 1; at >= 0; at--) {
    const part = (rest << 32) | digit(DIVIDEND, at);
    const quotient = part / divisor;
    store<u32>(QUOTIENT + (at << 2), <u32>quotient);
    rest = part - quotient * divisor;
  }
  return rest;
}

/** Takes the divisor, as often as it goes, from the `length + 1` digits at `window`, and says how often that was. */
function nextDigit(window: usize, length: i32): u32 {
  const lead = digit(DIVISOR, length - 1);
  const top = (digit(window, length) << 32) | digit(window, length - 1);
  if (top < lead) return 0;
  let guess = top / lead;
  let rest = top - guess * lead;
  while (guess >> 32 || guess * digit(DIVISOR, length - 2) > ((rest << 32) | digit(window, length - 2))) {
    guess--;
    rest += lead;
    if (rest >> 32) break;
  }
  let owed: u64 = 0;
  for (let at = 0; at < length; at++) {
    const taken = guess * digit(DIVISOR, at) + owed;
    const had = load<u32>(window + (at << 2));
    store<u32>(window + (at << 2), had - <u32>taken);
    owed = (taken >> 32) + <u64>(had < <u32>taken);
  }
  if (digit(window, length) >= owed) return <u32>guess;
  let sum: u64 = 0;
  for (let at = 0; at < length; at++) {
    sum = digit(window, at) + digit(DIVISOR, at) + (sum >> 32);
    store<u32>(window + (at << 2), <u32>sum);
  }
  return <u32>guess - 1;
}

/** Divides the first `digits` of `DIVIDEND` by a word that is not zero. The remainder goes to `remainder`, unless that is 0. */
export function divide(digits: i32, divisor: usize, remainder: usize): void {
  const bits = inline.always(bitLength(divisor));
  const length = (bits + 31) >> 5;
  inline.always(setSmall(QUOTIENT, 0));
  if (digits < length) {
    if (remainder) copyWord(remainder, DIVIDEND);
    return;
  }
  if (length === 1) {
    const rest = divideByDigit(digits, load<u64>(divisor));
    if (remainder) setSmall(remainder, rest);
    return;
  }
  // Both are scaled until the divisor's leading digit has its top bit, so that each guess is at most two too high.
  const scale = <u64>(32 * length - bits);
  shiftLeft(DIVISOR, divisor, scale);
  let scaled: u64 = 0;
  for (let at = 0; at < digits; at++) {
    scaled = (digit(DIVIDEND, at) << scale) | (scaled >> 32);
    store<u32>(DIVIDEND + (at << 2), <u32>scaled);
  }
  store<u32>(DIVIDEND + (digits << 2), <u32>(scaled >> 32));
  for (let at = digits - length; at >= 0; at--) {
    store<u32>(QUOTIENT + (at << 2), inline.always(nextDigit(DIVIDEND + (at << 2), length)));
  }
  if (!remainder) return;
  inline.always(setSmall(DIVIDEND + (length << 2), 0));
  shiftRight(remainder, DIVIDEND, scale, 0);
}
