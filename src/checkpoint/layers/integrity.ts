import { isLive, prunedError, REBUILD } from '../../catalog/catalog.js';
import { type LayerRef, type Manifest, packsOf } from '../../catalog/manifest.js';
import { COUNT_PACKS } from '../../catalog/packs.js';
import { VerificationError } from '../../chain/errors.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';

/** The rows of each of these layers and packs that has any. */
export async function countLayerRows(store: Store, layers: string[]): Promise<Record<string, number>> {
  const query = `${statement('checkpoint/count-layers')} UNION ALL ${COUNT_PACKS}`;
  const counts = layers.length > 0 ? await store.rows<{ layer: string; rows: number }>(query, { layers }) : [];
  return Object.fromEntries(counts.map(({ layer, rows }) => [layer, rows]));
}

/**
 * A dropped layer gives no rows and no error, so a read counts only once this has passed after it.
 * Layers never change, so one that is whole now was whole during the read. `read` narrows the check to some layers.
 */
export async function assertWhole(store: Store, manifest: Manifest, read?: readonly LayerRef[]): Promise<void> {
  const expected = {
    ...manifest.layer_rows,
    ...Object.fromEntries(packsOf(manifest).map(({ id, rows }) => [id, rows])),
  };
  const layers = read?.map((layer) => layer.id) ?? Object.keys(expected);
  const counts = await countLayerRows(store, layers);
  const damaged = layers.find((layer) => (counts[layer] ?? 0) !== expected[layer]);
  if (!damaged) return;
  if (!(await isLive(store, manifest))) throw await prunedError(store, manifest.snapshot_id);
  throw new VerificationError(
    'damaged_layer',
    `The checkpoint ${manifest.snapshot_id} is damaged: its layer ${damaged} holds ${counts[damaged] ?? 0} rows instead of ${expected[damaged]}. ${REBUILD}`,
  );
}

/** As `assertWhole`, and the checkpoint must also still be kept. */
export async function assertLive(store: Store, manifest: Manifest, read?: readonly LayerRef[]): Promise<void> {
  const [live] = await Promise.all([isLive(store, manifest), assertWhole(store, manifest, read)]);
  if (!live) throw await prunedError(store, manifest.snapshot_id);
}
