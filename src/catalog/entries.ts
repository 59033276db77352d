import type { Address, Hash } from '../chain/hex.js';
import type { Connection } from '../store/connection.js';
import { hasSchema } from '../store/schema.js';
import { inPieces, statement } from '../store/statement.js';
import type { Store } from '../store/store.js';

/** A checkpoint by its id and block, or a build by those of the checkpoint that it publishes if it succeeds. */
export interface CheckpointRef {
  snapshot_id: string;
  number: number;
}

/** What the database knows of a checkpoint without reading its row. */
export interface Entry extends CheckpointRef {
  chain_id: number;
  hash: Hash;
  /** The order of publication among the checkpoints of one block. */
  sequence: number;
  orphaned: boolean;
}

interface Contents {
  accounts: readonly Address[];
  layers: readonly string[];
}

/** A checkpoint as far as retention needs it. */
export type Outline = Entry & Contents;

/** Newest first: the highest block, then the latest publication. */
export const NEWEST_FIRST = 'ORDER BY number DESC, sequence DESC';

/** Both optimizations take time for each part of the table, and neither can save any where a part is one row. */
export const BY_KEY = { settings: { query_plan_filter_push_down: 0, optimize_move_to_prewhere: 0 } } as const;

/** A query, to be run `BY_KEY`, over the fields of `Entry` and `retired`. */
export const entryQuery = (columns: string, where: string): string =>
  `SELECT ${columns} FROM (${statement('catalog/catalog-entries')}) WHERE ${where}`;

/** The live checkpoints, newest first. The schema must exist. */
export function listEntries(store: Store): Promise<Entry[]> {
  return store.rows<Entry>(`${entryQuery('* EXCEPT retired', 'NOT retired')} ${NEWEST_FIRST}`, {}, BY_KEY);
}

export async function countCheckpoints(store: Store): Promise<number> {
  if (!(await hasSchema(store))) return 0;
  const [row] = await store.rows<{ live: number }>(entryQuery('count() AS live', 'NOT retired'), {}, BY_KEY);
  return row?.live ?? 0;
}

/** With the most accounts that a checkpoint can have, a reply is about 110 MB. */
const CONTENTS_PER_READ = 250;

/** By database and id, as of the last listing. A row never changes, so a follower reads each one once. */
const remembered = new WeakMap<Connection, Map<string, Map<string, Contents>>>();

/** The live checkpoints, newest first. No manifest is read. */
export async function listOutlines(store: Store): Promise<Outline[]> {
  const entries = (await hasSchema(store)) ? await listEntries(store) : [];
  const databases = remembered.get(store.connection) ?? new Map<string, Map<string, Contents>>();
  const known = databases.get(store.database);
  const unread = entries.map(({ snapshot_id }) => snapshot_id).filter((id) => !known?.has(id));
  const added = await readContents(store, unread);
  const outlines = entries.flatMap((entry) => {
    const contents = known?.get(entry.snapshot_id) ?? added.get(entry.snapshot_id);
    // It has none if its row was dropped after the listing.
    return contents ? Object.assign(entry, { accounts: contents.accounts, layers: contents.layers }) : [];
  });
  databases.set(store.database, new Map(outlines.map((outline) => [outline.snapshot_id, outline])));
  remembered.set(store.connection, databases);
  return outlines;
}

async function readContents(store: Store, wanted: readonly string[]): Promise<Map<string, Contents>> {
  const query = 'SELECT snapshot_id, accounts, layers FROM checkpoints WHERE snapshot_id IN {ids:Array(String)}';
  const found = new Map<string, Contents>();
  // Checkpoints mostly repeat each other's names, so they share one copy of each.
  const [shareAccounts, shareLayer] = [sharing<readonly Address[]>(), sharing<string>()];
  for (const ids of inPieces(wanted, CONTENTS_PER_READ)) {
    for (const row of await store.rows<Contents & { snapshot_id: string }>(query, { ids }, BY_KEY)) {
      found.set(row.snapshot_id, { accounts: shareAccounts(row.accounts), layers: row.layers.map(shareLayer) });
    }
  }
  return found;
}

/** A function that returns, for each value, the first that it was given with the same text. */
function sharing<T>(): (value: T) => T {
  const first = new Map<string, T>();
  return (value) => {
    const text = String(value);
    if (!first.has(text)) first.set(text, value);
    return first.get(text) as T;
  };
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
