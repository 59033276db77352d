// Each opcode takes the address of the top word. The next lies 32 bytes below, and the result replaces the last operand.
import { DIVIDEND, digitsOf, divide, QUOTIENT } from '../divide';
import { charge } from '../frame';
import { Status } from '../gen/tables';
import { multiply, multiplyWide } from '../multiply';
import { add, bitLength, copyWord, isNegative, isSmall, isZero, negate, setSmall, shiftRight, subtract } from '../word';

export function ADD(top: usize): void {
  inline.always(add(top - 32, top, top - 32));
}

export function SUB(top: usize): void {
  inline.always(subtract(top - 32, top, top - 32));
}

export function MUL(top: usize): void {
  inline.always(multiply(top - 32, top, top - 32));
}

function isPowerOfTwo(word: usize): bool {
  const low = popcnt(load<u64>(word)) + popcnt(load<u64>(word, 8));
  return low + popcnt(load<u64>(word, 16)) + popcnt(load<u64>(word, 24)) === 1;
}

export function DIV(top: usize): void {
  const divisor = top - 32;
  if (inline.always(isZero(divisor))) return;
  if (inline.always(isSmall(top)) && inline.always(isSmall(divisor))) {
    store<u64>(divisor, load<u64>(top) / load<u64>(divisor));
  } else if (isPowerOfTwo(divisor)) {
    shiftRight(divisor, top, bitLength(divisor) - 1, 0);
  } else {
    inline.always(copyWord(DIVIDEND, top));
    divide(digitsOf(top), divisor, 0);
    inline.always(copyWord(divisor, QUOTIENT));
  }
}

export function MOD(top: usize): void {
  const divisor = top - 32;
  if (inline.always(isZero(divisor))) return;
  if (inline.always(isSmall(top)) && inline.always(isSmall(divisor))) {
    store<u64>(divisor, load<u64>(top) % load<u64>(divisor));
  } else {
    inline.always(copyWord(DIVIDEND, top));
    divide(digitsOf(top), divisor, divisor);
  }
}

/** Makes the word its absolute value, and says whether it was negative. */
function dropSign(word: usize): bool {
  if (!isNegative(word)) return false;
  negate(word);
  return true;
}

export function SDIV(top: usize): void {
  const isNegated = dropSign(top) !== dropSign(top - 32);
  DIV(top);
  if (isNegated) negate(top - 32);
}

export function SMOD(top: usize): void {
  const isNegated = dropSign(top);
  dropSign(top - 32);
  MOD(top);
  if (isNegated) negate(top - 32);
}

export function ADDMOD(top: usize): void {
  if (isZero(top - 64)) return;
  store<u64>(DIVIDEND, add(DIVIDEND, top, top - 32), 32);
  divide(9, top - 64, top - 64);
}

export function MULMOD(top: usize): void {
  if (isZero(top - 64)) return;
  multiplyWide(DIVIDEND, top, digitsOf(top), top - 32, digitsOf(top - 32));
  const upper = digitsOf(DIVIDEND + 32);
  divide(upper ? 8 + upper : digitsOf(DIVIDEND), top - 64, top - 64);
}

const POWER = memory.data(32, 8);

export function EXP(top: usize): Status {
  const exponent = top - 32;
  const bits = bitLength(exponent);
  if (!charge(50 * ((bits + 7) >> 3))) return Status.OutOfGas;
  setSmall(POWER, 1);
  for (let bit = 0; bit < bits; bit++) {
    if (bit) multiply(top, top, top);
    if ((load<u8>(exponent + (bit >> 3)) >> (bit & 7)) & 1) multiply(POWER, POWER, top);
  }
  copyWord(exponent, POWER);
  return Status.Running;
}
