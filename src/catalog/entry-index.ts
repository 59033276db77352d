import { InputError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import { isMissing } from '../store/database-error.js';
import { hasSchema } from '../store/schema.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { type Entry, listEntries } from './entries.js';

/** Ids are random, so a sum of these tells one set of entries from another. */
const weightOf = ({ snapshot_id, orphaned }: Entry): number =>
  Number.parseInt(snapshot_id.slice(0, 8), 16) * (orphaned ? 2 : 1);
const totalOf = (entries: readonly Entry[]): number => entries.reduce((sum, entry) => sum + weightOf(entry), 0);

/** The live checkpoints without their manifests, small enough to hold thousands in memory. */
export class EntryIndex {
  readonly #byKey = new Map<number | string, Entry[]>();
  /** Newest first. */
  all: readonly Entry[] = [];
  #total = 0;

  constructor(all: readonly Entry[] = []) {
    this.#prepend(all);
  }

  /**
   * Adds the new ones among `newest`, the entries from the highest known block on, and says so. It adds none if `total`
   * shows that something else has changed too.
   */
  extend(newest: readonly Entry[], total: number): boolean {
    const added = newest.filter(({ snapshot_id }) => !this.get(snapshot_id));
    if (this.#total + totalOf(added) !== total) return false;
    this.#prepend(added);
    return true;
  }

  #prepend(entries: readonly Entry[]): void {
    this.all = entries.concat(this.all);
    this.#total += totalOf(entries);
    for (const entry of entries.toReversed()) {
      for (const key of [entry.number, entry.hash, entry.snapshot_id]) {
        const list = this.#byKey.get(key);
        if (list) list.unshift(entry);
        else this.#byKey.set(key, [entry]);
      }
    }
  }

  get(snapshotId: string): Entry | undefined {
    return this.#byKey.get(snapshotId)?.[0];
  }

  /** The checkpoints of one block on the served chain. Where a number has rival blocks, only `served` can settle it. */
  ofBlock(block: number | Hash, canonical: boolean, served: Pick<Entry, 'chain_id' | 'hash'>): Entry[] {
    const orphansCount = typeof block === 'string' && !canonical;
    const found = (this.#byKey.get(block) ?? []).filter(
      (entry) => entry.chain_id === served.chain_id && (orphansCount || !entry.orphaned),
    );
    const rival = found.find((entry) => entry.hash !== found[0]?.hash);
    if (!rival) return found;
    const own = found.filter((entry) => entry.hash === served.hash);
    if (own.length > 0) return own;
    throw new InputError(
      'ambiguous_block',
      `Checkpoints disagree about block ${block}: it is ${found[0]?.hash} or ${rival.hash}. Select it by hash.`,
    );
  }
}

/** A server asks for the stamp ten times a second, and threads would add a quarter to its cost. */
const ONE_THREAD = { max_threads: 1, output_format_parallel_formatting: 0 } as const;

/** A text that changes whenever the index would. The database need not exist. */
export async function readStamp(store: Store, signal: AbortSignal): Promise<string> {
  const { connection, database } = store;
  const query =
    statement('catalog/catalog-stamp') + (connection.settings.server ? statement('catalog/confirmed-rows') : '');
  const reply = await connection
    .send({ query, database, params: { database }, settings: ONE_THREAD, signal })
    .catch((error) => (isMissing(error) ? '' : Promise.reject(error)));
  // The branches of a union answer in any order.
  return String(reply).split('\n').sort().join();
}

/** `known` itself, if it could be extended. A database that does not exist is empty at first, and an error once checkpoints are `known`. */
export async function readIndex(store: Store, known: EntryIndex): Promise<EntryIndex> {
  if (known.all.length === 0 && !(await hasSchema(store))) return known;
  // Most changes are one more checkpoint at the top, for which thousands need not be read again.
  const first = known.all[0]?.number;
  if (first !== undefined) {
    const [top] = await store.rows<{ newest: Entry[]; total: number }>(statement('catalog/newest-entries'), { first });
    const newest = top?.newest.sort((a, b) => b.number - a.number || b.sequence - a.sequence) ?? [];
    if (top && known.extend(newest, top.total)) return known;
  }
  return new EntryIndex(await listEntries(store));
}
