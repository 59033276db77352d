// When spans are read, on storage in memory that is large enough for several. read-ahead.test.ts has the real engine.
import { setImmediate as turn } from 'node:timers/promises';
import { beforeAll, beforeEach, expect, test } from 'vitest';
import { Cache } from '../../src/chain/cache.js';
import { hashAt } from '../../src/chain/hex.js';
import { keepUnchecked, leafCache } from '../../src/state/leaf-cache.js';
import { ProvenTable } from '../../src/state/proven-table.js';
import { StorageOverlay } from '../../src/state/storage-overlay.js';
import { StorageTrie } from '../../src/state/storage-trie.js';
import { bucketOf, bucketPath, LEAF, LEAF_BYTES } from '../../src/trie/leaves.js';
import { eachLeaf, sortWrites, spliceLeaves } from '../../src/trie/splice.js';
import { fillHashedSlots, hashSubtrees, summarizeSubtrees } from '../../src/trie/storage-root.js';
import { recordsUnder } from '../../src/trie/trie-node.js';
import { address, word } from '../support/hex.mjs';

const [SLOTS, DEPTH, SPANS, MIB] = [200_000, 3, 4, 2 ** 20];
const otherCache = new Cache(({ size }) => size);
let leaves;
let table;
/** The first leaf of each bucket, in a scattered order. */
let scattered;
let accounts = 0;

const rootOf = async (some) => summarizeSubtrees(await hashSubtrees([some], { depth: DEPTH, checkSlots: false })).root;

beforeAll(async () => {
  const unsorted = Buffer.alloc(SLOTS * LEAF_BYTES);
  for (const [slot, leaf] of eachLeaf(unsorted).entries()) {
    leaf.writeUInt32BE(slot + 1, LEAF.value + 28);
    leaf.writeUInt32BE(slot, LEAF.slot + 28);
    leaf[LEAF.known] = 1;
  }
  leaves = sortWrites(eachLeaf(await fillHashedSlots(unsorted)));
  const records = await hashSubtrees([leaves], { depth: DEPTH, checkSlots: true });
  table = ProvenTable.check(records, DEPTH, summarizeSubtrees(records).root);
  scattered = table
    .buckets()
    .map((bucket) => leavesOf([bucket]).subarray(0, LEAF_BYTES))
    .sort((a, b) => a.readUInt32BE(8) - b.readUInt32BE(8));
});
beforeEach(() => {
  leafCache.clear();
  otherCache.clear();
});

const leavesOf = (buckets) =>
  Buffer.concat(buckets.map((bucket) => recordsUnder(leaves, LEAF_BYTES, bucketPath(bucket, DEPTH))));

/** A new account with those leaves. Like the database, it leaves slots out when it may. `alter` gets each span. */
function storage(alter = (span) => span, itsTable = table) {
  const seen = { small: 0, spans: 0, open: 0, mostOpen: 0 };
  const source = {
    readsAhead: true,
    cachedTable: () => itsTable,
    explain: () => Promise.reject(new Error('damaged')),
    async read(buckets, _depth, slots) {
      const isSpan = buckets.length === 16 ** DEPTH / SPANS;
      seen[isSpan ? 'spans' : 'small']++;
      if (isSpan) seen.mostOpen = Math.max(seen.mostOpen, ++seen.open);
      for (let turns = isSpan ? 20 : 1; turns > 0; turns--) await turn();
      if (isSpan) seen.open--;
      const found = leavesOf(buckets);
      if (!slots) for (const leaf of eachLeaf(found)) leaf.fill(0, LEAF.slot);
      return isSpan ? alter(found) : found;
    },
  };
  const account = address(0x7200 + accounts++);
  return { account, source, seen, trie: new StorageTrie(account, source) };
}

async function expectValues(trie, wanted, readers = 1) {
  const queue = wanted.values();
  const read = async () => {
    for (const leaf of queue) expect(await trie.valueAt(hashAt(leaf, LEAF.slot))).toBe(hashAt(leaf, LEAF.value));
  };
  await Promise.all(Array.from({ length: readers }, read));
}

const listed = async (trie) => {
  const chunks = [];
  for await (const chunk of trie.leaves()) chunks.push(chunk);
  return Buffer.concat(chunks);
};

test('one reader gets each span after four misses in it', async () => {
  const { trie, seen } = storage();
  await expectValues(trie, scattered);
  expect(seen).toMatchObject({ spans: SPANS, small: 4 * SPANS });
});

test('many readers share each span, and at most two spans are open', async () => {
  const { trie, seen } = storage();
  await expectValues(trie, scattered, 32);
  expect(seen).toMatchObject({ spans: SPANS, mostOpen: 2 });
  expect(seen.small).toBeLessThan(scattered.length / 4);
});

test('many readers of small buckets read nothing ahead for a long while', async () => {
  const { trie, seen } = storage();
  await expectValues(trie, scattered.slice(0, 400), 32);
  expect(seen.spans).toBe(0);
});

test('a list has every slot, whether its buckets were read ahead or only for a value', async () => {
  const { trie, seen } = storage();
  await expectValues(trie, scattered.slice(0, 100));
  const before = seen.small;
  expect((await listed(trie)).equals(leaves)).toBe(true);
  expect(seen.small - before).toBeLessThanOrEqual(before);
  const [first] = scattered;
  expect((await trie.buckets([bucketOf(first, 0, DEPTH)]))[0].leaves.subarray(0, LEAF_BYTES)).toEqual(first);
});

test('a span that has lost its slots gives values, and never a list without slots', async () => {
  const { trie, seen } = storage((span) => Buffer.concat(eachLeaf(span).map((leaf) => leaf.fill(0, LEAF.slot))));
  await expectValues(trie, scattered.slice(0, 100));
  const before = seen.small;
  await trie.proofOf(hashAt(scattered[100], LEAF.slot));
  expect(seen.small).toBe(before + 1);
  expect((await listed(trie)).equals(leaves)).toBe(true);
});

test('a span that lacks a row costs one more read, of that bucket', async () => {
  const { trie, seen } = storage((span) => span.subarray(LEAF_BYTES));
  await expectValues(trie, scattered);
  expect(seen).toMatchObject({ spans: SPANS, small: 5 * SPANS });
});

test('wrong values in a span are never served', async () => {
  const { trie } = storage((span) => Buffer.concat(eachLeaf(span).map((leaf) => leaf.fill(9, LEAF.value, LEAF.slot))));
  await expectValues(trie, scattered.slice(0, 100));
  expect((await listed(trie)).equals(leaves)).toBe(true);
});

test('leaves that were kept under the wrong bucket are never served, even if they are right when joined', async () => {
  const { account, trie } = storage();
  const [both, cut] = [leavesOf([0, 1]), leavesOf([0]).length + LEAF_BYTES];
  keepUnchecked(account, table.record(0), both.subarray(0, cut));
  keepUnchecked(account, table.record(1), both.subarray(cut));
  expect((await trie.buckets([0, 1])).map((bucket) => bucket.leaves)).toEqual([leavesOf([0]), leavesOf([1])]);
});

test('a span that fails does not fail its readers, and is not soon tried again', async () => {
  const { trie, seen } = storage(() => Promise.reject(new Error('cut off')));
  await expectValues(trie, scattered.slice(0, 600));
  expect(seen.spans).toBe(SPANS);
});

test('a span is not read again for a few missing buckets', async () => {
  const { trie, seen } = storage();
  await expectValues(trie, scattered.slice(0, 100));
  for (const key of [...leafCache.keys()].filter((_, at) => at % 16 === 0)) leafCache.delete(key);
  await expectValues(trie, scattered);
  expect(seen.spans).toBe(SPANS);
});

test.for([
  ["the buckets' cache is nearly full", () => void leafCache.set('other', { size: 200 * MIB })],
  ['other caches nearly fill the budget', () => void otherCache.set('other', { size: 300 * MIB })],
  ['the account would nearly fill the cache', () => ({ ...table.summary, slotCount: 2_200_000 })],
])('nothing is read ahead when %s', async ([, crowd]) => {
  const summary = { value: crowd() ?? table.summary };
  const { trie, seen } = storage(undefined, Object.create(table, { summary }));
  await expectValues(trie, scattered.slice(0, 300));
  expect(seen).toMatchObject({ spans: 0, small: 300 });
});

test("blocks' writes lead to reading ahead, and reads of older blocks do not", async () => {
  const { account, source, seen } = storage();
  const overlays = [];
  let current = leaves;
  for (let number = 1; number <= 6; number++) {
    const written = scattered.slice(200 * number, 200 * number + 200).map((leaf) => Buffer.from(leaf));
    const writes = sortWrites(written.map((leaf) => leaf.fill(number, LEAF.value, LEAF.slot)));
    current = spliceLeaves(current, writes);
    const change = { number, writes, isCleared: false };
    overlays.push(await StorageOverlay.apply(account, overlays.at(-1) ?? source, change, await rootOf(current)));
  }
  expect(seen.spans).toBe(SPANS);
  expect((await listed(new StorageTrie(account, overlays.at(-1)))).equals(current)).toBe(true);
  expect(await new StorageTrie(account, overlays.at(-1)).valueAt(word(SLOTS))).toBe(word(0));

  leafCache.clear();
  await expectValues(new StorageTrie(account, overlays[0]), scattered.slice(0, 140));
  expect(seen.spans).toBe(SPANS);
});
