import { InputError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import { hasSchema } from '../store/schema.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { type Entry as Kept, listEntries } from './entries.js';

export type { Kept };

/** The live checkpoints without their manifests, small enough to hold thousands in memory. */
export class KeptIndex {
  /** Newest first. */
  readonly all: readonly Kept[];
  readonly #byKey = new Map<number | string, Kept[]>();

  constructor(all: readonly Kept[] = []) {
    this.all = all;
    for (const kept of all) {
      for (const key of [kept.number, kept.hash, kept.snapshot_id]) {
        const list = this.#byKey.get(key);
        if (list) list.push(kept);
        else this.#byKey.set(key, [kept]);
      }
    }
  }

  get(snapshotId: string): Kept | undefined {
    return this.#byKey.get(snapshotId)?.[0];
  }

  /** The checkpoints of one block on the served chain. Where a number has rival blocks, only `served` can settle it. */
  ofBlock(block: number | Hash, canonical: boolean, served: Pick<Kept, 'chain_id' | 'hash'>): Kept[] {
    const orphansCount = typeof block === 'string' && !canonical;
    const found = (this.#byKey.get(block) ?? []).filter(
      (kept) => kept.chain_id === served.chain_id && (orphansCount || !kept.orphaned),
    );
    const rival = found.find((kept) => kept.hash !== found[0]?.hash);
    if (!rival) return found;
    const own = found.filter((kept) => kept.hash === served.hash);
    if (own.length > 0) return own;
    throw new InputError(
      'ambiguous_block',
      `Checkpoints disagree about block ${block}: it is ${found[0]?.hash} or ${rival.hash}. Select it by hash.`,
    );
  }
}

/** A text that changes whenever the index would. The database need not exist. */
export async function readStamp(store: Store, signal: AbortSignal): Promise<string> {
  const request = { query: statement('catalog/catalog-stamp'), params: { database: store.database }, signal };
  return String(await store.connection.send(request));
}

/** A database that does not exist is empty at first, and an error once checkpoints are `known`. */
export async function readIndex(store: Store, known: KeptIndex): Promise<KeptIndex> {
  if (known.all.length === 0 && !(await hasSchema(store))) return known;
  return new KeptIndex(await listEntries(store));
}
