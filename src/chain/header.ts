import { RLP } from '@ethereumjs/rlp';
import * as z from 'zod';
import { parseReply } from '../net/rpc/rpc.js';
import type { BlockIdentity } from './block-state.js';
import { InputError, VerificationError } from './errors.js';
import { type Hash, type Hex, keccak, toBigInt, toBytes, toHex } from './hex.js';
import { avalancheKin } from './rules/unprovable.js';
import { bytesSchema, hashSchema, quantitySchema } from './schemas.js';

/** A header whose fields were all read from `rlp`, and whose hash was computed from it. */
export interface Header extends BlockIdentity {
  rlp: Hex;
}

/** An integer, a byte string of any length, or one of exactly this many bytes. */
type Shape = 'quantity' | 'bytes' | number;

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

const ITEMS: [name: string, shape: Shape][] = Object.entries({ ...ORIGINAL, ...APPENDED });
const ORIGINAL_COUNT = Object.keys(ORIGINAL).length;

const AVALANCHE_ITEMS = ['extDataHash', 'blockGasCost'];

const fits = (length: number, shape: Shape): boolean => typeof shape !== 'number' || length === shape;

function itemSchema(name: string, shape: Shape): z.ZodType<bigint | Uint8Array | null | undefined> {
  const item =
    shape === 'quantity'
      ? quantitySchema
      : bytesSchema.transform(toBytes).refine((bytes) => fits(bytes.length, shape), `expected ${shape} bytes`);
  return name in APPENDED ? item.nullish() : item;
}

const itemsSchema = z.object(Object.fromEntries(ITEMS.map(([name, shape]) => [name, itemSchema(name, shape)])));

/** Encodes the header of a JSON-RPC block, and checks it against the hash that the block gives for itself. */
export function headerFromBlock(block: unknown): Header {
  const { hash } = parseReply(z.object({ hash: hashSchema }), block, 'block');
  const fields = parseReply(itemsSchema, block, 'block');
  const items = ITEMS.flatMap(([name]) => fields[name] ?? []);
  // A node may fill in fields of forks that came after the block. The hash tells how many belong.
  for (let count = items.length; count >= ORIGINAL_COUNT; count--) {
    const rlp = RLP.encode(items.slice(0, count));
    if (keccak(rlp) === hash) return decodeHeader(toHex(rlp));
  }
  if (AVALANCHE_ITEMS.some((name) => name in (block as object))) throw avalancheKin();
  throw new VerificationError(
    'header_hash_mismatch',
    `The header of block ${fields.number} hashes to ${keccak(RLP.encode(items))}, but the node calls it ${hash}. ` +
      "Try another node. If that fails too, this chain is not supported: its headers are not laid out like Ethereum's.",
  );
}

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
    return [[name, shape === 'quantity' ? `0x${toBigInt(item).toString(16)}` : toHex(item)]];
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
