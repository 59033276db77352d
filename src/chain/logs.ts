import type { BlockIdentity } from './block-state.js';
import type { Address, Hash, Hex } from './hex.js';

/** A log in its place in a block. */
export interface BlockLog {
  blockNumber: number;
  blockHash: Hash;
  blockTimestamp: number;
  transactionIndex: number;
  transactionHash: Hash;
  /** Among all logs of the block. */
  logIndex: number;
  address: Address;
  topics: Hash[];
  data: Hex;
}

export interface LogFilter {
  addresses: readonly Address[];
  /** For each position, the topics of which a log must have one. An empty list takes any, but the log must have one there. */
  topics?: readonly (readonly Hash[])[];
}

/** Both ends count. */
export interface BlockRange {
  from: number;
  to: number;
}

export type BlockRef = Pick<BlockIdentity, 'number' | 'hash'>;

export function matcherOf({ addresses, topics = [] }: LogFilter): (log: BlockLog) => boolean {
  const wanted = new Set(addresses);
  return (log) =>
    wanted.has(log.address) &&
    topics.length <= log.topics.length &&
    topics.every((choices, at) => choices.length === 0 || choices.includes(log.topics[at] as Hash));
}
