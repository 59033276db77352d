// The opcodes that the compiler does itself, on four limbs. Each may decline, and the runtime's then does the work.
import * as v from './values.js';

export interface Word {
  /** Least significant first. They are replaced when the compiler learns that some are zero. */
  limbs: readonly v.Value[];
  /** Where it lies on the EVM's stack, if it does: 0 is the region's first top, and -1 the word below. */
  home?: number;
}

const PLACES = [0, 1, 2, 3];
const limb = (word: Word, at: number, above = v.ZERO): v.Value => word.limbs[at] ?? (at < 0 ? v.ZERO : above);

export const wordOf = (limbAt: (at: number) => v.Value): Word => ({ limbs: PLACES.map(limbAt) });
export const constantWord = (value: bigint): Word => wordOf((at) => v.constant(value >> BigInt(64 * at)));
export const smallWord = (low: v.Value): Word => wordOf((at) => (at === 0 ? low : v.ZERO));

export function constantIn({ limbs }: Word): bigint | undefined {
  if (limbs.some((part) => part.constant === undefined)) return undefined;
  return limbs.reduceRight((sum, part) => (sum << 64n) | (part.constant as bigint), 0n);
}

export const isZero = (word: Word): v.Value => v.isZero(word.limbs.reduce(v.or));
export const isSmall = (word: Word): v.Value => v.isZero(word.limbs.slice(1).reduce(v.or));
/** The word, or the largest 64-bit number if it is above that. */
export const clamp = (word: Word): v.Value => v.select(isSmall(word), limb(word, 0), v.ONES);

function add(a: Word, b: Word): Word {
  let carry = v.FALSE;
  return wordOf((at) => {
    const partial = v.add(limb(a, at), limb(b, at));
    const sum = v.add(partial, v.extend(carry));
    const addend = limb(a, at).constant === 0n ? limb(b, at) : limb(a, at);
    carry = v.either(v.isBelow(partial, addend), v.isBelow(sum, partial));
    return sum;
  });
}

function subtract(a: Word, b: Word): Word {
  let borrow = v.FALSE;
  return wordOf((at) => {
    const [partial, owed] = [v.subtract(limb(a, at), limb(b, at)), v.extend(borrow)];
    borrow = v.either(v.isBelow(limb(a, at), limb(b, at)), v.isBelow(partial, owed));
    return v.subtract(partial, owed);
  });
}

function isBelow(a: Word, b: Word): v.Value {
  const low = v.isBelow(limb(a, 0), limb(b, 0));
  if (isSmall(b) === v.TRUE) return v.both(isSmall(a), low);
  if (isSmall(a) === v.TRUE) return v.either(v.not(isSmall(b)), low);
  const higher = (below: v.Value, at: number) =>
    v.select(v.isEqual(limb(a, at), limb(b, at)), below, v.isBelow(limb(a, at), limb(b, at)));
  return [1, 2, 3].reduce(higher, low);
}

const limbwise = (combine: (a: v.Value, b: v.Value) => v.Value) => (a: Word, b: Word) =>
  wordOf((at) => combine(limb(a, at), limb(b, at)));
const [and, or, xor] = [limbwise(v.and), limbwise(v.or), limbwise(v.xor)];

/** Signed numbers compare as unsigned ones do once their top bits are flipped. */
const flipSign = (word: Word): Word => xor(word, constantWord(2n ** 255n));
const truth = (condition: v.Value): Word => smallWord(v.extend(condition));
const signOf = (word: Word): v.Value => v.shiftRightSigned(limb(word, 3), 63);

/** A negative number of bits shifts left. The limbs that come in from above are `fill`. */
function shiftRight(word: Word, bits: number, fill = v.ZERO): Word {
  const [whole, part] = [Math.floor(bits / 64), bits & 63];
  return wordOf((at) => {
    const [low, high] = [limb(word, at + whole, fill), limb(word, at + whole + 1, fill)];
    return part === 0 ? low : v.or(v.shiftRight(low, part), v.shiftLeft(high, 64 - part));
  });
}

function signExtend(word: Word, bytes: number): Word {
  const [top, spare] = [Math.floor((bytes - 1) / 8), (-8 * bytes) & 63];
  const extended = v.shiftRightSigned(v.shiftLeft(limb(word, top), spare), spare);
  const sign = v.shiftRightSigned(extended, 63);
  return wordOf((at) => (at < top ? limb(word, at) : at === top ? extended : sign));
}

/** `use` gets the word if that is a constant, but no more than `most`. */
function byAmount(word: Word, most: number, use: (amount: number) => Word): Word | undefined {
  const value = constantIn(word);
  return value === undefined ? undefined : use(Math.min(Number(value), most));
}

/** `use` gets the exponent if the word is a constant power of two. */
function byPower(word: Word, use: (bits: number) => Word): Word | undefined {
  const value = constantIn(word);
  return value && (value & (value - 1n)) === 0n ? use(value.toString(2).length - 1) : undefined;
}

/** The first operand is the top of the stack. */
export const INLINE: Record<string, (a: Word, b: Word) => Word | undefined> = {
  ADD: add,
  SUB: subtract,
  MUL: (a, b) => byPower(a, (bits) => shiftRight(b, -bits)) ?? byPower(b, (bits) => shiftRight(a, -bits)),
  DIV: (a, b) => byPower(b, (bits) => shiftRight(a, bits)),
  MOD: (a, b) => byPower(b, (bits) => and(a, constantWord(2n ** BigInt(bits) - 1n))),
  SIGNEXTEND: (a, b) => byAmount(a, 31, (last) => signExtend(b, last + 1)),
  LT: (a, b) => truth(isBelow(a, b)),
  GT: (a, b) => truth(isBelow(b, a)),
  SLT: (a, b) => truth(isBelow(flipSign(a), flipSign(b))),
  SGT: (a, b) => truth(isBelow(flipSign(b), flipSign(a))),
  EQ: (a, b) => truth(isZero(xor(a, b))),
  ISZERO: (a) => truth(isZero(a)),
  AND: and,
  OR: or,
  XOR: xor,
  NOT: (a) => xor(a, constantWord(-1n)),
  BYTE: (a, b) => byAmount(a, 32, (index) => and(shiftRight(b, 248 - 8 * index), constantWord(0xffn))),
  SHL: (a, b) => byAmount(a, 256, (bits) => shiftRight(b, -bits)),
  SHR: (a, b) => byAmount(a, 256, (bits) => shiftRight(b, bits)),
  SAR: (a, b) => byAmount(a, 256, (bits) => shiftRight(b, bits, signOf(b))),
};
