import { createHash } from 'node:crypto';
import type { HashedLayer, LayerRef } from '../../catalog/manifest.js';
import { type Address, sha256 } from '../../chain/hex.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { LEAF_BYTES, lacksSlot, subtreeDepth } from '../../trie/leaves.js';
import { bucketsOf, spliceTable } from '../../trie/splice.js';
import { type StorageSummary, summarizeSubtrees } from '../../trie/storage-root.js';
import { hashStored } from '../layers/hash-stored.js';
import { ROW_BYTES } from '../layers/overlay.js';
import { readEach } from '../layers/read-accounts.js';
import { digits, PREFIXES, readRows } from '../layers/read-leaves.js';
import { subtreeRows } from '../layers/subtree-table.js';
import type { HashedWhole, HashedWrites } from './build.js';

/** Layers that an earlier checkpoint verified, with their subtree table unless `depth` is 0. */
export interface VerifiedLayers {
  layers: HashedLayer[];
  depth: number;
  table?: Buffer;
}

/** An account's new layer, which is not verified yet. */
export interface NewLayer {
  address: Address;
  beneath?: VerifiedLayers;
  top: LayerRef;
  hashed?: HashedWrites;
  whole?: HashedWhole;
}

export interface HashedStack extends StorageSummary {
  depth: number;
  layers: HashedLayer[];
  /** Rows for the `subtrees` table. */
  subtreeRows: Buffer;
}

/** Past this share of the buckets, reading everything in ranges is cheaper than picking buckets out. */
const DENSE = 0.6;

/** Hashes the subtrees that each new layer touches. A row that a layer lost or gained shows in the root. */
export async function hashLayers(
  store: Store,
  accounts: readonly NewLayer[],
  onLeaves: (count: number) => void,
): Promise<Map<Address, HashedStack>> {
  const stacks = new Map<Address, HashedStack>();
  const settle = ({ address, beneath, top }: NewLayer, depth: number, fresh: Uint8Array, buckets?: number[]): void => {
    const table = buckets && beneath?.table ? spliceTable(beneath.table, fresh, buckets, depth) : fresh;
    const written = buckets ?? Array.from({ length: depth === 0 ? 0 : 16 ** depth }, (_, bucket) => bucket);
    stacks.set(address, {
      ...summarizeSubtrees(table),
      depth,
      layers: [...(beneath?.layers ?? []), { ...top, subtrees: sha256(table) }],
      subtreeRows: subtreeRows(top.id, address, fresh, written, depth),
    });
  };
  for (const account of accounts) {
    if (!account.hashed || !(await isAsHashed(store, account, account.hashed))) continue;
    const { writes, after } = account.hashed;
    const buckets = bucketsOf(writes, LEAF_BYTES, after.depth);
    settle(account, after.depth, Buffer.concat(buckets.flatMap((bucket) => after.record(bucket) ?? [])), buckets);
  }
  const wholes = accounts.flatMap(({ whole, ...account }) =>
    whole && !account.beneath
      ? { ...account, whole, layers: [account.top], depth: subtreeDepth(account.top.rows) }
      : [],
  );
  for await (const [account, chunks] of readEach(store, wholes)) {
    const digest = createHash('sha256');
    for await (const leaves of chunks) digest.update(leaves);
    if (digest.digest('hex') !== account.whole.digest) continue;
    settle(account, account.depth, account.whole.table);
    onLeaves(account.top.rows);
  }
  const rest = accounts.filter(({ address }) => !stacks.has(address));
  const touched = await touchedBuckets(store, rest);
  const wanted = rest.map(({ address, beneath, top }) => {
    const depth = beneath?.depth ?? subtreeDepth(top.rows);
    const own = beneath?.table && (touched.get(digits(address) + top.id) ?? []);
    const buckets = own && own.length < 16 ** depth * DENSE ? own : undefined;
    return { address, beneath, top, depth, buckets, layers: [...(beneath?.layers ?? []), top] };
  });
  for await (const [account, fresh] of hashStored(store, wanted, onLeaves))
    settle(account, account.depth, fresh, account.buckets);
  return stacks;
}

/** Whether a new layer, as it is read back, is exactly the writes that were hashed, and lies on the state that they did. */
async function isAsHashed(store: Store, { address, beneath, top }: NewLayer, hashed: HashedWrites): Promise<boolean> {
  const { writes, before, after } = hashed;
  if (beneath?.depth !== after.depth || !beneath.table?.equals(before)) return false;
  // A lower layer may give a slot that a write lacks, which would change the record's count.
  if (lacksSlot(writes)) return false;
  const rows = await readRows(store, { address, layers: [top] });
  if (rows.length / ROW_BYTES !== writes.length / LEAF_BYTES) return false;
  for (let [at, row] = [0, 0]; at < writes.length; at += LEAF_BYTES, row += ROW_BYTES) {
    if (writes.compare(rows, row, row + LEAF_BYTES, at, at + LEAF_BYTES) !== 0) return false;
  }
  return true;
}

/** The buckets in which a new layer has rows, by the digits of an account that has a subtree table and the layer's name. */
async function touchedBuckets(store: Store, accounts: readonly NewLayer[]): Promise<Map<string, number[]>> {
  const tabled = accounts.filter(({ beneath }) => beneath?.table);
  if (tabled.length === 0) return new Map();
  const rows = await store.rows<{ part: string; buckets: number[] }>(statement('checkpoint/touched-buckets'), {
    layers: [...new Set(tabled.map(({ top }) => top.id))],
    owners: tabled.map(({ address }) => digits(address)),
    widths: tabled.map(({ beneath }) => PREFIXES / 16 ** (beneath?.depth ?? 0)),
  });
  return new Map(rows.map(({ part, buckets }) => [part, buckets]));
}
