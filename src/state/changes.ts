import { pMapIterable } from 'p-map';
import { differingAccounts } from '../chain/accounts.js';
import { InputError } from '../chain/errors.js';
import { type Address, type Hash, type Hex, ZERO_HASH } from '../chain/hex.js';
import { trieKey } from '../proofs/node-set.js';
import { LEAF, LEAF_BYTES } from '../trie/leaves.js';
import type { AccountState } from './account-state.js';
import type { StateView } from './state-view.js';
import { type StorageEntry, storageEntries } from './storage-entries.js';

export interface AccountFields {
  exists: boolean;
  nonce: string;
  balance: string;
  code_hash: Hash;
  code: Hex;
  storage_root: Hash;
}

/** `added` and `removed` say which view holds the account. One that is created or destroyed changes `exists`. */
export type Change = {
  address: Address;
  /** Set for a partial account, whose other slots may have changed too. */
  storage?: 'partial';
} & (
  | ({ kind: 'added' } & AccountFields)
  | { kind: 'removed' }
  | { kind: 'field'; field: keyof AccountFields; from: string | boolean; to: string | boolean }
  /** `slot` is null where only its hash is known. `from` and `to` are null where that view does not hold the slot. */
  | { kind: 'slot'; hashed_slot: Hash; slot: Hash | null; from: Hash | null; to: Hash | null }
);

export interface ChangeOptions {
  /** The most buckets to read at a time. */
  bucketsPerRead?: number;
  /** For a copy that must equal `to`: a slot that is known in only one view is a change too, and `slot` is that of `to`. */
  withSlots?: boolean;
}

/** Up to this many changed buckets are cached, since the next comparison is likely to begin from them. */
const MAX_KEPT_BUCKETS = 1024;
/** The tables of so many accounts are asked for ahead, so that they share reads. */
const TABLES_AHEAD = 32;

const hasSameFields = (old: AccountState, fresh: AccountState): boolean =>
  old.storage === 'complete' &&
  fresh.storage === 'complete' &&
  old.balance === fresh.balance &&
  old.nonce === fresh.nonce &&
  old.code_hash === fresh.code_hash &&
  old.exists === fresh.exists;

/**
 * What differs between the accounts of two views: by address, an account's fields before its slots, and the
 * slots in trie order. Only the buckets whose hashes differ are read.
 */
export async function* changesBetween(
  from: StateView,
  to: StateView,
  options: ChangeOptions = {},
): AsyncGenerator<Change> {
  if (from.chainId !== to.chainId) {
    throw new InputError(
      'other_chain',
      `${from.snapshotId} is of chain ${from.chainId} and ${to.snapshotId} of chain ${to.chainId}. Compare two of one chain.`,
    );
  }
  const isSameStorage = (old: AccountState | undefined, fresh: AccountState): boolean =>
    old?.storage_root === fresh.storage_root &&
    !(options.withSlots && old.unknown_slot_count !== fresh.unknown_slot_count);
  const isSame = (old: AccountState, fresh: AccountState) => hasSameFields(old, fresh) && isSameStorage(old, fresh);
  const differing = differingAccounts(from.accounts, to.accounts, isSame);
  const withTables = async (account: (typeof differing)[number]) => {
    const { address, old, fresh } = account;
    const views = !fresh || isSameStorage(old, fresh) ? [] : old ? [from, to] : [to];
    // A failure comes again in the account's turn.
    await Promise.allSettled(views.map(async (view) => view.trieOf(address).table()));
    return account;
  };
  for await (const { address, old, fresh } of pMapIterable(differing, withTables, { concurrency: TABLES_AHEAD })) {
    // An account that has become complete, or partial, is removed and added again.
    const stays = old?.storage === fresh?.storage;
    if (old && !stays) yield { kind: 'removed', address, ...(old.storage === 'partial' && PARTIAL) };
    if (fresh?.storage === 'partial') yield* partialAccount(stays ? from : undefined, to, address);
    else if (fresh && stays) {
      yield* await changedFields(from, to, address);
      if (!isSameStorage(old, fresh)) yield* changedStorage(from, to, address, options);
    } else if (fresh) yield* addedAccount(to, address, options.bucketsPerRead);
  }
}

const PARTIAL = { storage: 'partial' } as const;

async function* partialAccount(from: StateView | undefined, to: StateView, address: Address): AsyncGenerator<Change> {
  if (from) for (const change of await changedFields(from, to, address)) yield { ...change, ...PARTIAL };
  else yield { kind: 'added', address, ...PARTIAL, ...(await fieldsOf(to, address)) };
  const [old, fresh] = [(await from?.account(address))?.slots, (await to.account(address)).slots];
  const slots = Array.from(new Set([...(old?.keys() ?? []), ...(fresh?.keys() ?? [])]), (slot) => ({
    hashed_slot: trieKey(slot),
    slot,
    from: old?.get(slot)?.value ?? null,
    to: fresh?.get(slot)?.value ?? null,
  }));
  for (const slot of slots.sort((a, b) => (a.hashed_slot < b.hashed_slot ? -1 : 1))) {
    if (slot.from !== slot.to) yield { kind: 'slot', address, ...PARTIAL, ...slot };
  }
}

async function changedFields(
  from: StateView,
  to: StateView,
  address: Address,
): Promise<(Change & { kind: 'field' })[]> {
  const [old, fresh] = await Promise.all([fieldsOf(from, address), fieldsOf(to, address)]);
  const fields = (Object.keys(old) as (keyof AccountFields)[]).filter((field) => old[field] !== fresh[field]);
  return fields.map((field) => ({ kind: 'field', address, field, from: old[field], to: fresh[field] }));
}

async function fieldsOf(view: StateView, address: Address): Promise<AccountFields> {
  const { exists, nonce, balance, codeHash, code, storageRoot } = await view.account(address);
  return { exists, nonce: `${nonce}`, balance: `${balance}`, code_hash: codeHash, code, storage_root: storageRoot };
}

async function* addedAccount(view: StateView, address: Address, most?: number): AsyncGenerator<Change> {
  yield { kind: 'added', address, ...(await fieldsOf(view, address)) };
  const trie = view.trieOf(address);
  for await (const leaves of trie.scan((await trie.table()).buckets(), false, { most })) {
    for (const { hashed_slot, slot, value } of storageEntries(leaves)) {
      yield { kind: 'slot', address, hashed_slot, slot, from: null, to: value };
    }
  }
}

async function* changedStorage(
  from: StateView,
  to: StateView,
  address: Address,
  { bucketsPerRead: most, withSlots = false }: ChangeOptions,
): AsyncGenerator<Change> {
  const [oldTrie, freshTrie] = [from.trieOf(address), to.trieOf(address)];
  const [oldTable, freshTable] = await Promise.all([oldTrie.table(), freshTrie.table()]);
  const { depth, buckets } = oldTable.differences(freshTable, withSlots);
  const differing = (trie: typeof oldTrie, table: typeof oldTable): LeafCursor => {
    const width = 16 ** (table.depth - depth);
    const own = buckets.flatMap((bucket) => table.buckets(bucket * width, (bucket + 1) * width));
    return new LeafCursor(trie.scan(own, own.length <= MAX_KEPT_BUCKETS, { most }));
  };
  yield* changedSlots(address, differing(oldTrie, oldTable), differing(freshTrie, freshTable), withSlots);
}

/** A place in a stream of leaves. */
class LeafCursor {
  chunk: Buffer = Buffer.alloc(0);
  at = 0;
  ended = false;

  constructor(private readonly chunks: AsyncIterator<Buffer>) {}

  get dry(): boolean {
    return !this.ended && this.at === this.chunk.length;
  }

  async refill(): Promise<void> {
    while (this.dry) {
      const next = await this.chunks.next();
      if (next.done) this.ended = true;
      else [this.chunk, this.at] = [next.value, 0];
    }
  }

  /** Compares `length` bytes of the two current leaves. A stream that has ended sorts last. */
  compare(other: LeafCursor, length: number): number {
    if (this.ended || other.ended) return Number(this.ended) - Number(other.ended);
    return this.chunk.compare(other.chunk, other.at, other.at + length, this.at, this.at + length);
  }

  take(): StorageEntry | undefined {
    this.at += LEAF_BYTES;
    return storageEntries(this.chunk.subarray(this.at - LEAF_BYTES, this.at))[0];
  }
}

async function* changedSlots(
  address: Address,
  from: LeafCursor,
  to: LeafCursor,
  withSlots: boolean,
): AsyncGenerator<Change> {
  const compared = withSlots ? LEAF_BYTES : LEAF.value + 32;
  for (;;) {
    if (from.dry || to.dry) await Promise.all([from.refill(), to.refill()]);
    if (from.ended && to.ended) return;
    if (from.compare(to, compared) === 0) {
      from.at += LEAF_BYTES;
      to.at += LEAF_BYTES;
      continue;
    }
    const order = from.compare(to, 32);
    const old = order <= 0 ? from.take() : undefined;
    const fresh = order >= 0 ? to.take() : undefined;
    yield {
      kind: 'slot',
      address,
      hashed_slot: (old ?? fresh)?.hashed_slot as Hash,
      slot: withSlots && fresh ? fresh.slot : (old?.slot ?? fresh?.slot ?? null),
      from: old?.value ?? ZERO_HASH,
      to: fresh?.value ?? ZERO_HASH,
    };
  }
}
