import { Cache } from '../chain/cache.js';
import { VerificationError } from '../chain/errors.js';
import { type Address, asBuffer, EMPTY_ROOT, type Hash } from '../chain/hex.js';
import { Bucket } from '../trie/bucket.js';
import { bucketOf, bucketPath, LEAF_BYTES, SUBTREE_BYTES } from '../trie/leaves.js';
import { bucketsOf, sortWrites, spliceLeaves, spliceTable } from '../trie/splice.js';
import type { StorageSummary } from '../trie/storage-root.js';
import { recordsUnder } from '../trie/trie-node.js';
import { dropLeaves, keepBucket } from './leaf-cache.js';
import { ProvenTable } from './proven-table.js';
import { type StorageSource, StorageTrie, tableOf } from './storage-trie.js';

/** What one block has done to an account's storage. */
export interface StorageChange {
  number: number;
  /** In key order. */
  writes: Buffer;
  /** Whether all earlier slots went first. */
  isCleared: boolean;
}

/** So many of an account's newest overlays keep their tables, and their leaves in the cache. Most reads are of those. */
const HOT_OVERLAYS = 4;
const OBJECT_BYTES = 700;
const NOTHING = Buffer.alloc(0);

const olderTables = new Cache<ProvenTable>(({ size }) => size, 64, 120_000);
let lastId = 0;

const emptyTable = (): ProvenTable => ProvenTable.check(NOTHING, 0, EMPTY_ROOT) as ProvenTable;

/**
 * An account's storage after a block: its writes, over the storage before it. It never changes. It holds only the writes
 * and the records of the buckets that they touch, and reads all else from the checkpoint at the bottom.
 */
export class StorageOverlay implements StorageSource {
  readonly summary: StorageSummary;
  readonly #id = String(++lastId);
  readonly #depth: number;
  /** The writes, then the records. */
  readonly #bytes: Buffer;
  readonly #recordsAt: number;
  readonly #number: number;
  #hot: { table: ProvenTable; replaced: Buffer[] } | undefined;

  /** The storage after a change, if that gives the proven root. Otherwise nothing. */
  static async apply(address: Address, before: StorageSource, change: StorageChange, root: Hash) {
    const trie = change.isCleared ? undefined : new StorageTrie(address, before);
    const { writes } = change;
    const old = (await trie?.table()) ?? emptyTable();
    const { depth } = old;
    const buckets = bucketsOf(writes, LEAF_BYTES, depth);
    const olds = (await trie?.buckets(buckets)) ?? [];
    const fresh = buckets.flatMap((bucket, at) => {
      const path = bucketPath(bucket, depth);
      return (olds[at] ?? Bucket.EMPTY).rewrite(path, recordsUnder(writes, LEAF_BYTES, path)) ?? [];
    });
    const records = Buffer.concat(fresh.map(({ record }) => record));
    const table = ProvenTable.check(spliceTable(old.records, records, buckets, depth), depth, root);
    if (!table) return undefined;
    for (const { record, bucket } of fresh) keepBucket(address, record, bucket);
    const replaced = buckets.flatMap((bucket) => old.record(bucket) ?? []);
    return new StorageOverlay(address, trie && before, change, records, { table, replaced });
  }

  private constructor(
    private readonly address: Address,
    private readonly below: StorageSource | undefined,
    { writes, number }: StorageChange,
    records: Buffer,
    hot: { table: ProvenTable; replaced: Buffer[] },
  ) {
    this.summary = hot.table.summary;
    this.#depth = hot.table.depth;
    // A slice of Node's pool would keep all of that alive.
    this.#bytes = Buffer.allocUnsafeSlow(writes.length + records.length);
    this.#recordsAt = writes.copy(this.#bytes);
    records.copy(this.#bytes, this.#recordsAt);
    this.#number = number;
    this.#hot = hot;
    let older = below;
    for (let count = 1; count < HOT_OVERLAYS && older instanceof StorageOverlay; count++) older = older.below;
    if (older instanceof StorageOverlay) older.#cool(hot.table);
  }

  /** Roughly the memory that it holds for good. */
  get size(): number {
    return this.#bytes.length + OBJECT_BYTES;
  }

  /** The buckets of an older overlay would only take room. */
  get readsAhead(): boolean {
    return this.#hot !== undefined;
  }

  /** The net change by the blocks after `number`, which must not be below the checkpoint at the bottom. */
  changeSince(number: number): StorageChange {
    const { overlays, bottom } = this.#stack();
    const later = overlays.filter((overlay) => overlay.#number > number);
    const isCleared = !bottom && later.length === overlays.length;
    return { number: this.#number, writes: StorageOverlay.#writesOf(later, () => true), isCleared };
  }

  /** The storage as it was after a block, unless an overlay above that has cleared it. */
  asOf(number: number): StorageSource | undefined {
    const { overlays, bottom } = this.#stack();
    return overlays.find((overlay) => overlay.#number <= number) ?? bottom;
  }

  /** Call it when no overlay will be put on this one. It still answers, but older leaves than its own go from the cache. */
  retire(): void {
    const newest = this.#hot?.table;
    if (newest) for (const overlay of this.#stack().overlays.slice(0, HOT_OVERLAYS)) overlay.#cool(newest);
  }

  cachedTable(): ProvenTable | undefined {
    return this.#hot?.table ?? olderTables.get(this.#id);
  }

  async loadTable(): Promise<ProvenTable> {
    const { overlays, bottom } = this.#stack();
    const base = bottom ? await tableOf(bottom) : emptyTable();
    const depth = this.#depth;
    const newest = new Map<number, Buffer>();
    for (const overlay of overlays.toReversed()) {
      const [bytes, recordsAt] = [overlay.#bytes, overlay.#recordsAt];
      for (let at = 0; at < recordsAt; at += LEAF_BYTES) newest.set(bucketOf(bytes, at, depth), NOTHING);
      for (let at = recordsAt; at < bytes.length; at += SUBTREE_BYTES)
        newest.set(bucketOf(bytes, at, depth), bytes.subarray(at, at + SUBTREE_BYTES));
    }
    const buckets = [...newest.keys()].sort((a, b) => a - b);
    const records = Buffer.concat(buckets.map((bucket) => newest.get(bucket) as Buffer));
    const table = ProvenTable.check(spliceTable(base.records, records, buckets, depth), depth, this.summary.root);
    if (!table) return this.explain();
    olderTables.set(this.#id, table);
    return table;
  }

  async read(buckets: readonly number[], depth: number, slots: boolean): Promise<Uint8Array> {
    const { overlays, bottom } = this.#stack();
    const isWanted = new Uint8Array(16 ** depth);
    for (const bucket of buckets) isWanted[bucket] = 1;
    const writes = StorageOverlay.#writesOf(overlays, (bytes, at) => isWanted[bucketOf(bytes, at, depth)] === 1);
    const leaves = bottom ? asBuffer(await bottom.read(buckets, depth, slots)) : NOTHING;
    return writes.length === 0 ? leaves : spliceLeaves(leaves, writes);
  }

  explain(cause?: unknown): Promise<never> {
    const message = `The storage of ${this.address} in memory does not match its proof at block ${this.#number}. Restart sync.`;
    return this.#stack().bottom?.explain(cause) ?? Promise.reject(new VerificationError('damaged_storage', message));
  }

  /** The overlays from this one down, and the checkpoint's storage, unless one of them has cleared it. */
  #stack(): { overlays: StorageOverlay[]; bottom: StorageSource | undefined } {
    const overlays: StorageOverlay[] = [];
    let source: StorageSource | undefined = this;
    for (; source instanceof StorageOverlay; source = source.below) overlays.push(source);
    return { overlays, bottom: source };
  }

  static #writesOf(overlays: readonly StorageOverlay[], isWanted: (bytes: Buffer, at: number) => boolean): Buffer {
    const writes: Buffer[] = [];
    for (const overlay of overlays) {
      const bytes = overlay.#bytes;
      for (let at = 0; at < overlay.#recordsAt; at += LEAF_BYTES)
        if (isWanted(bytes, at)) writes.push(bytes.subarray(at, at + LEAF_BYTES));
    }
    return sortWrites(writes);
  }

  /** The leaves that it replaced would otherwise fill the cache within minutes. */
  #cool(newest: ProvenTable): void {
    for (const record of this.#hot?.replaced ?? []) {
      if (!newest.record(bucketOf(record, 0, newest.depth))?.equals(record)) dropLeaves(this.address, record);
    }
    this.#hot = undefined;
  }
}
