import { InputError, RefusedError } from '../chain/errors.js';
import { quote } from '../chain/hex.js';
import type { BundleJson } from '../proofs/bundle.js';
import { hasSchema } from '../store/schema.js';
import { inPieces } from '../store/statement.js';
import type { Params, Store } from '../store/store.js';
import { BY_KEY, type CheckpointRef, entryQuery, listEntries, NEWEST_FIRST } from './entries.js';
import { type Checkpoint, MANIFEST_VERSION, type Manifest } from './manifest.js';

/** With the most accounts that a checkpoint can have, a reply still fits in one string. */
const MANIFESTS_PER_READ = 32;

/** The newest live checkpoints that meet a condition on the fields of `Entry`. */
async function selectCheckpoints(store: Store, where: string, params?: Params, limit = 1e9): Promise<Checkpoint[]> {
  const chosen = `${entryQuery('snapshot_id', `NOT retired AND (${where})`)} ${NEWEST_FIRST} LIMIT ${limit}`;
  return readManifests(store, `(${chosen})`, params);
}

/** Those of these checkpoints that are live, newest first. */
export function readCheckpoints(store: Store, ids: readonly string[]): Promise<Checkpoint[]> {
  return selectCheckpoints(store, 'snapshot_id IN {ids:Array(String)}', { ids });
}

/** `ids` is SQL for a set of them. */
async function readManifests(store: Store, ids: string, params?: Params): Promise<Checkpoint[]> {
  const query = `SELECT manifest, snapshot_id IN (SELECT snapshot_id FROM orphans) AS orphaned
    FROM checkpoints WHERE snapshot_id IN ${ids} ${NEWEST_FIRST}`;
  const rows = await store.rows<{ manifest: string; orphaned: number }>(query, params, BY_KEY);
  return rows.map((row) => {
    const manifest = JSON.parse(row.manifest) as Manifest;
    if (manifest.version > MANIFEST_VERSION) {
      throw new RefusedError(
        'newer_manifest',
        `A newer evm-state published ${manifest.snapshot_id}. Upgrade evm-state.`,
      );
    }
    return { ...manifest, orphaned: Boolean(row.orphaned) };
  });
}

/** Every live checkpoint, newest first, with only a few manifests in memory at a time. */
export async function* eachCheckpoint(store: Store): AsyncGenerator<Checkpoint> {
  if (!(await hasSchema(store))) return;
  const live = (await listEntries(store)).map(({ snapshot_id }) => snapshot_id);
  for (const ids of inPieces(live, MANIFESTS_PER_READ)) {
    yield* await readManifests(store, '{ids:Array(String)}', { ids });
  }
}

/** As `eachCheckpoint`, all at once. */
export async function listCheckpoints(store: Store): Promise<Checkpoint[]> {
  const checkpoints: Checkpoint[] = [];
  for await (const checkpoint of eachCheckpoint(store)) checkpoints.push(checkpoint);
  return checkpoints;
}

export async function latestCheckpoint(store: Store): Promise<Checkpoint | undefined> {
  return (await hasSchema(store)) ? (await selectCheckpoints(store, 'NOT orphaned', {}, 1))[0] : undefined;
}

/** The ids of the checkpoints that followers published. It reads every manifest, inside the database. */
export async function followersCheckpoints(store: Store): Promise<Set<string>> {
  const query = "SELECT snapshot_id FROM checkpoints WHERE JSONExtractBool(manifest, 'by_follower')";
  return new Set((await store.rows<{ snapshot_id: string }>(query, {}, BY_KEY)).map((row) => row.snapshot_id));
}

/** The highest live checkpoint that took blocks from a run. An orphaned one no longer counts. */
export async function highestOfRun(store: Store, runId: string): Promise<CheckpointRef | undefined> {
  const query = `SELECT snapshot_id, number FROM live_checkpoints
    WHERE has(run_ids, {runId:String}) AND NOT orphaned ORDER BY number DESC LIMIT 1`;
  return (await hasSchema(store)) ? (await store.rows<CheckpointRef>(query, { runId }))[0] : undefined;
}

/** Resolves a snapshot id, a unique prefix of one, or `latest`. */
export async function findCheckpoint(store: Store, id: string): Promise<Checkpoint> {
  const prefix = id.trim().toLowerCase();
  if (prefix === 'latest') {
    const latest = await latestCheckpoint(store);
    if (latest) return latest;
    throw new InputError(
      'no_checkpoint',
      `The database ${store.database} has no checkpoint. Publish one, or check --database.`,
    );
  }
  const searchable = /^[0-9a-f]{1,32}$/.test(prefix) && (await hasSchema(store));
  const [found, another] = searchable
    ? await selectCheckpoints(store, 'startsWith(snapshot_id, {prefix:String})', { prefix }, 2)
    : [];
  if (!found) {
    throw new InputError(
      'no_checkpoint',
      `The database ${store.database} has no checkpoint ${quote(id)}. \`list\` shows them.`,
    );
  }
  if (another) {
    throw new InputError(
      'ambiguous_id',
      `${quote(id)} begins both ${found.snapshot_id} and ${another.snapshot_id}. Give more of the id.`,
    );
  }
  return found;
}

export function prunedError(id: string): RefusedError {
  return new RefusedError('pruned', `The checkpoint ${id} has been pruned. \`list\` shows those that are kept.`);
}

/** The stored proof bundle, as JSON that has not been verified again. */
export async function readProofs(store: Store, id: string): Promise<BundleJson> {
  const query = 'SELECT proofs FROM live_checkpoints WHERE snapshot_id = {id:String} LIMIT 1 FORMAT RawBLOB';
  const proofs = await store.bytes(query, { id }, { settings: { optimize_move_to_prewhere: 0 } });
  if (proofs.length === 0) throw prunedError(id);
  return JSON.parse(proofs.toString()) as BundleJson;
}

export async function isLive(store: Store, id: string): Promise<boolean> {
  return (await store.rows(entryQuery('1', 'NOT retired AND snapshot_id = {id:String}'), { id }, BY_KEY)).length > 0;
}
