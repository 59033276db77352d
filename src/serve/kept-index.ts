import { InputError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import { hasSchema } from '../store/schema.js';
import { inPieces, statement } from '../store/statement.js';
import type { Store } from '../store/store.js';

export interface Kept {
  snapshot_id: string;
  chain_id: number;
  number: number;
  hash: Hash;
  /** The order of publication. */
  sequence: number;
  orphaned: boolean;
}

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
  const request = { query: statement('catalog-stamp'), params: { database: store.database }, signal };
  return String(await store.connection.send(request));
}

type Row = Omit<Kept, 'orphaned'>;

/** A checkpoint's row never changes, so only those that `known` lacks are read. */
export async function readIndex(store: Store, known: KeptIndex): Promise<KeptIndex> {
  if (known.all.length === 0 && !(await hasSchema(store))) return known;
  const live = await store.rows<Pick<Kept, 'snapshot_id' | 'orphaned'>>(statement('live-ids'));
  const query = `SELECT snapshot_id, chain_id, number, hash, sequence FROM checkpoints
    WHERE snapshot_id IN {ids:Array(String)}`;
  const added = new Map<string, Row>();
  const unknown = live.map(({ snapshot_id }) => snapshot_id).filter((id) => !known.get(id));
  for (const ids of inPieces(unknown, 2000)) {
    for (const row of await store.rows<Row>(query, { ids })) added.set(row.snapshot_id, row);
  }
  const all = live.flatMap(({ snapshot_id, orphaned }) => {
    const row = known.get(snapshot_id) ?? added.get(snapshot_id);
    return row ? { ...row, orphaned } : [];
  });
  return new KeptIndex(all.sort((a, b) => b.number - a.number || b.sequence - a.sequence));
}
