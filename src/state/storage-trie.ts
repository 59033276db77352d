import { pMapIterable } from 'p-map';
import { inPieces } from '../chain/collections.js';
import { InputError, VerificationError } from '../chain/errors.js';
import { type Address, asBuffer, type Hash, type Hex, hashAt, quote, toBytes, ZERO_HASH } from '../chain/hex.js';
import { Bucket } from '../trie/bucket.js';
import { threadKernel } from '../trie/kernel.js';
import { bucketOf, LEAF, LEAF_BYTES, SUBTREE } from '../trie/leaves.js';
import { hashSubtrees } from '../trie/storage-root.js';
import { branchNode, KEY_NIBBLES, seek, shortNode, subtreeOfLeaves, type TrieNode } from '../trie/trie-node.js';
import { Coalescer } from './coalescer.js';
import { areRecords, checkedBucket, checkKept, isMissing, keepLeaves, keptBucket } from './leaf-cache.js';
import type { ProvenTable } from './proven-table.js';
import { withReadAhead } from './read-ahead.js';

/** Where an account's storage lies. Nothing that `read` gives is trusted. */
export interface StorageSource {
  /** Whether each read has a cost that a larger one would share, and its buckets are likely to be wanted later. */
  readonly readsAhead?: boolean;
  cachedTable(): ProvenTable | undefined;
  loadTable(): Promise<ProvenTable>;
  /** The leaves of these ascending buckets. Without `slots`, it may leave their slots out. */
  read(buckets: readonly number[], depth: number, slots: boolean): Promise<Uint8Array>;
  /** Throws the reason why leaves did not match their records. */
  explain(cause?: unknown): Promise<never>;
}

export const tableOf = async (source: StorageSource): Promise<ProvenTable> =>
  source.cachedTable() ?? source.loadTable();

/** A scan begins small, for a caller that wants one page, and grows to reads of about 65,000 leaves. */
const BUCKETS_PER_READ = { first: 4, most: 256 };
const NO_LEAVES = Buffer.alloc(0);

const slotLeaf = Buffer.alloc(LEAF_BYTES).fill(1, LEAF.known);
const slotKey = new Uint8Array(32);

/** The slot's trie key, which is good until the next call. */
function keyOf(slot: Hash): Uint8Array {
  if (slot.length !== 66 || slotLeaf.write(slot.slice(2), LEAF.slot, 32, 'hex') !== 32) {
    throw new InputError('bad_slot', `${quote(slot)} is not a slot: expected 0x and 64 hex digits.`);
  }
  slotKey.set(threadKernel().run({ entry: 'fillKeys' }, slotLeaf).bytes.subarray(0, 32));
  return slotKey;
}

/** One account's storage. Each bucket is hashed and compared with its proven record before any of it is used. */
export class StorageTrie {
  readonly #address: Address;
  readonly #source: StorageSource;
  readonly #loads = new Coalescer<string, Bucket>();

  constructor(address: Address, source: StorageSource) {
    this.#address = address;
    this.#source = source;
  }

  get source(): StorageSource {
    return this.#source;
  }

  async table(): Promise<ProvenTable> {
    return tableOf(this.#source);
  }

  /** The value, if its bucket has been read before, in any view. */
  cachedValueAt(slot: Hash): Hash | undefined {
    const table = this.#source.cachedTable();
    if (!table) return undefined;
    const key = keyOf(slot);
    const record = table.record(bucketOf(key, 0, table.depth));
    return record ? keptBucket(this.#address, record, false)?.valueUnder(key) : ZERO_HASH;
  }

  async valueAt(slot: Hash): Promise<Hash> {
    const table = await this.table();
    const key = keyOf(slot);
    const bucket = this.#bucket(table, bucketOf(key, 0, table.depth), false);
    return bucket instanceof Promise ? (await bucket).valueUnder(keyOf(slot)) : bucket.valueUnder(key);
  }

  /** The value under a hashed slot. */
  async valueUnder(hashedSlot: Hash): Promise<Hash> {
    const table = await this.table();
    const key = toBytes(hashedSlot);
    return (await this.#bucket(table, bucketOf(key, 0, table.depth), true)).valueUnder(key);
  }

  /** As geth gives it: the root, then each node on the path that its parent refers to by hash. */
  async proofOf(slot: Hash): Promise<{ value: Hash; proof: Hex[] }> {
    const key = hashAt(keyOf(slot)).slice(2);
    const proof: Hex[] = [];
    for (let node = await this.nodeAt(''); node; ) {
      if (node.path === '' || node.rlp.length >= 66) proof.push(node.rlp);
      const next = node.children.find((child) => key.startsWith(child.path));
      node = next && (await this.nodeAt(next.path));
    }
    return { value: await this.valueAt(slot), proof };
  }

  /**
   * The node that the leaves under `path` make when they hang there, or nothing if there are none. Where `path` ends
   * inside an extension or a leaf, that is the rest of it: the node that another trie with those leaves has there.
   */
  async nodeAt(path: string): Promise<TrieNode | undefined> {
    if (!/^[0-9a-f]{0,64}$/.test(path)) {
      throw new InputError('bad_path', `${quote(path)} is not a trie path: expected up to 64 lower-case hex digits.`);
    }
    const table = await this.table();
    const leaves = async () => (await this.#bucket(table, Number(`0x0${path.slice(0, table.depth)}`), true)).leaves;
    const subtree = path.length <= table.depth ? table.subtreeAt(path) : subtreeOfLeaves(await leaves(), path);
    if (!subtree) return undefined;
    if (subtree.depth > path.length || subtree.depth === KEY_NIBBLES) return shortNode(subtree, path);
    if (path.length < table.depth) return table.branchAt(path).node;
    const bucket = await leaves();
    return branchNode(path, (child) => subtreeOfLeaves(bucket, child));
  }

  /**
   * Leaves in trie order, from the hashed slot `from` on. The chunks are the caller's own. For a caller that wants only
   * `count` leaves, the buckets that hold them are read at once, and no others.
   */
  async *leaves(from: Hash = ZERO_HASH, count?: number): AsyncGenerator<Uint8Array> {
    const table = await this.table();
    const key = toBytes(from);
    const first = bucketOf(key, 0, table.depth);
    const chunks =
      count === undefined
        ? this.scan(table.buckets(first), false)
        : this.scan(table.bucketsHolding(first, count), false, { first: BUCKETS_PER_READ.most });
    for await (const chunk of chunks) {
      const rest = chunk.subarray(seek(chunk, LEAF_BYTES, key));
      if (rest.length > 0) yield rest;
    }
  }

  /** The leaves of these ascending buckets. Without `keep` they stay out of the cache, which a long scan would flush. */
  async *scan(
    buckets: readonly number[],
    keep: boolean,
    sizes: Partial<typeof BUCKETS_PER_READ> = {},
  ): AsyncGenerator<Buffer> {
    const table = await this.table();
    const read = async (piece: readonly number[]) =>
      Buffer.concat((await this.#read(table, piece, keep)).map(({ leaves }) => leaves));
    const { most = BUCKETS_PER_READ.most, first = keep ? most : BUCKETS_PER_READ.first } = sizes;
    let done = 0;
    for (let size = first; size < most && done < buckets.length; done += size, size *= 4) {
      yield await read(buckets.slice(done, done + size));
    }
    yield* pMapIterable(inPieces(buckets.slice(done), most), read, { concurrency: 2 });
  }

  /** Each of these ascending buckets. */
  async buckets(buckets: readonly number[]): Promise<Bucket[]> {
    const table = await this.table();
    const found: Bucket[] = [];
    for (const piece of inPieces(buckets, BUCKETS_PER_READ.most)) {
      const missed = piece.filter((bucket) => isMissing(this.#address, table, bucket));
      found.push(...(await this.#afterMissing(table, missed, () => this.#read(table, piece, true))));
    }
    let next = 0;
    return buckets.map((bucket) => (table.record(bucket) ? (found[next++] as Bucket) : Bucket.EMPTY));
  }

  #bucket(table: ProvenTable, bucket: number, slots: boolean): Bucket | Promise<Bucket> {
    const record = table.record(bucket);
    if (!record) return Bucket.EMPTY;
    const kept = keptBucket(this.#address, record, slots);
    if (kept) return kept;
    const read = async (): Promise<Bucket> =>
      keptBucket(this.#address, record, slots) ??
      keepLeaves(this.#address, record, await this.#readChecked([{ bucket, record }], table.depth, slots), slots);
    return this.#loads.run(`${bucket} ${slots}`, () => this.#afterMissing(table, [bucket], read));
  }

  #afterMissing<T>(table: ProvenTable, missed: readonly number[], read: () => Promise<T>): Promise<T> {
    return withReadAhead({ address: this.#address, source: this.#source, table }, missed, read);
  }

  async #read(table: ProvenTable, buckets: readonly number[], keep: boolean): Promise<Bucket[]> {
    const present = buckets.flatMap((bucket) => {
      const record = table.record(bucket);
      return record ? [{ bucket, record }] : [];
    });
    await checkKept(this.#address, present, table.depth);
    const wanted = present.map((one) => ({ ...one, cached: checkedBucket(this.#address, one.record, true) }));
    const missing = wanted.filter(({ cached }) => !cached);
    const fresh = missing.length > 0 ? await this.#readChecked(missing, table.depth, true) : NO_LEAVES;
    let end = 0;
    return wanted.map(({ record, cached }) => {
      if (cached) return cached;
      const start = end;
      end += record.readUInt32LE(SUBTREE.leaves) * LEAF_BYTES;
      const leaves = fresh.subarray(start, end);
      return keep ? keepLeaves(this.#address, record, leaves, true) : new Bucket(leaves);
    });
  }

  async #readChecked(
    wanted: readonly { bucket: number; record: Buffer }[],
    depth: number,
    slots: boolean,
  ): Promise<Buffer> {
    const buckets = wanted.map(({ bucket }) => bucket);
    try {
      const leaves = await this.#source.read(buckets, depth, slots);
      const records = await hashSubtrees([leaves], { depth, checkSlots: slots });
      if (areRecords(records, wanted, slots)) return asBuffer(leaves);
    } catch (error) {
      if (!(error instanceof VerificationError)) throw error;
      return this.#source.explain(error);
    }
    return this.#source.explain();
  }
}
