import type { CheckpointRef } from '../../catalog/entries.js';
import type { LayerRef } from '../../catalog/manifest.js';
import { inPieces } from '../../chain/collections.js';
import type { Address } from '../../chain/hex.js';
import { deleteRows, dropPartitions } from '../../store/deletion.js';
import type { Lock } from '../../store/lock.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { totalRows } from './merge-plan.js';
import { digits, prefixRanges } from './read-leaves.js';

/**
 * The name says whose the layer or pack is, since a failed build leaves no other trace. It sorts by block, so the primary
 * index passes over the parts of older checkpoints without reading any of them.
 */
export const layerName = ({ snapshot_id, number }: CheckpointRef, place: number | string): string =>
  `${String(number).padStart(12, '0')}-${snapshot_id}-${place}`;

/** Version 1 put the id first. */
export function buildOf(layer: string): CheckpointRef {
  const parts = layer.split('-', 2);
  const [number, snapshot_id = ''] = /^\d{12,16}-/.test(layer) ? parts : parts.reverse();
  return { snapshot_id, number: Number(number) || 0 };
}

/** A write of more rows than this gets a partition. All others share one, since each partition slows every statement. */
export const LARGE_WRITE_ROWS = 50_000;

/** The column `own` for a write of so many rows. */
export const ownPartition = (layer: string, rows: number): string => (rows > LARGE_WRITE_ROWS ? layer : '');

/** Slots that one statement groups in memory. Spilling them to disk instead takes about twice as long. */
export const PASS_SLOTS = 2_600_000;
/** Each pass of a fold scans the interval again, and leaves a part that every read must consult. Beyond this, it spills. */
const MOST_FOLD_PASSES = 8;
/** Fewer blocks than this are not worth counting the slots of. */
const SHORT_INTERVAL = 5000;
/** A pass is written as one part. */
export const ONE_PART = {
  long: true,
  settings: {
    max_insert_threads: '1',
    min_insert_block_size_rows: String(2 * PASS_SLOTS),
    min_insert_block_size_bytes: String(512 << 20),
  },
};

export interface Fold {
  /** The database of the blocks. */
  source: string;
  /** The run's accounts that are left out. */
  others: readonly Address[];
  first: number;
  last: number;
  /** Whether earlier layers lie beneath, so that a cleared slot must be kept as a zero. */
  inherits: boolean;
  /** Default: as many as keep each one in memory. */
  passes?: number;
}

/** Writes the net storage changes of an interval of blocks into a layer. */
export async function foldBlocks(store: Store, layer: string, { others, passes: given, ...fold }: Fold): Promise<void> {
  if (fold.first > fold.last) return;
  const passes = given ?? (await foldPasses(store, fold));
  const params = { ...fold, layer, others: others.map(digits), large: LARGE_WRITE_ROWS, passes };
  for (let pass = 0; pass < passes; pass++)
    await store.run(statement('checkpoint/fold'), { ...params, pass }, ONE_PART);
}

async function foldPasses(store: Store, interval: Omit<Fold, 'others'>): Promise<number> {
  if (interval.last - interval.first < SHORT_INTERVAL) return 1;
  const query = `SELECT uniq(change.address, change.slot) AS slots FROM {source:Identifier}.state_blocks
    ARRAY JOIN storage AS change WHERE number BETWEEN {first:UInt64} AND {last:UInt64}`;
  const [{ slots } = { slots: 0 }] = await store.rows<{ slots: number }>(query, interval, { long: true });
  return Math.min(Math.ceil(slots / PASS_SLOTS), MOST_FOLD_PASSES);
}

interface Merge {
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
): Promise<Shares> {
  const stacked = merges.filter(({ layers }) => layers.length > 0);
  for (const piece of inPieces(stacked, 2500)) {
    const rows = totalRows(piece.flatMap(({ layers }) => layers));
    const parts = piece.flatMap(({ address, layers }) => layers.map(({ id }) => [digits(address), id]));
    const params = {
      layer,
      own: ownPartition(layer, rows),
      source,
      part_addresses: parts.map(([address]) => address),
      part_layers: parts.map(([, id]) => id),
      inheriting: piece.filter((merge) => merge.inherits).map((merge) => digits(merge.address)),
    };
    for (const range of prefixRanges(rows, PASS_SLOTS)) {
      await store.run(statement('checkpoint/merge-layers'), { ...params, ...range }, ONE_PART);
    }
  }
  return layerShares(store, layer);
}

/** Each account's share of a layer. An account without rows is left out. */
export type Shares = Map<Address, LayerRef>;

export async function layerShares(store: Store, id: string): Promise<Shares> {
  const query = `SELECT concat('0x', lower(hex(address))) AS account, count() AS rows
    FROM layers WHERE layer = {id:String} GROUP BY address`;
  const shares = await store.rows<{ account: Address; rows: number }>(query, { id }, { long: true });
  return new Map(shares.map(({ account, rows }) => [account, { id, rows }]));
}

export function storedLayers(store: Store, prefix = ''): Promise<string[]> {
  return store.names(statement('checkpoint/stored-layers'), { prefix });
}

/** Drops what these layers have in partitions of their own, which is quick and frees nearly all their room. */
export async function dropLargeLayers(store: Store, layers: readonly string[], lock?: Lock): Promise<void> {
  if (layers.length === 0) return;
  const query = 'SELECT own FROM layers WHERE own IN {layers:Array(String)} GROUP BY own';
  const partitions = (await store.rows<{ own: string }>(query, { layers })).map(({ own }) => own);
  await dropPartitions(store, 'layers', partitions, lock);
}

export async function dropLayers(store: Store, layers: readonly string[], lock?: Lock): Promise<void> {
  await dropLargeLayers(store, layers, lock);
  await Promise.all([
    deleteRows(store, 'layers', 'layer', layers, lock),
    deleteRows(store, 'subtrees', 'layer', layers, lock),
  ]);
}
