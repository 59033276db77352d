import type { HashedLayer, LayerRef } from '../../catalog/manifest.js';
import { VerificationError } from '../../chain/errors.js';
import { type Address, sha256 } from '../../chain/hex.js';
import type { Store } from '../../store/store.js';
import { subtreeDepth } from '../../trie/leaves.js';
import { hashSubtrees, type StorageSummary, summarizeSubtrees } from '../../trie/storage-root.js';
import { PREFIXES, prefixesOf, readLeaves, type Stack } from '../layers/read-leaves.js';
import { spliceTable, subtreeRows } from '../layers/subtree-table.js';

/** Layers that an earlier checkpoint verified, with their subtree table unless `depth` is 0. */
export interface VerifiedLayers {
  layers: HashedLayer[];
  depth: number;
  table?: Buffer;
}

export interface HashedStack extends StorageSummary {
  depth: number;
  layers: HashedLayer[];
  /** Rows for the `subtrees` table. */
  subtreeRows: Buffer;
}

/** Past this share of the buckets, reading everything in ranges is cheaper than picking buckets out. */
const DENSE = 0.6;

/** Reads leaves back from the database and hashes them, checking each known slot against its key. */
export async function hashStored(
  store: Store,
  stack: Stack,
  options: { depth: number; prefixes?: number[]; onLeaves(count: number): void },
): Promise<Uint8Array> {
  try {
    return await hashSubtrees(readLeaves(store, stack, options.prefixes), { ...options, checkSlots: true });
  } catch (cause) {
    if (!(cause instanceof VerificationError)) throw cause;
    throw new VerificationError(cause.code, `The stored storage of ${stack.address} is damaged. ${cause.message}`, {
      cause,
    });
  }
}

/** Hashes the subtrees that a new layer touches. A row that the layer lost or gained shows in the root. */
export async function hashStack(
  store: Store,
  address: Address,
  beneath: VerifiedLayers | undefined,
  top: LayerRef,
  onLeaves: (count: number) => void,
): Promise<HashedStack> {
  const depth = beneath?.depth ?? subtreeDepth(top.rows);
  const buckets = 16 ** depth;
  const width = PREFIXES / buckets;
  const touched = beneath?.table
    ? await touchedBuckets(store, address, top, width)
    : Array.from({ length: buckets }, (_, bucket) => bucket);
  const sparse = touched.length < buckets * DENSE;
  const prefixes = sparse ? prefixesOf(touched, width) : undefined;
  const kept = beneath?.layers ?? [];
  const fresh = await hashStored(store, { address, layers: [...kept, top] }, { depth, prefixes, onLeaves });
  const table = sparse && beneath?.table ? spliceTable(beneath.table, fresh, touched, depth) : fresh;
  const written = sparse ? touched : Array.from({ length: depth === 0 ? 0 : buckets }, (_, bucket) => bucket);
  return {
    ...summarizeSubtrees(table),
    depth,
    layers: [...kept, { ...top, subtrees: sha256(table) }],
    subtreeRows: subtreeRows(top.id, address, fresh, written, depth),
  };
}

async function touchedBuckets(store: Store, address: Address, layer: LayerRef, width: number): Promise<number[]> {
  const query = `SELECT arraySort(groupUniqArray(intDiv(prefix, {width:UInt32}))) AS buckets
    FROM layers WHERE layer = {layer:String} AND address = toFixedString(unhex({address:String}), 20)`;
  const [row] = await store.rows<{ buckets: number[] }>(query, { width, layer: layer.id, address: address.slice(2) });
  return row?.buckets ?? [];
}
