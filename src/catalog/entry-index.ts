import { InputError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import { isMissing } from '../store/database-error.js';
import { hasSchema } from '../store/schema.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { type Entry, listEntries } from './entries.js';

/** The live checkpoints without their manifests, small enough to hold thousands in memory. */
export class EntryIndex {
  readonly #byKey = new Map<number | string, Entry[]>();

  /** `all` are newest first. */
  constructor(readonly all: readonly Entry[] = []) {
    for (const entry of all) {
      for (const key of [entry.number, entry.hash, entry.snapshot_id]) {
        const list = this.#byKey.get(key);
        if (list) list.push(entry);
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

/** A text that changes whenever the index would. The database need not exist. */
export async function readStamp(store: Store, signal: AbortSignal): Promise<string> {
  const { connection, database } = store;
  const query =
    statement('catalog/catalog-stamp') + (connection.settings.server ? statement('catalog/confirmed-rows') : '');
  const reply = await connection
    .send({ query, database, params: { database }, signal })
    .catch((error) => (isMissing(error) ? '' : Promise.reject(error)));
  // The branches of a union answer in any order.
  return String(reply).split('\n').sort().join();
}

/** A database that does not exist is empty at first, and an error once checkpoints are `known`. */
export async function readIndex(store: Store, known: EntryIndex): Promise<EntryIndex> {
  if (known.all.length === 0 && !(await hasSchema(store))) return known;
  return new EntryIndex(await listEntries(store));
}
