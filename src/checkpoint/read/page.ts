import { findCheckpoint } from '../../catalog/catalog.js';
import { type HeaderSummary, type Manifest, trackedAccount } from '../../catalog/manifest.js';
import { findPin } from '../../catalog/pin.js';
import { InputError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { type AccountState, accountState } from '../../state/account-state.js';
import type { StateView } from '../../state/state-view.js';
import { firstEntries, type StorageEntry } from '../../state/storage-entries.js';
import type { Store } from '../../store/store.js';
import { openCheckpointView } from './checkpoint-view.js';
import { decodeCursor, encodeCursor } from './cursor.js';
import { assertSlotCounts, DAMAGED } from './verify.js';

export const DEFAULT_PAGE_SLOTS = 1000;
export const MAX_PAGE_SLOTS = 100_000;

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
  const trie = view.trieOf(address);
  assertSlotCounts((await trie.table()).summary, account, `The checkpoint ${snapshot_id}`, DAMAGED);
  // The read begins with the cursor's own slot, and one slot past the page shows that another follows.
  const entries = await firstEntries(trie.leaves(after, limit + 2), limit + 2);
  if (entries[0]?.hashed_slot === after) entries.shift();
  const storage = entries.slice(0, limit);
  const last = entries.length > limit ? storage.at(-1) : undefined;
  const next_cursor = last ? encodeCursor(snapshot_id, address, last.hashed_slot) : null;
  return { snapshot_id, header, account: accountState(account), storage, next_cursor };
}
