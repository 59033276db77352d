import { createHash, randomBytes } from 'node:crypto';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { InputError } from './errors.js';
import { hideSecrets } from './secrets.js';

export type Hex = `0x${string}`;
/** 20 bytes as lower-case hex. */
export type Address = Hex & { readonly __brand: 'Address' };
/** 32 bytes as lower-case hex. */
export type Hash = Hex & { readonly __brand: 'Hash' };

/** The same memory as a Buffer. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

export function toHex(bytes: Uint8Array, start = 0, end = bytes.length): Hex {
  return `0x${asBuffer(bytes).toString('hex', start, end)}`;
}

/**
 * For hex that is kept by the thousand. A template gives a rope, which V8 copies at its first use and keeps beside the copy.
 */
export const flatHex = (digits: string): Hex => ['0x', digits].join('') as Hex;

/** Decodes hex that has already been validated. */
export function toBytes(hex: Hex): Buffer {
  return Buffer.from(hex.slice(2), 'hex');
}

export const byteLength = (hex: string): number => hex.length / 2 - 1;

export function addressAt(bytes: Uint8Array, offset = 0): Address {
  return toHex(bytes, offset, offset + 20) as Address;
}

export function hashAt(bytes: Uint8Array, offset = 0): Hash {
  return toHex(bytes, offset, offset + 32) as Hash;
}

/** An unsigned integer as one 32-byte word. */
export function toWord(value: bigint): Hash {
  return `0x${value.toString(16).padStart(64, '0')}` as Hash;
}

/** An unsigned integer as JSON-RPC spells it. */
export const toQuantity = (value: number | bigint): Hex => `0x${value.toString(16)}`;

/** Validated hex of up to 64 digits, even none, as one word. */
export function padWord(hex: string): Hash {
  return `0x${hex.slice(2).toLowerCase().padStart(64, '0')}` as Hash;
}

/** The low 160 bits of an integer as an address. */
export function toAddress(value: bigint | number): Address {
  return `0x${BigInt.asUintN(160, BigInt(value)).toString(16).padStart(40, '0')}` as Address;
}

/** Big-endian bytes as an unsigned integer; no bytes mean zero. */
export function toBigInt(bytes: Uint8Array): bigint {
  return bytes.length === 0 ? 0n : BigInt(toHex(bytes));
}

export function keccak(bytes: Uint8Array): Hash {
  return hashAt(keccak_256(bytes));
}

/** As hex digits without 0x, which is how stored records have it. */
export const sha256 = (data: string | Uint8Array): string => createHash('sha256').update(data).digest('hex');

/** 32 random hex digits. */
export const randomId = (): string => randomBytes(16).toString('hex');

export const ZERO_HASH: Hash = toWord(0n);
export const EMPTY_CODE_HASH: Hash = keccak(new Uint8Array());
/** The root of a trie with no leaves: the hash of the empty RLP string. */
export const EMPTY_ROOT: Hash = keccak(Uint8Array.of(0x80));
/** The hash of the empty RLP list. */
export const NO_UNCLES: Hash = keccak(Uint8Array.of(0xc0));
/** EIP-7702: how code that points at a delegate begins. */
export const DELEGATION_PREFIX = '0xef0100';

/** Quotes outside text for a message, shortened and with invisible characters escaped. */
export function quote(text: string): string {
  // Secrets go first, since the cut could leave half of one unrecognised.
  const shown = hideSecrets(text.slice(0, 4096));
  return JSON.stringify(cutShort(shown)).replace(/(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, escapeUnits);
}

export function parseHash(text: string): Hash {
  const hash = text.trim().toLowerCase();
  if (!/^0x[0-9a-f]{64}$/.test(hash)) {
    throw new InputError('bad_hash', `${quote(text)} is not a hash: expected 0x and 64 hex digits.`);
  }
  return hash as Hash;
}

/** Accepts lower case, upper case, or mixed case with a valid EIP-55 checksum. */
export function parseAddress(text: string): Address {
  if (/^0x[0-9a-f]{40}$/.test(text)) return text as Address;
  const digits = /^0x([0-9a-f]{40})$/i.exec(text.trim())?.[1];
  if (digits === undefined) {
    throw new InputError('bad_address', `${quote(text)} is not an address: expected 0x and 40 hex digits.`);
  }
  const lower = digits.toLowerCase();
  if (digits !== lower && digits !== digits.toUpperCase() && digits !== checksummed(lower)) {
    throw new InputError(
      'bad_checksum',
      `${quote(text)} has a wrong EIP-55 checksum, so it is likely a typo. Copy the address again from its source.`,
    );
  }
  return `0x${lower}` as Address;
}

function checksummed(lower: string): string {
  const hash = keccak(Buffer.from(lower)).slice(2);
  return lower.replace(/[a-f]/g, (letter, at: number) => (hash.charAt(at) >= '8' ? letter.toUpperCase() : letter));
}

/** Writes each UTF-16 unit as JSON's escape for it. */
export function escapeUnits(text: string): string {
  return text.replace(/./gs, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export const cutShort = (text: string): string => (text.length > 80 ? `${text.slice(0, 77)}...` : text);
