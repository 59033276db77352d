// Values and mapping keys, between their bytes and their text.
import { type Hex, padWord, toAddress, toBytes, toHex, toWord } from '../chain/hex.js';
import {
  type BytesType,
  contentSlots,
  type KeyType,
  type Place,
  SLOT_BYTES,
  slotsFor,
  type ValueType,
} from './layout.js';

/** As `call` gives results: integers are decimal strings, and addresses lower case. */
export type Value = string | boolean;

/** A string of this length would have cost more than ten billion gas. */
const MAX_STRING_BYTES = 2n ** 24n;

export const bitsAt = ({ type, shift }: Place<ValueType>, word: bigint): bigint =>
  BigInt.asUintN(type.bits, word >> BigInt(shift));

/** A type whose meaning the layout does not give is shown as its bytes. */
export function valueOfBits({ abi = '', bits, bytes }: ValueType, raw: bigint): Value {
  if (abi.startsWith('uint')) return `${raw}`;
  if (abi.startsWith('int')) return `${BigInt.asIntN(bits, raw)}`;
  if (abi === 'bool') return raw !== 0n;
  return `0x${raw.toString(16).padStart(2 * Number(bytes), '0')}`;
}

/** The length that the first slot of a string gives. Nothing, if no string is stored like that. */
export function stringLength(head: bigint): bigint | undefined {
  const isLong = (head & 1n) === 1n;
  const length = (isLong ? head : head & 0xffn) >> 1n;
  return isLong === length >= SLOT_BYTES && length <= MAX_STRING_BYTES ? length : undefined;
}

/** The slots that hold a string of this length. A short one lies in its own. */
export function stringSlots(place: Place<BytesType>, length: bigint): bigint[] {
  if (length < SLOT_BYTES) return [place.slot];
  const slotAt = contentSlots(place);
  return Array.from({ length: Number(slotsFor(length)) }, (_, index) => slotAt(BigInt(index)));
}

const shownBytes = ({ abi }: BytesType, bytes: Buffer): string => (abi === 'string' ? bytes.toString() : toHex(bytes));

export function stringOf(type: BytesType, length: bigint, words: readonly bigint[]): string {
  return shownBytes(type, Buffer.concat(words.map((word) => toBytes(toWord(word)))).subarray(0, Number(length)));
}

const isLeftAligned = ({ abi }: ValueType): boolean => abi?.startsWith('bytes') === true;

/** Whether a word is how some key of this type is hashed. */
export function isKeyOf(type: ValueType, key: Hex): boolean {
  const { abi, bits } = type;
  if (abi === undefined || bits === 256) return true;
  const word = BigInt(key);
  if (isLeftAligned(type)) return BigInt.asUintN(256 - bits, word) === 0n;
  if (abi.startsWith('int')) return BigInt.asIntN(bits, word) === BigInt.asIntN(256, word);
  return word >> (abi === 'bool' ? 1n : BigInt(bits)) === 0n;
}

/** A key as it is hashed. Nothing, if the text is no value of the type. */
export function encodeKey(type: KeyType, text: string): Hex | undefined {
  if (type.abi === 'string') return toHex(Buffer.from(text));
  const hex = /^0x[0-9a-f]*$/i.test(text) ? (text.toLowerCase() as Hex) : undefined;
  if (type.kind === 'bytes') return hex && hex.length % 2 === 0 ? hex : undefined;
  const { abi, bits } = type;
  if (abi === 'address') return hex?.length === 42 ? padWord(hex) : undefined;
  if (abi === 'bool') return /^(true|false)$/i.test(text) ? toWord(BigInt(/^t/i.test(text))) : undefined;
  if (isLeftAligned(type)) return hex?.length === 2 + bits / 4 ? (hex.padEnd(66, '0') as Hex) : undefined;
  // How shorter bytes are padded depends on their type. A decimal can only be a number.
  if (abi === undefined && bits < 256 && hex) return hex.length === 66 ? hex : undefined;
  const [, minus, digits] = /^(-?)(\d{1,78}|0x[0-9a-f]{1,64})$/i.exec(text) ?? [];
  if (digits === undefined) return undefined;
  const value = minus ? -BigInt(digits) : BigInt(digits);
  const fitted = (abi?.startsWith('int') ?? minus) ? BigInt.asIntN(bits, value) : BigInt.asUintN(bits, value);
  return fitted === value ? toWord(BigInt.asUintN(256, value)) : undefined;
}

/** The keys that a text may stand for. Bytes of a type that the layout does not explain may be padded on either side. */
export function guessKeys(type: KeyType, text: string): Hex[] {
  const shapes: KeyType[] =
    type.kind === 'value' && type.abi === undefined
      ? [type, { ...type, abi: `uint${type.bits}` }, { ...type, abi: `bytes${type.bytes}` }]
      : [type];
  return shapes.flatMap((shape) => encodeKey(shape, text) ?? []);
}

export function decodeKey(type: KeyType, key: Hex): Value {
  if (type.kind === 'bytes') return shownBytes(type, toBytes(key));
  if (type.abi === undefined) return key;
  if (type.abi === 'address') return toAddress(BigInt(key));
  return valueOfBits(type, BigInt.asUintN(type.bits, BigInt(key) >> BigInt(isLeftAligned(type) ? 256 - type.bits : 0)));
}
