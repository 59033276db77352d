import { getOrAdd } from '../chain/collections.js';
import { asBuffer, type Hash, toBytes } from '../chain/hex.js';
import { bucketOf, bucketPath, SUBTREE, SUBTREE_BYTES } from '../trie/leaves.js';
import { type StorageSummary, summarizeSubtrees } from '../trie/storage-root.js';
import {
  branchNode,
  recordsUnder,
  referenceOf,
  type Subtree,
  subtreeOfRecord,
  type TrieNode,
} from '../trie/trie-node.js';

/** An account's subtree table that hashes to its proven storage root. A bucket without a record is empty. */
export class ProvenTable {
  readonly #branches = new Map<string, { node: TrieNode; reference: Uint8Array }>();

  private constructor(
    readonly records: Buffer,
    readonly depth: number,
    /** No root commits to a record's counts: they are checked when its bucket is read. */
    readonly summary: StorageSummary,
    /** For each bucket, its record's place in the table counted from 1, or 0. */
    private readonly places: Uint32Array,
  ) {}

  /** Nothing, if the records are not one to a bucket or have another root. */
  static check(table: Uint8Array, depth: number, root: Hash): ProvenTable | undefined {
    const records = asBuffer(table);
    const summary = summarizeSubtrees(records);
    if (summary.root !== root) return undefined;
    const places = new Uint32Array(16 ** depth);
    for (let at = 0; at < records.length; at += SUBTREE_BYTES) {
      const bucket = bucketOf(records, at, depth);
      // A record that spans several buckets gives the right root too, and would make all but one look empty.
      if (places[bucket] || records.readUInt8(at + SUBTREE.depth) < depth) return undefined;
      places[bucket] = at / SUBTREE_BYTES + 1;
    }
    return new ProvenTable(records, depth, summary, places);
  }

  /** The memory that it may come to hold. Its branches, once proofs ask for them, take about three times the records' room. */
  get size(): number {
    return 4 * this.records.length + 1000;
  }

  record(bucket: number): Buffer | undefined {
    const end = (this.places[bucket] ?? 0) * SUBTREE_BYTES;
    return end === 0 ? undefined : this.records.subarray(end - SUBTREE_BYTES, end);
  }

  /** The buckets that have leaves, from `first` up to but not including `end`. */
  buckets(first = 0, end = this.places.length): number[] {
    const present: number[] = [];
    for (let bucket = first; bucket < end; bucket++) if (this.places[bucket]) present.push(bucket);
    return present;
  }

  /** The buckets from `first` on that hold `count` leaves, even if none of the first bucket's are wanted. */
  bucketsHolding(first: number, count: number): number[] {
    const present: number[] = [];
    for (let bucket = first, found = 0; bucket < this.places.length && found < count; bucket++) {
      const record = this.record(bucket);
      if (!record) continue;
      present.push(bucket);
      if (bucket > first) found += record.readUInt32LE(SUBTREE.leaves);
    }
    return present;
  }

  /** All leaves under a path that is no longer than the table's depth. */
  subtreeAt(path: string): Subtree | undefined {
    const run = recordsUnder(this.records, SUBTREE_BYTES, path);
    if (run.length === 0) return undefined;
    const first = subtreeOfRecord(run);
    if (run.length === SUBTREE_BYTES) return first;
    const last = subtreeOfRecord(run.subarray(-SUBTREE_BYTES));
    let depth = path.length;
    while (first.key[depth] === last.key[depth]) depth++;
    return { key: first.key, depth, reference: this.branchAt(first.key.slice(0, depth)).reference };
  }

  /** A branch above the buckets. */
  branchAt(path: string): { node: TrieNode; reference: Uint8Array } {
    return getOrAdd(this.#branches, path, () => {
      const node = branchNode(path, (child) => this.subtreeAt(child));
      return { node, reference: referenceOf(toBytes(node.rlp)) };
    });
  }

  /** The buckets, counted at the lesser depth of the two tables, whose leaves differ. `withSlots`, so may their known slots. */
  differences(other: ProvenTable, withSlots = false): { depth: number; buckets: number[] } {
    const depth = Math.min(this.depth, other.depth);
    const compared = withSlots ? SUBTREE_BYTES : SUBTREE.leaves;
    const identity = (table: ProvenTable, bucket: number): string | undefined => {
      if (this.depth === other.depth) return table.record(bucket)?.toString('latin1', 0, compared);
      const subtree = table.subtreeAt(bucketPath(bucket, depth));
      return subtree && `${subtree.key} ${subtree.depth} ${subtree.reference.join()}`;
    };
    const all = Array.from({ length: 16 ** depth }, (_, bucket) => bucket);
    // Records of different depths do not count the same leaves.
    const hasUnknown = this.summary.unknownSlotCount + other.summary.unknownSlotCount > 0;
    if (withSlots && hasUnknown && this.depth !== other.depth) return { depth, buckets: all };
    return { depth, buckets: all.filter((bucket) => identity(this, bucket) !== identity(other, bucket)) };
  }
}
