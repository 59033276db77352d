import type { BlockIdentity } from './block-state.js';
import { InputError } from './errors.js';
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

export function assertOrdered(from: number, to: number): void {
  if (from > to) throw new InputError('bad_input', `The first block, ${from}, is above the last, ${to}. Swap them.`);
}

export type BlockRef = Pick<BlockIdentity, 'number' | 'hash'>;

export function matcherOf({ addresses, topics = [] }: LogFilter): (log: BlockLog) => boolean {
  const wanted = new Set(addresses);
  return (log) =>
    wanted.has(log.address) &&
    topics.length <= log.topics.length &&
    topics.every((choices, at) => choices.length === 0 || choices.includes(log.topics[at] as Hash));
}

/** Roughly a log's size as JSON, which is also about what it takes in memory. */
export const sizeOf = ({ data }: BlockLog): number => 600 + data.length;

/** The last block of the chain that is asked about. */
export interface Tip {
  chainId: number;
  header: BlockRef;
}

/** Told of logs as their blocks come and go. */
export interface LogListener {
  filter: LogFilter;
  /** `removed` says that a reorganization has replaced their block. */
  tell(logs: BlockLog[], removed: boolean): void;
  /** Logs would be missed from here on, so no more are told. */
  end(reason: string): void;
}

/** Gives all logs that a filter takes, or fails with `uncovered_logs`. It never gives only some. */
export interface LogSource {
  /** In the chain's order, some at a time. The range ends at the tip or below it. */
  read(tip: Tip, filter: LogFilter, range: BlockRange, signal?: AbortSignal): AsyncIterable<BlockLog[]>;
  /** Of a block whose logs are stored. */
  numberOf(hash: Hash): Promise<number | undefined>;
  /** Only a head has this. It gives the function that ends the listening. */
  listen?(listener: LogListener): () => void;
}
