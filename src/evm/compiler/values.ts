// Values as a graph that is folded while it is built. Nothing is emitted until something needs it.
import { access, I32, I64, OP, signed } from './encoding.js';

export interface Value {
  type: number;
  args: readonly Value[];
  /** The instruction that follows its arguments. */
  code: readonly number[];
  constant?: bigint;
  /** For a load from the EVM's stack, which word it reads: see `Word.home`. */
  slot?: number;
}

const MASK = 2n ** 64n - 1n;

export const node = (type: number, code: readonly number[], ...args: Value[]): Value => ({ type, args, code });

export function constant(value: bigint): Value {
  return { type: I64, args: [], code: [OP.const64, ...signed(BigInt.asIntN(64, value))], constant: value & MASK };
}

export function constant32(value: number): Value {
  return { type: I32, args: [], code: [OP.const32, ...signed(BigInt(value))], constant: BigInt(value) };
}

export const [ZERO, ONES] = [constant(0n), constant(MASK)];
/** Every 32-bit value that stands for a condition is 0 or 1. */
export const [FALSE, TRUE] = [constant32(0), constant32(1)];

const is = (value: Value, number: bigint): boolean => value.constant === number;
const flag = (condition: boolean): Value => (condition ? TRUE : FALSE);
const undo = (value: Value, op: number): Value | undefined => (value.code[0] === op ? value.args[0] : undefined);

/** An operation on two limbs. `shortcut` gives the result where one operand settles it. */
const binary =
  (op: number, fold: (a: bigint, b: bigint) => bigint, shortcut: (a: Value, b: Value) => Value | false) =>
  (a: Value, b: Value): Value => {
    if (a.constant !== undefined && b.constant !== undefined) return constant(fold(a.constant, b.constant));
    return shortcut(a, b) || node(I64, [op], a, b);
  };

const neutral = (element: bigint) => (a: Value, b: Value) => (is(a, element) && b) || (is(b, element) && a);
const absorbing = (element: bigint) => (a: Value, b: Value) => (is(a, element) && a) || (is(b, element) && b);
const unshifted = (a: Value, b: Value) => (is(a, 0n) || is(b, 0n)) && a;

export const add = binary(OP.add, (a, b) => a + b, neutral(0n));
export const subtract = binary(
  OP.sub,
  (a, b) => a - b,
  (a, b) => is(b, 0n) && a,
);
export const xor = binary(OP.xor, (a, b) => a ^ b, neutral(0n));
export const and = binary(
  OP.and,
  (a, b) => a & b,
  (a, b) => neutral(MASK)(a, b) || absorbing(0n)(a, b),
);
export const or = binary(
  OP.or,
  (a, b) => a | b,
  (a, b) => neutral(0n)(a, b) || absorbing(MASK)(a, b),
);

const shift = (op: number, fold: (a: bigint, bits: bigint) => bigint) => (a: Value, bits: number) =>
  binary(op, fold, unshifted)(a, constant(BigInt(bits)));
export const shiftLeft = shift(OP.shl, (a, bits) => a << bits);
export const shiftRight = shift(OP.shr, (a, bits) => a >> bits);
export const shiftRightSigned = shift(OP.shrSigned, (a, bits) => BigInt.asIntN(64, a) >> bits);

export function not(condition: Value): Value {
  if (condition.constant !== undefined) return flag(is(condition, 0n));
  return undo(condition, OP.eqz32) ?? node(I32, [OP.eqz32], condition);
}

export const both = (a: Value, b: Value): Value =>
  neutral(1n)(a, b) || absorbing(0n)(a, b) || node(I32, [OP.and32], a, b);
export const either = (a: Value, b: Value): Value =>
  neutral(0n)(a, b) || absorbing(1n)(a, b) || node(I32, [OP.or32], a, b);

export function isZero(a: Value): Value {
  if (a.constant !== undefined) return flag(is(a, 0n));
  const condition = undo(a, OP.extend);
  return condition ? not(condition) : node(I32, [OP.eqz], a);
}

export function isEqual(a: Value, b: Value): Value {
  if (a === b) return TRUE;
  if (a.constant !== undefined && b.constant !== undefined) return flag(a.constant === b.constant);
  const other = neutral(0n)(a, b);
  return other ? isZero(other) : node(I32, [OP.eq], a, b);
}

export function isBelow(a: Value, b: Value): Value {
  if (a === b || is(b, 0n) || is(a, MASK)) return FALSE;
  if (a.constant !== undefined && b.constant !== undefined) return flag(a.constant < b.constant);
  return is(a, 0n) ? not(isZero(b)) : node(I32, [OP.lt], a, b);
}

export function select(condition: Value, whenTrue: Value, whenFalse: Value): Value {
  if (condition.constant !== undefined) return is(condition, 0n) ? whenFalse : whenTrue;
  return node(whenTrue.type, [OP.select], whenTrue, whenFalse, condition);
}

export const extend = (value: Value): Value =>
  value.constant === undefined ? node(I64, [OP.extend], value) : constant(value.constant);
export const wrap = (limb: Value): Value =>
  limb.constant === undefined ? node(I32, [OP.wrap], limb) : constant32(Number(BigInt.asIntN(32, limb.constant)));

export const offset = (address: Value, bytes: number): Value =>
  bytes === 0 ? address : node(I32, [OP.add32], address, constant32(bytes));
export const load64 = (address: Value, bytes: number): Value => node(I64, access(OP.load64, bytes), address);
export const load32 = (address: Value, bytes: number): Value => node(I32, access(OP.load32, bytes), address);
