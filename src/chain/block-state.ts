import { type Address, type Hash, type Hex, toBytes, toHex, toWord } from './hex.js';

/** Kinds of change, as bits. */
export const KIND = { storage: 1, balance: 2, nonce: 4, code: 8, deletion: 16 } as const;
export const ALL_KINDS = 31;

/** Bytes in one record of each packed list. The layouts are those of the database's rows, so nothing is re-encoded. */
export const RECORD_BYTES = { storage: 84, balances: 52, nonces: 28, deleted: 20, unobserved: 21 } as const;

export interface BlockRef {
  number: number;
  hash: Hash;
}

export interface BlockIdentity extends BlockRef {
  parentHash: Hash;
  stateRoot: Hash;
  /** Unix seconds. */
  timestamp: number;
}

/**
 * One block's net effect on the chosen accounts: at most one entry for each key, holding its final value.
 * A deletion applies first, emptying storage, balance, nonce and code; the other lists hold only what came after it.
 */
export interface BlockState extends BlockIdentity {
  /** The KIND bits that this block's source reports completely. */
  complete: number;
  /** Address (20), slot (32), value (32). A zero value clears the slot. */
  storage: Uint8Array;
  /** Address (20), balance (32, big-endian). */
  balances: Uint8Array;
  /** Address (20), nonce (8, little-endian). */
  nonces: Uint8Array;
  codes: { address: Address; code: Uint8Array }[];
  /** Address (20). */
  deleted: Uint8Array;
  /** Address (20), KIND bits (1): fields whose value at the end of this block the source cannot vouch for. */
  unobserved: Uint8Array;
}

/** The lists of a BlockState as plain values, for sources that parse JSON. */
export interface Changes {
  storage: { address: Address; slot: Hash; value: Hash }[];
  balances: { address: Address; balance: bigint }[];
  nonces: { address: Address; nonce: bigint }[];
  codes: { address: Address; code: Hex }[];
  deleted: Address[];
  unobserved: { address: Address; kinds: number }[];
}

export function packBlockState(identity: BlockIdentity, complete: number, changes: Partial<Changes>): BlockState {
  const pack = <T>(list: T[] | undefined, fields: (entry: T) => Hex[]): Uint8Array =>
    Buffer.from((list ?? []).flatMap((entry) => fields(entry).map((field) => field.slice(2))).join(''), 'hex');
  const { number, hash, parentHash, stateRoot, timestamp } = identity;
  return {
    number,
    hash,
    parentHash,
    stateRoot,
    timestamp,
    complete,
    storage: pack(changes.storage, ({ address, slot, value }) => [address, slot, value]),
    balances: pack(changes.balances, ({ address, balance }) => [address, toWord(balance)]),
    nonces: pack(changes.nonces, ({ address, nonce }) => [address, toHex(toBytes(toWord(nonce)).reverse(), 0, 8)]),
    codes: (changes.codes ?? []).map(({ address, code }) => ({ address, code: toBytes(code) })),
    deleted: pack(changes.deleted, (address) => [address]),
    unobserved: pack(changes.unobserved, ({ address, kinds }) => [address, toHex(Uint8Array.of(kinds))]),
  };
}

/** Roughly the memory that a block holds, for batching and read-ahead. */
export function blockBytes(block: BlockState): number {
  const code = block.codes.reduce((sum, entry) => sum + entry.code.length + 30, 0);
  const lists = block.storage.length + block.balances.length + block.nonces.length + block.deleted.length;
  return 1024 + lists + block.unobserved.length + code;
}

export const batchBytes = (blocks: BlockState[]): number => blocks.reduce((sum, block) => sum + blockBytes(block), 0);
