// A receipt as a block commits to it, and the blooms of receipts and headers.

import type { Input } from '@ethereumjs/rlp';
import { type Hex, keccak, toBytes } from './hex.js';
import { envelope } from './transaction.js';

export const BLOOM_BYTES = 256;

/** The three bits that an address or a topic sets in a bloom. */
export type BloomBits = { byte: number; mask: number }[];

export function bloomBitsOf(item: Hex): BloomBits {
  const hash = toBytes(keccak(toBytes(item)));
  return [0, 2, 4].map((at) => {
    const bit = hash.readUInt16BE(at) % (8 * BLOOM_BYTES);
    return { byte: BLOOM_BYTES - 1 - (bit >> 3), mask: 1 << (bit & 7) };
  });
}

export interface ReceiptParts {
  /** Of the transaction, as in EIP-2718. */
  type: number;
  /** 1 or 0. Before Byzantium it is the state root after the transaction. */
  outcome: Input;
  /** The gas of the block's receipts up to this one. */
  paid: bigint;
  bloom: Uint8Array;
  logs: readonly { address: Hex; topics: readonly Hex[]; data: Hex }[];
  /** Items that the chain appends. */
  more?: Input[];
}

export function encodeReceipt({ type, outcome, paid, bloom, logs, more = [] }: ReceiptParts): Uint8Array {
  const items = logs.map(({ address, topics, data }) => [toBytes(address), topics.map(toBytes), toBytes(data)]);
  return envelope(type, [outcome, paid, bloom, items, ...more]);
}
