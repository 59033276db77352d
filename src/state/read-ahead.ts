// Most of a small read's cost is its statement. So once the misses in a span of neighbouring buckets have cost about as
// much as reading the span would, it is read whole. Each bucket is still hashed only when it is first used.
import { CACHE_BUDGET_BYTES, Cache, cachedBytes } from '../chain/cache.js';
import { type Address, asBuffer } from '../chain/hex.js';
import { bucketPath, LEAF_BYTES } from '../trie/leaves.js';
import { recordsUnder } from '../trie/trie-node.js';
import { isMissing, keepUnchecked, leafCache } from './leaf-cache.js';
import type { ProvenTable } from './proven-table.js';
import type { StorageSource } from './storage-trie.js';

const SPAN_LEAVES = 65_536;
/** The unit of cost. To the engine and this thread together, so many of each cost as much. */
const STATEMENT = { spanLeaves: 25_000, spanBuckets: 600, scatteredLeaves: 2000 };
/** A span with fewer of its buckets missing is not worth its price. */
const LEAST_MISSING = 1 / 8;
const SPANS_AT_ONCE = 2;
/** After a failure, a span's misses must cost so many times its price before it is tried again. */
const SETBACK = 100;
/** Only accounts within this share of the cache are read ahead, and only while caches are less full, so nothing is pushed out. */
const CACHE_SHARE = 0.75;

interface Storage {
  address: Address;
  source: StorageSource;
  table: ProvenTable;
}

interface Span {
  key: string;
  first: number;
  end: number;
  price: number;
}

/** By account and span, so that it carries over from block to block. */
const spending = new Cache<{ spent: number }>(() => 200, 4);
const spentOn = (key: string): number => spending.get(key)?.spent ?? 0;
const openSpans = new Map<string, Promise<void>>();
const reads = { begun: 0, ended: 0 };

/** Runs `read`, which needs the buckets that were `missed` in the cache. They may be there by then. */
export async function withReadAhead<T>(
  storage: Storage,
  missed: readonly number[],
  read: () => Promise<T>,
): Promise<T> {
  if (missed.length === 0) return read();
  const spans = spansOf(storage, missed);
  const endedBefore = reads.ended;
  reads.begun++;
  try {
    const ahead = spans.flatMap((span) => openSpans.get(span.key) ?? openIfDue(storage, span) ?? []);
    if (ahead.length > 0) await Promise.all(ahead);
    return await read();
  } finally {
    reads.ended++;
    // Reads that overlap share their statements.
    const { summary, depth } = storage.table;
    const ownCost = summary.slotCount / 16 ** depth / STATEMENT.scatteredLeaves;
    const cost = Math.max(1 / (reads.begun - endedBefore) / missed.length, ownCost);
    for (const { key } of spans) spending.set(key, { spent: spentOn(key) + cost });
  }
}

/** The span of each bucket. None, where the cache has no room to spare. */
function spansOf({ address, source, table }: Storage, buckets: readonly number[]): Span[] {
  const { slotCount } = table.summary;
  const share = Math.max(slotCount * LEAF_BYTES, leafCache.calculatedSize) / leafCache.maxSize;
  if (!source.readsAhead || Math.max(share, cachedBytes() / CACHE_BUDGET_BYTES) > CACHE_SHARE) return [];
  const [all, count] = [16 ** table.depth, Math.ceil(slotCount / SPAN_LEAVES)];
  const width = Math.ceil(all / count);
  const price = Math.max(slotCount / count / STATEMENT.spanLeaves + width / STATEMENT.spanBuckets, 1);
  return buckets.map((bucket) => {
    const first = bucket - (bucket % width);
    return { key: `${address} ${first}`, first, end: Math.min(first + width, all), price };
  });
}

function openIfDue(storage: Storage, { key, first, end, price }: Span): Promise<void> | undefined {
  if (spentOn(key) < price || openSpans.size >= SPANS_AT_ONCE) return undefined;
  spending.delete(key);
  const span = Array.from({ length: end - first }, (_, at) => first + at);
  const missing = span.filter((bucket) => isMissing(storage.address, storage.table, bucket));
  if (missing.length <= Math.max(span.length * LEAST_MISSING, 1)) return undefined;
  // A failure comes again for the read of the bucket itself, so damage fails no neighbour.
  const reading = readSpan(storage, span)
    .catch(() => void spending.set(key, { spent: -SETBACK * price }))
    .finally(() => openSpans.delete(key));
  openSpans.set(key, reading);
  return reading;
}

async function readSpan({ address, source, table }: Storage, span: readonly number[]): Promise<void> {
  const leaves = asBuffer(await source.read(span, table.depth, true));
  for (const bucket of span) {
    const [record, part] = [table.record(bucket), recordsUnder(leaves, LEAF_BYTES, bucketPath(bucket, table.depth))];
    if (record) keepUnchecked(address, record, part);
  }
}
