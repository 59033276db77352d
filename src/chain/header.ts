import { RLP } from '@ethereumjs/rlp';
import type { BlockIdentity } from './block-state.js';
import { InputError } from './errors.js';
import { type Hash, type Hex, keccak, toBigInt, toBytes, toHex, toQuantity } from './hex.js';

/** A header whose fields were all read from `rlp`, and whose hash was computed from it. */
export interface Header extends BlockIdentity {
  rlp: Hex;
}

/** An integer, a byte string of any length, or one of exactly this many bytes. */
export type Shape = 'quantity' | 'bytes' | number;

/** The items of every header, in order, under their JSON-RPC names. */
const ORIGINAL = {
  parentHash: 32,
  sha3Uncles: 32,
  miner: 20,
  stateRoot: 32,
  transactionsRoot: 32,
  receiptsRoot: 32,
  logsBloom: 256,
  difficulty: 'quantity',
  number: 'quantity',
  gasLimit: 'quantity',
  gasUsed: 'quantity',
  timestamp: 'quantity',
  extraData: 'bytes',
  mixHash: 32,
  nonce: 8,
} as const satisfies Record<string, Shape>;

/** The items that forks appended, in order. BSC took them up at other times than Ethereum, but in the same order. */
const APPENDED = {
  baseFeePerGas: 'quantity', // EIP-1559
  withdrawalsRoot: 32, // EIP-4895
  blobGasUsed: 'quantity', // EIP-4844
  excessBlobGas: 'quantity', // EIP-4844
  parentBeaconBlockRoot: 32, // EIP-4788
  requestsHash: 32, // EIP-7685
  blockAccessListHash: 32, // EIP-7928
  slotNumber: 'quantity', // EIP-7843
} as const satisfies Record<string, Shape>;

/** A header as eth_getBlockByNumber spells it. */
export type HeaderFields = { hash: Hash } & Record<keyof typeof ORIGINAL, Hex> &
  Partial<Record<keyof typeof APPENDED, Hex>>;

export const ITEMS: [name: string, shape: Shape][] = Object.entries({ ...ORIGINAL, ...APPENDED });
export const ORIGINAL_COUNT = Object.keys(ORIGINAL).length;

export const fits = (length: number, shape: Shape): boolean => typeof shape !== 'number' || length === shape;

function badHeader(reason: string, cause?: unknown): InputError {
  return new InputError('bad_header', `The encoded block header is not valid: ${reason}. Capture it again.`, { cause });
}

function headerItems(rlp: Hex): Uint8Array[] {
  let items: unknown;
  try {
    items = RLP.decode(toBytes(rlp));
  } catch (cause) {
    throw badHeader('it is not RLP', cause);
  }
  if (!Array.isArray(items) || items.length < ORIGINAL_COUNT || !items.every((item) => item instanceof Uint8Array)) {
    throw badHeader(`expected a list of at least ${ORIGINAL_COUNT} byte strings`);
  }
  return items;
}

/** Every JSON-RPC field of an encoded header. Items of forks not known here count in the hash but get no name. */
export function headerFields(rlp: Hex): HeaderFields {
  const items = headerItems(rlp);
  const fields = ITEMS.flatMap(([name, shape], index) => {
    const item = items[index];
    if (!item) return [];
    if (name in ORIGINAL && !fits(item.length, shape)) throw badHeader(`${name} is not ${shape} bytes long`);
    return [[name, shape === 'quantity' ? toQuantity(toBigInt(item)) : toHex(item)]];
  });
  return { hash: keccak(toBytes(rlp)), ...Object.fromEntries(fields) };
}

export function decodeHeader(rlp: Hex): Header {
  const fields = headerFields(rlp);
  const [number, timestamp] = [Number(fields.number), Number(fields.timestamp)];
  if (!Number.isSafeInteger(number) || !Number.isSafeInteger(timestamp)) {
    throw badHeader('its number or timestamp is above 2^53');
  }
  const [parentHash, stateRoot] = [fields.parentHash as Hash, fields.stateRoot as Hash];
  return { number, hash: fields.hash, parentHash, stateRoot, timestamp, rlp };
}
