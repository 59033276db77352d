import type { CheckpointRef } from '../../catalog/entries.js';
import type { LayerRef } from '../../catalog/manifest.js';
import type { Address } from '../../chain/hex.js';
import { deleteRows, dropPartitions } from '../../store/deletion.js';
import type { Lock } from '../../store/lock.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';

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

/** Each account's share of a layer. An account without rows is left out. */
export type Shares = Map<Address, LayerRef>;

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
