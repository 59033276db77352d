import type { Address } from '../chain/hex.js';
import type { Lock } from '../store/lock.js';
import { dropPartitions } from '../store/partitions.js';
import { inPieces, statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import type { LayerRef } from './manifest.js';

const digits = (address: Address): string => address.slice(2);

export interface Fold {
  /** The database of the blocks. */
  source: string;
  accounts: readonly Address[];
  first: number;
  last: number;
  /** Whether earlier layers lie beneath, so that a cleared slot must be kept as a zero. */
  inherits: boolean;
}

/** Writes the net storage changes of an interval of blocks into a layer. */
export async function foldBlocks(store: Store, layer: string, { accounts, ...fold }: Fold): Promise<void> {
  if (fold.first > fold.last) return;
  for (const piece of inPieces(accounts, 2000)) {
    await store.run(statement('fold'), { ...fold, layer, accounts: piece.map(digits) }, { long: true });
  }
}

export interface Merge {
  address: Address;
  /** Oldest first. */
  layers: readonly LayerRef[];
  inherits: boolean;
}

/** Writes one layer that stands for each account's given layers, which lie in the database `source`. */
export async function mergeLayers(
  store: Store,
  layer: string,
  source: string,
  merges: readonly Merge[],
): Promise<void> {
  for (const piece of inPieces(merges, 100)) {
    const parts = piece.flatMap(({ address, layers }) => layers.map(({ id }) => [digits(address), id]));
    if (parts.length === 0) continue;
    const params = {
      layer,
      source,
      part_addresses: parts.map(([address]) => address),
      part_layers: parts.map(([, id]) => id),
      inheriting: piece.filter((merge) => merge.inherits).map((merge) => digits(merge.address)),
    };
    await store.run(statement('merge-layers'), params, { long: true });
  }
}

/** Each account's share of a layer. An account without rows is left out. */
export async function layerShares(store: Store, id: string): Promise<Map<Address, LayerRef>> {
  const query = `SELECT concat('0x', lower(hex(address))) AS account, count() AS rows
    FROM layers WHERE layer = {id:String} GROUP BY address`;
  const shares = await store.rows<{ account: Address; rows: number }>(query, { id }, { long: true });
  return new Map(shares.map(({ account, rows }) => [account, { id, rows }]));
}

/** Every layer that has rows or subtree records. */
export async function storedLayers(store: Store): Promise<string[]> {
  const query = 'SELECT layer FROM layers GROUP BY layer UNION DISTINCT SELECT layer FROM subtrees GROUP BY layer';
  return (await store.rows<{ layer: string }>(query)).map((row) => row.layer);
}

export async function dropLayers(store: Store, layers: readonly string[], lock?: Lock): Promise<void> {
  await Promise.all([dropPartitions(store, 'layers', layers, lock), dropPartitions(store, 'subtrees', layers, lock)]);
}
