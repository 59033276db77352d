import { inPieces } from '../chain/collections.js';
import type { Address, Hash } from '../chain/hex.js';
import type { Connection } from '../store/connection.js';
import { hasSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { readPacked } from './packs.js';

/** A checkpoint by its id and block, or a build by those of the checkpoint that it publishes if it succeeds. */
export interface CheckpointRef {
  snapshot_id: string;
  number: number;
}

/** What the database knows of a checkpoint without reading its manifest. */
export interface Entry extends CheckpointRef {
  chain_id: number;
  hash: Hash;
  /** The order of publication among the checkpoints of one block. */
  sequence: number;
  orphaned: boolean;
}

interface Contents {
  /** The key of `accounts`. Checkpoints with the same key share one array. */
  list: string;
  /** The complete ones. */
  accounts: readonly Address[];
  /** Its layers and packs. */
  layers: readonly string[];
}

/** A checkpoint as far as retention needs it. */
export type Outline = Entry & Contents;

/** Newest first: the highest block, then the latest publication. */
export const NEWEST_FIRST = 'ORDER BY number DESC, sequence DESC';

/** The live checkpoints, newest first. The schema must exist. */
export function listEntries(store: Store): Promise<Entry[]> {
  const columns = 'snapshot_id, chain_id, number, hash, sequence, toBool(live.orphaned) AS orphaned';
  return store.rows<Entry>(`SELECT ${columns} FROM live_checkpoints AS live ${NEWEST_FIRST}`);
}

/** So many of the newest live checkpoints from a block on, without the orphaned ones. */
export function newestSince(store: Store, first: number, count: number): Promise<CheckpointRef[]> {
  const query = `SELECT snapshot_id, number FROM live_checkpoints
    WHERE number >= {first:Int64} AND NOT orphaned ${NEWEST_FIRST} LIMIT {count:UInt64}`;
  return store.rows<CheckpointRef>(query, { first, count });
}

export async function countCheckpoints(store: Store): Promise<number> {
  if (!(await hasSchema(store))) return 0;
  const [row] = await store.rows<{ live: number }>('SELECT count() AS live FROM live_checkpoints');
  return row?.live ?? 0;
}

const CONTENTS_PER_READ = 2000;

/** By database and id, as of the last listing. A row never changes, so a follower reads each one once. */
const remembered = new WeakMap<Connection, Map<string, Map<string, Contents>>>();

/** The live checkpoints, newest first. No manifest is read. */
export async function listOutlines(store: Store): Promise<Outline[]> {
  const entries = (await hasSchema(store)) ? await listEntries(store) : [];
  const databases = remembered.get(store.connection) ?? new Map<string, Map<string, Contents>>();
  const known = databases.get(store.database);
  const unread = entries.map(({ snapshot_id }) => snapshot_id).filter((id) => !known?.has(id));
  const added = await readContents(store, unread, known);
  const outlines = entries.flatMap((entry) => {
    const contents = known?.get(entry.snapshot_id) ?? added.get(entry.snapshot_id);
    // It has none if its row was dropped after the listing.
    return contents
      ? Object.assign(entry, { list: contents.list, accounts: contents.accounts, layers: contents.layers })
      : [];
  });
  databases.set(store.database, new Map(outlines.map((outline) => [outline.snapshot_id, outline])));
  remembered.set(store.connection, databases);
  return outlines;
}

async function readContents(
  store: Store,
  wanted: readonly string[],
  known: ReadonlyMap<string, Contents> = new Map(),
): Promise<Map<string, Contents>> {
  const query =
    'SELECT snapshot_id, accounts AS list, layers FROM checkpoints WHERE snapshot_id IN {ids:Array(String)}';
  const found = new Map<string, Contents>();
  const lists = new Map([...known.values()].map(({ list, accounts }) => [list, accounts]));
  for (const ids of inPieces(wanted, CONTENTS_PER_READ)) {
    for (const row of await store.rows<Omit<Contents, 'accounts'> & { snapshot_id: string }>(query, { ids })) {
      const { snapshot_id, list, layers } = row;
      // A checkpoint that has lost its list holds no account for anyone, and must not stop its own prune.
      const stored = lists.get(list)?.length ? lists.get(list) : await readPacked(store, layers, list);
      const accounts = (stored ?? []) as Address[];
      lists.set(list, accounts);
      found.set(snapshot_id, { list, accounts, layers });
    }
  }
  return found;
}

/** The checkpoints that a run's blocks could continue, newest first. One from before the run's start is not among them. */
export async function continuableBy(
  store: Store,
  run: { accounts: readonly Address[]; start_block: number; checkpoint_database: string },
): Promise<Outline[]> {
  const own = new Set(run.accounts);
  return (await listOutlines(store.sibling(run.checkpoint_database))).filter(
    ({ accounts, number, orphaned }) =>
      !orphaned && number >= run.start_block - 1 && accounts.some((address) => own.has(address)),
  );
}
