// RLP (Yellow Paper, appendix B) read and written as hex. Proofs come as hex, and there are tens of thousands of nodes
// in a checkpoint: going through bytes costs several times as much as hashing them.

import { flatHex, type Hex } from '../chain/hex.js';

export interface RlpItem {
  isList: boolean;
  /** Offsets in the text: of the item, of its payload, and of the end of both. */
  start: number;
  payload: number;
  end: number;
}

const [STRING, LIST, LONGEST_SHORT] = [0x80, 0xc0, 55];

function byteAt(hex: string, at: number): number {
  return (nibbleAt(hex, at) << 4) | nibbleAt(hex, at + 1);
}

/** The value of a hex digit, in either case. */
export function nibbleAt(hex: string, at: number): number {
  const code = hex.charCodeAt(at);
  return (code & 15) + (code > 64 ? 9 : 0);
}

function itemAt(hex: string, start: number, limit: number): RlpItem {
  const first = byteAt(hex, start);
  const isList = first >= LIST;
  let payload = first < STRING ? start : start + 2;
  let length = first < STRING ? 1 : first - (isList ? LIST : STRING);
  let isCanonical = first !== STRING + 1 || byteAt(hex, payload) >= STRING;
  if (length > LONGEST_SHORT) {
    payload += 2 * (length - LONGEST_SHORT);
    length = Number.parseInt(hex.slice(start + 2, payload), 16);
    isCanonical = length > LONGEST_SHORT && byteAt(hex, start + 2) > 0;
  }
  const end = payload + 2 * length;
  if (!isCanonical || !(end <= limit)) throw new Error('The RLP is malformed.');
  return { isList, start, payload, end };
}

/** The one item that the text holds. */
export function rlpItem(hex: Hex): RlpItem {
  const item = itemAt(hex, 2, hex.length);
  if (item.end < hex.length) throw new Error('The RLP has bytes to spare.');
  return item;
}

/** The items of the list that the text holds. */
export function rlpItems(hex: Hex): RlpItem[] {
  const { isList, payload, end } = rlpItem(hex);
  if (!isList) throw new Error('The RLP is not a list.');
  const items: RlpItem[] = [];
  for (let at = payload; at < end; ) {
    const item = itemAt(hex, at, end);
    items.push(item);
    at = item.end;
  }
  return items;
}

export const payloadOf = (hex: Hex, { payload, end }: RlpItem): Hex => flatHex(hex.slice(payload, end));

function digitsOf(value: number | bigint): string {
  const digits = value.toString(16);
  return digits.length % 2 === 0 ? digits : `0${digits}`;
}

const BYTES = Array.from({ length: 256 }, (_, byte) => digitsOf(byte));

function prefixed(kind: number, digits: string): string {
  const bytes = digits.length / 2;
  if (bytes <= LONGEST_SHORT) return BYTES[kind + bytes] + digits;
  const length = BYTES[bytes] ?? digitsOf(bytes);
  return BYTES[kind + LONGEST_SHORT + length.length / 2] + length + digits;
}

/** An encoded string or number, as digits without 0x. */
export function rlpValue(value: Hex | bigint): string {
  const digits = typeof value === 'string' ? value.slice(2) : value === 0n ? '' : digitsOf(value);
  return digits.length === 2 && digits < '80' ? digits : prefixed(STRING, digits);
}

/** The list of some encoded items that follow one another, as digits without 0x. */
export const rlpList = (items: string): string => prefixed(LIST, items);
