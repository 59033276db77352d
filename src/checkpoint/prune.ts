import { type Lock, withLock } from '../store/lock.js';
import { dropPartitions } from '../store/partitions.js';
import { hasSchema } from '../store/schema.js';
import { inPieces } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { listCheckpoints } from './catalog.js';
import { dropLayers, storedLayers } from './layer.js';
import { listPins } from './pin.js';
import { DEFAULT_KEEP_LATEST, planRetention, type RetentionPlan, unneededLayers } from './retention.js';

const pinnedIds = async (store: Store): Promise<Set<string>> =>
  new Set((await listPins(store)).map((pin) => pin.snapshot_id));

export async function retentionPlan(store: Store, keepLatest = DEFAULT_KEEP_LATEST): Promise<RetentionPlan> {
  if (!(await hasSchema(store))) return planRetention([], new Set(), [], keepLatest);
  const [checkpoints, pinned, layers] = await Promise.all([
    listCheckpoints(store),
    pinnedIds(store),
    storedLayers(store),
  ]);
  return planRetention(checkpoints, pinned, layers, keepLatest);
}

export interface Pruned {
  kept: string[];
  removed: string[];
  removed_layers: string[];
}

/**
 * Removes the checkpoints that the plan lets go, and the layers that nothing needs any more.
 * The publisher lock keeps builds out; readers are kept safe by the marks.
 */
export async function pruneCheckpoints(store: Store, keepLatest = DEFAULT_KEEP_LATEST): Promise<Pruned> {
  if (!(await hasSchema(store))) return { kept: [], removed: [], removed_layers: [] };
  return withLock(store, 'publisher', async (lock) => {
    const plan = await retentionPlan(store, keepLatest);
    const keep = new Set(plan.keep.map((entry) => entry.snapshot_id));
    // A layer's name begins with the id of its build. Retiring a failed build's id voids its manifest, should that
    // still arrive from a process that was frozen or killed.
    const builds = plan.remove_layers.map((layer) => layer.split('-')[0] as string);
    const unwanted = [...new Set([...plan.remove.map((entry) => entry.snapshot_id), ...builds])].filter(
      (id) => !keep.has(id),
    );
    await retire(store, lock, unwanted);

    const query =
      'SELECT snapshot_id FROM checkpoints WHERE snapshot_id NOT IN (SELECT snapshot_id FROM live_checkpoints)';
    const removed = (await store.rows<{ snapshot_id: string }>(query)).map((row) => row.snapshot_id);
    await dropPartitions(store, 'checkpoints', removed, lock);
    const kept = await listCheckpoints(store);
    const layers = unneededLayers(plan.remove_layers, kept);
    await dropLayers(store, layers, lock);
    return { kept: kept.map((checkpoint) => checkpoint.snapshot_id), removed, removed_layers: layers };
  });
}

/** The pruner's half of the handshake with readers: mark, look for pins, then take the mark back or make it final. */
async function retire(store: Store, lock: Lock, ids: readonly string[]): Promise<void> {
  await setMarks(store, lock, ids, 'marked');
  const pinned = await pinnedIds(store);
  await setMarks(
    store,
    lock,
    ids.filter((id) => !pinned.has(id)),
    'retired',
  );
  // What is still marked was pinned just in time, or left by an interrupted prune that wanted more than this one.
  const marked = await store.rows<{ snapshot_id: string }>(
    "SELECT snapshot_id FROM prune_marks FINAL WHERE state = 'marked'",
  );
  await setMarks(
    store,
    lock,
    marked.map((row) => row.snapshot_id),
    'cleared',
  );
}

async function setMarks(
  store: Store,
  lock: Lock,
  ids: readonly string[],
  state: 'marked' | 'retired' | 'cleared',
): Promise<void> {
  // `retired` takes the highest version there is, so that nothing replaces it.
  // It needs the mark to stand: while this process was frozen, a successor may have cleared it and a reader pinned.
  const query = `INSERT INTO prune_marks (snapshot_id, state, version)
    SELECT arrayJoin({ids:Array(String)}) AS id, {state:String},
      if({state:String} = 'retired', bitNot(toUInt64(0)), (SELECT max(version) + 1 FROM prune_marks WHERE state != 'retired'))
    WHERE {state:String} != 'retired' OR id IN (SELECT snapshot_id FROM prune_marks FINAL WHERE state = 'marked')`;
  for (const piece of inPieces(ids, 2000)) {
    await lock.assertHeld();
    await store.run(query, { ids: piece, state });
  }
}
