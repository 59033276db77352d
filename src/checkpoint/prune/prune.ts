import { countCheckpoints, listOutlines } from '../../catalog/entries.js';
import { dropPacks, storedPacks } from '../../catalog/packs.js';
import { pinnedIds } from '../../catalog/pin.js';
import { removeCheckpoints } from '../../catalog/removal.js';
import { type Lock, withLock } from '../../store/lock.js';
import { hasSchema } from '../../store/schema.js';
import type { Store } from '../../store/store.js';
import { buildOf, dropLayers, storedLayers } from '../layers/layer.js';
import { isRoomy, makeRoom, type RoomMade } from './make-room.js';
import { batchSize, DEFAULT_KEEP_LATEST, planRetention, type RetentionPlan, unneededLayers } from './retention.js';

export async function retentionPlan(
  store: Store,
  keepLatest = DEFAULT_KEEP_LATEST,
  removable?: ReadonlySet<string>,
): Promise<RetentionPlan> {
  if (!(await hasSchema(store))) return planRetention([], new Set(), [], keepLatest);
  const [checkpoints, pinned, layers] = await Promise.all([listOutlines(store), pinnedIds(store), storedLayers(store)]);
  return planRetention(checkpoints, pinned, layers, keepLatest, removable);
}

export interface Pruned extends RoomMade {
  kept: string[];
  removed: string[];
  removed_layers: string[];
}

/**
 * Removes the checkpoints that the plan lets go, and the layers and packs that nothing needs any more.
 * If the budget is full even so, the oldest leases end early.
 * With `removable`, only checkpoints with those ids can go. The publisher lock keeps builds out; readers are kept safe by the marks.
 * With `inBatches`, nothing goes until a batch can, or the room is needed.
 */
export async function pruneCheckpoints(
  store: Store,
  keepLatest = DEFAULT_KEEP_LATEST,
  removable?: ReadonlySet<string>,
  { inBatches = false } = {},
): Promise<Pruned> {
  const kept = (await hasSchema(store)) ? inBatches && (await keptForNow(store, keepLatest, removable)) : [];
  if (kept) return { kept: idsOf(kept), removed: [], removed_layers: [] };
  return withLock(store, 'publisher', async (lock) => {
    const rounds: Pruned[] = [];
    const prune = async () => rounds.push(await pruneOnce(store, lock, keepLatest, removable));
    await prune();
    const room = await makeRoom(store, {
      plan: (checkpoints, pinned) => planRetention(checkpoints, pinned, [], keepLatest, removable),
      prune,
    });
    return {
      kept: rounds.at(-1)?.kept ?? [],
      removed: rounds.toReversed().flatMap(({ removed }) => removed),
      removed_layers: rounds.flatMap(({ removed_layers }) => removed_layers).sort(),
      ...room,
    };
  });
}

async function pruneOnce(
  store: Store,
  lock: Lock,
  keepLatest: number,
  removable?: ReadonlySet<string>,
): Promise<Pruned> {
  const [checkpoints, pinned, layers, packs] = await Promise.all([
    listOutlines(store),
    pinnedIds(store),
    storedLayers(store),
    storedPacks(store),
  ]);
  const plan = planRetention(checkpoints, pinned, [...layers, ...packs], keepLatest, removable);
  const keep = new Set(idsOf(plan.keep));
  // Retiring a failed build voids its manifest, should that still arrive from a process that was frozen or killed.
  const builds = [
    ...plan.remove_layers.map(buildOf),
    ...plan.remove.map(({ snapshot_id, block }) => ({ snapshot_id, number: block })),
  ].filter(({ snapshot_id }) => !keep.has(snapshot_id));
  const distinct = new Map(builds.map((build) => [build.snapshot_id, build]));
  const removed = await removeCheckpoints(store, [...distinct.values()], lock);
  // Listed anew, for what was pinned just in time, and for a late manifest that arrived before its base went.
  const kept = await listOutlines(store);
  const unneeded = new Set(unneededLayers(plan.remove_layers, kept));
  const removed_layers = layers.filter((layer) => unneeded.has(layer)).sort();
  const unneededPacks = packs.filter((pack) => unneeded.has(pack));
  await Promise.all([dropLayers(store, removed_layers, lock), dropPacks(store, unneededPacks, lock)]);
  return { kept: idsOf(kept), removed, removed_layers };
}

const idsOf = (checkpoints: readonly { snapshot_id: string }[]): string[] =>
  checkpoints.map(({ snapshot_id }) => snapshot_id);

/** The checkpoints, if a prune of them can wait: too few of them could go, and the budget has room. */
async function keptForNow(store: Store, keepLatest: number, removable?: ReadonlySet<string>) {
  if (batchSize(await countCheckpoints(store)) <= 1) return undefined;
  const [checkpoints, pinned] = await Promise.all([listOutlines(store), pinnedIds(store)]);
  const { remove } = planRetention(checkpoints, pinned, [], keepLatest, removable);
  return remove.length < batchSize(checkpoints.length) && (await isRoomy(store)) ? checkpoints : undefined;
}
