import { findCheckpoint } from '../../catalog/catalog.js';
import {
  type AccountState,
  accountState,
  type HeaderSummary,
  type Manifest,
  trackedAccount,
} from '../../catalog/manifest.js';
import { findPin } from '../../catalog/pin.js';
import { InputError } from '../../chain/errors.js';
import { type Address, asBuffer, type Hash } from '../../chain/hex.js';
import { storageTrieOf } from '../../state/proven-view.js';
import type { StateView } from '../../state/state-view.js';
import type { Store } from '../../store/store.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';
import { openCheckpointView } from './checkpoint-view.js';
import { decodeCursor, encodeCursor } from './cursor.js';
import { assertSlotCounts, DAMAGED } from './verify.js';

export const DEFAULT_PAGE_SLOTS = 1000;
export const MAX_PAGE_SLOTS = 100_000;

export interface StorageEntry {
  hashed_slot: Hash;
  /** Null where only the hash is known. */
  slot: Hash | null;
  value: Hash;
}

export interface PageOptions {
  address: Address;
  limit?: number;
  cursor?: string;
}

export interface Page {
  snapshot_id: string;
  header: HeaderSummary;
  account: AccountState;
  /** In trie order. */
  storage: StorageEntry[];
  next_cursor: string | null;
}

export function storageEntries(leaves: Uint8Array): StorageEntry[] {
  const digits = asBuffer(leaves).toString('hex');
  const word = (offset: number): Hash => `0x${digits.slice(2 * offset, 2 * offset + 64)}` as Hash;
  const entries: StorageEntry[] = [];
  for (let at = 0; at < leaves.length; at += LEAF_BYTES) {
    const slot = leaves[at + LEAF.known] ? word(at + LEAF.slot) : null;
    entries.push({ hashed_slot: word(at), slot, value: word(at + LEAF.value) });
  }
  return entries;
}

/** The first `count` entries of a stream of leaves, which is read no further. */
export async function firstEntries(chunks: AsyncIterable<Uint8Array>, count: number): Promise<StorageEntry[]> {
  let entries: StorageEntry[] = [];
  for await (const leaves of chunks) {
    entries = entries.concat(storageEntries(leaves.subarray(0, (count - entries.length) * LEAF_BYTES)));
    if (entries.length === count) break;
  }
  return entries;
}

/** So that a checkpoint's proofs are checked once, and not for each page. */
const views = new WeakMap<Manifest, StateView>();

/** The checkpoint of the pin that each store read last. A pin never changes its checkpoint, though it may end. */
const lastPinned = new WeakMap<Store, { pinId: string; manifest: Manifest }>();

/** One page of an account's storage in a pinned checkpoint, proven against its header. */
export async function readPage(store: Store, pinId: string, options: PageOptions): Promise<Page> {
  const known = lastPinned.get(store);
  const pin = findPin(store, pinId);
  const manifest = known?.pinId === pinId ? known.manifest : await findCheckpoint(store, (await pin).snapshot_id);
  lastPinned.set(store, { pinId, manifest });
  const [page] = await Promise.all([pageOf(store, manifest, options), pin]);
  return page;
}

export async function pageOf(store: Store, manifest: Manifest, options: PageOptions): Promise<Page> {
  const { address, limit = DEFAULT_PAGE_SLOTS, cursor } = options;
  if (!Number.isInteger(limit) || limit < 1 || limit > MAX_PAGE_SLOTS) {
    throw new InputError('bad_limit', `A page holds from 1 to ${MAX_PAGE_SLOTS} slots, not ${limit}.`);
  }
  const { snapshot_id, header } = manifest;
  const account = trackedAccount(manifest, address);
  const after = cursor === undefined ? undefined : decodeCursor(cursor, snapshot_id, address);
  const view = views.get(manifest) ?? (await openCheckpointView(store, manifest));
  views.set(manifest, view);
  const trie = storageTrieOf(view, address);
  assertSlotCounts((await trie.table()).summary, account, `The checkpoint ${snapshot_id}`, DAMAGED);
  // The read begins with the cursor's own slot, and one slot past the page shows that another follows.
  const entries = await firstEntries(trie.leaves(after, limit + 2), limit + 2);
  if (entries[0]?.hashed_slot === after) entries.shift();
  const storage = entries.slice(0, limit);
  const last = entries.length > limit ? storage.at(-1) : undefined;
  const next_cursor = last ? encodeCursor(snapshot_id, address, last.hashed_slot) : null;
  return { snapshot_id, header, account: accountState(account), storage, next_cursor };
}
