import { isLive, prunedError } from '../../catalog/catalog.js';
import type { LayerRef, Manifest } from '../../catalog/manifest.js';
import { VerificationError } from '../../chain/errors.js';
import type { Store } from '../../store/store.js';

export async function countLayerRows(store: Store, layers: string[]): Promise<Record<string, number>> {
  const query = 'SELECT layer, count() AS rows FROM layers WHERE layer IN {layers:Array(String)} GROUP BY layer';
  const counts = layers.length > 0 ? await store.rows<{ layer: string; rows: number }>(query, { layers }) : [];
  return Object.fromEntries(counts.map(({ layer, rows }) => [layer, rows]));
}

/**
 * A dropped partition gives no rows and no error, so a read counts only once this has passed after it.
 * Layers never change, so one that is whole now was whole during the read. `read` narrows the check to some layers.
 */
export async function assertWhole(store: Store, manifest: Manifest, read?: readonly LayerRef[]): Promise<void> {
  const id = manifest.snapshot_id;
  const layers = read?.map((layer) => layer.id) ?? Object.keys(manifest.layer_rows);
  const counts = await countLayerRows(store, layers);
  const damaged = layers.find((layer) => counts[layer] !== manifest.layer_rows[layer]);
  if (!damaged) return;
  if (!(await isLive(store, id))) throw prunedError(id);
  throw new VerificationError(
    'damaged_layer',
    `The checkpoint ${id} is damaged: its layer ${damaged} holds ${counts[damaged] ?? 0} rows instead of ${manifest.layer_rows[damaged]}. Restore it from an export, or build it again.`,
  );
}

/** As `assertWhole`, and the checkpoint must also still be kept. */
export async function assertLive(store: Store, manifest: Manifest, read?: readonly LayerRef[]): Promise<void> {
  const [live] = await Promise.all([isLive(store, manifest.snapshot_id), assertWhole(store, manifest, read)]);
  if (!live) throw prunedError(manifest.snapshot_id);
}
