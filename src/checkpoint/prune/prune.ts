import { BY_KEY, entryQuery, listOutlines } from '../../catalog/entries.js';
import { listPins } from '../../catalog/pin.js';
import { type Lock, withLock } from '../../store/lock.js';
import { dropCheckpointRows } from '../../store/partitions.js';
import { hasSchema } from '../../store/schema.js';
import { inPieces, statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { type BuildRef, buildOf, dropLayers, storedLayers } from '../layers/layer.js';
import { DEFAULT_KEEP_LATEST, planRetention, type RetentionPlan, unneededLayers } from './retention.js';

const pinnedIds = async (store: Store): Promise<Set<string>> =>
  new Set((await listPins(store)).map((pin) => pin.snapshot_id));

export async function retentionPlan(
  store: Store,
  keepLatest = DEFAULT_KEEP_LATEST,
  removable?: ReadonlySet<string>,
): Promise<RetentionPlan> {
  if (!(await hasSchema(store))) return planRetention([], new Set(), [], keepLatest);
  const [checkpoints, pinned, layers] = await Promise.all([listOutlines(store), pinnedIds(store), storedLayers(store)]);
  return planRetention(checkpoints, pinned, layers, keepLatest, removable);
}

export interface Pruned {
  kept: string[];
  removed: string[];
  removed_layers: string[];
}

/**
 * Removes the checkpoints that the plan lets go, and the layers that nothing needs any more.
 * With `removable`, only checkpoints with those ids can go. The publisher lock keeps builds out; readers are kept safe by the marks.
 */
export async function pruneCheckpoints(
  store: Store,
  keepLatest = DEFAULT_KEEP_LATEST,
  removable?: ReadonlySet<string>,
): Promise<Pruned> {
  if (!(await hasSchema(store))) return { kept: [], removed: [], removed_layers: [] };
  return withLock(store, 'publisher', async (lock) => {
    const plan = await retentionPlan(store, keepLatest, removable);
    const keep = new Set(plan.keep.map((entry) => entry.snapshot_id));
    // Retiring a failed build voids its manifest, should that still arrive from a process that was frozen or killed.
    const builds = [
      ...plan.remove_layers.map(buildOf),
      ...plan.remove.map(({ snapshot_id, block }) => ({ snapshot_id, number: block })),
    ].filter(({ snapshot_id }) => !keep.has(snapshot_id));
    await retire(store, lock, [...new Map(builds.map((build) => [build.snapshot_id, build])).values()]);

    const retired = await store.rows<{ snapshot_id: string }>(entryQuery('snapshot_id', 'retired'), {}, BY_KEY);
    const removed = retired.map((row) => row.snapshot_id);
    await dropCheckpointRows(store, removed, lock);
    // Listed anew, for what was pinned just in time, and for a late manifest that arrived before its base went.
    const kept = await listOutlines(store);
    const layers = unneededLayers(plan.remove_layers, kept);
    await dropLayers(store, layers, lock);
    return { kept: kept.map((checkpoint) => checkpoint.snapshot_id), removed, removed_layers: layers };
  });
}

/** The pruner's half of the handshake with readers: mark, look for pins, then take the mark back or make it final. */
async function retire(store: Store, lock: Lock, builds: readonly BuildRef[]): Promise<void> {
  await setMarks(store, lock, builds, 'marked');
  const pinned = await pinnedIds(store);
  const unpinned = builds.filter(({ snapshot_id }) => !pinned.has(snapshot_id));
  await setMarks(store, lock, unpinned, 'retired');
  // What is still marked was pinned just in time, or left by an interrupted prune that wanted more than this one.
  await setMarks(store, lock, await store.rows<BuildRef>(statement('catalog/standing-marks')), 'cleared');
}

async function setMarks(
  store: Store,
  lock: Lock,
  builds: readonly BuildRef[],
  state: 'marked' | 'retired' | 'cleared',
): Promise<void> {
  for (const piece of inPieces(builds, 2000)) {
    await lock.assertHeld();
    const [ids, numbers] = [piece.map((build) => build.snapshot_id), piece.map((build) => build.number)];
    await store.run(statement('catalog/write-marks'), { ids, numbers, state });
  }
}
