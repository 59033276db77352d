import { inPieces } from '../chain/collections.js';
import { InputError, RefusedError, VerificationError } from '../chain/errors.js';
import { type Hex, quote } from '../chain/hex.js';
import type { Params } from '../store/parameters.js';
import { hasSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { type CheckpointRef, listEntries, NEWEST_FIRST } from './entries.js';
import { type Checkpoint, MANIFEST_VERSION, type Manifest } from './manifest.js';
import { HEX_VALUES, JSON_VALUES, type Pack, readPacks } from './packs.js';
import { leaseEndedError, withEndedLease } from './pin.js';
import { joinManifest, type StoredManifest } from './stored-manifest.js';

/** So many manifests of the most accounts that a checkpoint can have still fit in memory. */
const MANIFESTS_PER_READ = 32;

export const REBUILD = 'Restore it from an export, or build it again.';

/** `blocks` is a query for the blocks to look at, where that is not simply those that meet the condition. */
type Search = { where: string; params?: Params; limit?: number; blocks?: string };

/** The newest live checkpoints that meet a condition. `live_checkpoints` would look up the marks of every stored block. */
async function selectCheckpoints(store: Store, search: Search): Promise<Checkpoint[]> {
  const { where, params, limit = 1e9, blocks = `SELECT number FROM checkpoints WHERE ${where}` } = search;
  const query = `SELECT manifest, snapshot_id IN (SELECT snapshot_id FROM orphans) AS orphaned FROM checkpoints
    WHERE number IN (${blocks}) AND ${where}
      AND snapshot_id NOT IN (SELECT snapshot_id FROM prune_marks WHERE state = 'retired' AND number IN (${blocks}))
    ${NEWEST_FIRST} LIMIT ${limit}`;
  const rows = await store.rows<{ manifest: string; orphaned: number }>(query, params);
  const heads = rows.map(({ manifest, orphaned }) => ({
    stored: parseManifest(manifest),
    orphaned: Boolean(orphaned),
  }));
  const refs = heads.flatMap(({ stored }) => stored.packs.accounts);
  const packs = await readPacks(store, refs, JSON_VALUES);
  const checkpoints: Checkpoint[] = [];
  for (const { stored, orphaned } of heads) {
    const stack = stored.packs.accounts.flatMap(({ id }) => packs.get(id) ?? []);
    const manifest = stack.length === stored.packs.accounts.length && joinManifest(stored, stack);
    if (manifest) checkpoints.push({ ...manifest, orphaned });
    else if (await isLive(store, stored)) throw lacksRows(stored, 'accounts');
    // A prune came between the two reads, so another checkpoint may now be among the newest.
    else return selectCheckpoints(store, search);
  }
  return checkpoints;
}

function parseManifest(text: string): StoredManifest {
  const stored = JSON.parse(text) as StoredManifest;
  if (stored.version <= MANIFEST_VERSION) return stored;
  throw new RefusedError('newer_manifest', `A newer evm-state published ${stored.snapshot_id}. Upgrade evm-state.`);
}

function lacksRows({ snapshot_id }: Named, what: string): VerificationError {
  return new VerificationError(
    'damaged_layer',
    `The checkpoint ${snapshot_id} is damaged: rows of its ${what} are missing. ${REBUILD}`,
  );
}

/** Those of these checkpoints that are live, newest first. */
export function readCheckpoints(store: Store, ids: readonly string[]): Promise<Checkpoint[]> {
  return selectCheckpoints(store, { where: 'snapshot_id IN {ids:Array(String)}', params: { ids } });
}

/** Every live checkpoint, newest first, with only a few manifests in memory at a time. */
export async function* eachCheckpoint(store: Store): AsyncGenerator<Checkpoint> {
  if (!(await hasSchema(store))) return;
  const live = (await listEntries(store)).map(({ snapshot_id }) => snapshot_id);
  for (const ids of inPieces(live, MANIFESTS_PER_READ)) yield* await readCheckpoints(store, ids);
}

/** As `eachCheckpoint`, all at once. */
export async function listCheckpoints(store: Store): Promise<Checkpoint[]> {
  const checkpoints: Checkpoint[] = [];
  for await (const checkpoint of eachCheckpoint(store)) checkpoints.push(checkpoint);
  return checkpoints;
}

export async function latestCheckpoint(store: Store): Promise<Checkpoint | undefined> {
  if (!(await hasSchema(store))) return undefined;
  const search = { where: 'snapshot_id NOT IN (SELECT snapshot_id FROM orphans)', limit: 1 };
  // It is of the highest stored block, except after a reorganization.
  const [atTop] = await selectCheckpoints(store, { ...search, blocks: 'SELECT max(number) FROM checkpoints' });
  return atTop ?? (await selectCheckpoints(store, search))[0];
}

/** The ids of the checkpoints that followers published. It reads every manifest, inside the database. */
export async function followersCheckpoints(store: Store): Promise<Set<string>> {
  const query = "SELECT snapshot_id FROM checkpoints WHERE JSONExtractBool(manifest, 'by_follower')";
  return new Set((await store.rows<{ snapshot_id: string }>(query)).map((row) => row.snapshot_id));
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
    ? await selectCheckpoints(store, {
        where: 'startsWith(snapshot_id, {prefix:String})',
        params: { prefix },
        limit: 2,
      })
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

/** Why a checkpoint that a reader had found is gone. */
export async function prunedError(store: Store, id: string): Promise<RefusedError> {
  if ((await withEndedLease(store, [id])).has(id)) return leaseEndedError(id);
  return new RefusedError('pruned', `The checkpoint ${id} has been pruned. \`list\` shows those that are kept.`);
}

export type Named = Pick<Manifest, 'snapshot_id' | 'header'>;

const THIS_ONE = 'number = {number:UInt64} AND snapshot_id = {id:String}';
const keyOf = ({ snapshot_id, header }: Named): Params => ({ id: snapshot_id, number: header.number });

/** A checkpoint's proofs as `splitBundle` left them, not yet verified. */
export async function readProofs(store: Store, manifest: Manifest): Promise<{ head: unknown; stack: Pack<Hex>[] }> {
  const refs = manifest.packs.proofs;
  const [head, packs] = await Promise.all([
    store.bytes(`SELECT proofs FROM checkpoints WHERE ${THIS_ONE} LIMIT 1 FORMAT RawBLOB`, keyOf(manifest)),
    readPacks(store, refs, HEX_VALUES),
  ]);
  if (head.length > 0 && packs.size === refs.length)
    return { head: JSON.parse(head.toString()), stack: refs.map(({ id }) => packs.get(id) as Pack<Hex>) };
  throw (await isLive(store, manifest))
    ? lacksRows(manifest, 'proofs')
    : await prunedError(store, manifest.snapshot_id);
}

export async function isLive(store: Store, checkpoint: Named): Promise<boolean> {
  const query = `SELECT 1 FROM checkpoints WHERE ${THIS_ONE}
    AND (SELECT count() FROM prune_marks WHERE ${THIS_ONE} AND state = 'retired') = 0`;
  return (await store.rows(query, keyOf(checkpoint))).length > 0;
}
