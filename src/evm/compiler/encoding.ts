// As much of WebAssembly's binary format as the compiler needs (core specification, chapter 5).

export const [I32, I64] = [0x7f, 0x7e];

// biome-ignore format: a line for each instruction would hide the families
export const OP = {
  if: 0x04, end: 0x0b, return: 0x0f, call: 0x10, tailCall: 0x12, tailCallIndirect: 0x13, drop: 0x1a, select: 0x1b,
  get: 0x20, set: 0x21, tee: 0x22,
  load32: 0x28, load64: 0x29, load16Signed: 0x2e, store32: 0x36, store64: 0x37, const32: 0x41, const64: 0x42,
  eqz32: 0x45, gtSigned32: 0x4a, gt32: 0x4b, eqz: 0x50, eq: 0x51, ltSigned: 0x53, lt: 0x54,
  add32: 0x6a, sub32: 0x6b, and32: 0x71, or32: 0x72, shl32: 0x74,
  add: 0x7c, sub: 0x7d, and: 0x83, or: 0x84, xor: 0x85, shl: 0x86, shrSigned: 0x87, shr: 0x88,
  wrap: 0xa7, extend: 0xad,
} as const;

/** The type of an `if` that leaves nothing. */
export const VOID = 0x40;

export function unsigned(value: number): number[] {
  const bytes: number[] = [];
  let rest = value;
  for (; rest > 0x7f; rest >>>= 7) bytes.push((rest & 0x7f) | 0x80);
  return [...bytes, rest];
}

export function signed(value: bigint): number[] {
  const bytes: number[] = [];
  let rest = value;
  for (; rest < -64n || rest > 63n; rest >>= 7n) bytes.push(Number(rest & 0x7fn) | 0x80);
  return [...bytes, Number(rest & 0x7fn)];
}

/** A load or a store, with no claim about alignment. */
export const access = (op: number, offset: number): number[] => [op, 0, ...unsigned(offset)];

type Bytes = readonly number[] | Uint8Array;

export const join = (parts: readonly Bytes[]): Buffer => Buffer.concat(parts.map((part) => Uint8Array.from(part)));
export const sized = (bytes: Bytes): Buffer => join([unsigned(bytes.length), bytes]);
export const vector = (items: readonly Bytes[]): Buffer => join([unsigned(items.length), ...items]);
export const text = (name: string): Buffer => sized(Buffer.from(name));
export const section = (id: number, items: readonly Bytes[]): Buffer => join([[id], sized(vector(items))]);
