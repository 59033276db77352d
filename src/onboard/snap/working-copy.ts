import { appendFile } from 'node:fs/promises';
import { inPieces } from '../../chain/collections.js';
import type { Hash } from '../../chain/hex.js';
import { assertRoom } from '../../store/budget.js';
import type { Store } from '../../store/store.js';
import { bucketPath, LEAF_BYTES, SUBTREE_BYTES } from '../../trie/leaves.js';
import { bucketsOf, eachLeaf, sortWrites, spliceLeaves, spliceTable } from '../../trie/splice.js';
import { hashSubtrees, summarizeSubtrees } from '../../trie/storage-root.js';
import { recordsUnder } from '../../trie/trie-node.js';
import { type Part, readParts } from './read-parts.js';

/** Storage that is to be brought to a later block: a download, or an account of a checkpoint. */
export interface OlderStorage {
  table: Buffer;
  depth: number;
  /** The leaves of these ascending buckets. */
  read(buckets: readonly number[]): Promise<Buffer>;
}

/** About so many leaves are read at once, from at most so many buckets. */
const READ = { leaves: 32_768, buckets: 128 };

/** Older storage with writes over it. The writes lie in a file, so that memory holds only an entry for each bucket. */
export class WorkingCopy {
  readonly depth: number;
  /** How many buckets to read at once. */
  readonly batch: number;
  /** The subtree records as of the last `rehash`. */
  table: Buffer;
  root: Hash;
  /** Where the file has all writes of a bucket, in key order. */
  readonly #written = new Map<number, Part>();
  readonly #unhashed = new Set<number>();
  #fileBytes = 0;

  /** There must be no file at `path` yet. */
  constructor(
    private readonly store: Store,
    private readonly path: string,
    private readonly older: OlderStorage,
  ) {
    ({ table: this.table, depth: this.depth } = older);
    const { root, slotCount } = summarizeSubtrees(this.table);
    this.root = root;
    this.batch = Math.min(Math.ceil((READ.leaves * 16 ** this.depth) / (slotCount + 1)), READ.buckets);
  }

  /** The leaves of a few ascending buckets. */
  async read(buckets: readonly number[]): Promise<Buffer> {
    const [leaves, writes] = await Promise.all([this.older.read(buckets), this.#writesIn(buckets)]);
    return writes.length === 0 ? leaves : spliceLeaves(leaves, writes);
  }

  /** The leaves of any number of ascending buckets. By default, of all that the last `rehash` found. */
  async *scan(buckets = bucketsOf(this.table, SUBTREE_BYTES, this.depth)): AsyncGenerator<Buffer> {
    for (const piece of inPieces(buckets, this.batch)) yield this.read(piece);
  }

  /** All that has been written, cleared slots included. */
  async *writes(): AsyncGenerator<Buffer> {
    for (const piece of inPieces([...this.#written.keys()], READ.buckets)) yield this.#writesIn(piece);
  }

  /** Of writes to one key, the first counts. Calls must not overlap with each other, or with a read. */
  async write(writes: readonly Buffer[]): Promise<void> {
    const fresh = sortWrites(writes);
    for (const buckets of inPieces(bucketsOf(fresh, LEAF_BYTES, this.depth), READ.buckets)) {
      const partsOf = (leaves: Buffer): Buffer[] =>
        buckets.map((bucket) => recordsUnder(leaves, LEAF_BYTES, bucketPath(bucket, this.depth)));
      const merged = sortWrites([...partsOf(fresh), await this.#writesIn(buckets)].flatMap(eachLeaf));
      await assertRoom(this.store, merged.length);
      await appendFile(this.path, merged);
      for (const [at, { length }] of partsOf(merged).entries()) {
        this.#written.set(buckets[at] as number, { from: this.#fileBytes, to: this.#fileBytes + length });
        this.#unhashed.add(buckets[at] as number);
        this.#fileBytes += length;
      }
    }
  }

  /** Brings `table` and `root` up to the writes. */
  async rehash(): Promise<void> {
    if (this.#unhashed.size === 0) return;
    const buckets = [...this.#unhashed].sort((a, b) => a - b);
    const records = await hashSubtrees(this.scan(buckets), { depth: this.depth, checkSlots: false });
    this.table = spliceTable(this.table, records, buckets, this.depth);
    this.root = summarizeSubtrees(this.table).root;
    this.#unhashed.clear();
  }

  #writesIn(buckets: readonly number[]): Promise<Buffer> {
    const parts = buckets.flatMap((bucket) => this.#written.get(bucket) ?? []);
    return readParts(this.path, parts);
  }
}
