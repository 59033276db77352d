import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { EMPTY_ROOT } from '../../src/chain/hex.js';
import { bucketOf, LEAF_BYTES, SUBTREE, SUBTREE_BYTES, subtreeDepth } from '../../src/trie/leaves.js';
import { hashSubtrees, summarizeSubtrees } from '../../src/trie/storage-root.js';
import { hashedLeaves, keyOf, leafSets, oracleRoot, pack, storageEntries, word } from './tries.js';

const DEPTHS = [0, 1, 2, 3, 4];
const tableOf = (leaves, depth) => hashSubtrees([pack(leaves)], { depth, checkSlots: true });
const recordsOf = (table) =>
  Array.from({ length: table.length / SUBTREE_BYTES }, (_, i) =>
    table.subarray(i * SUBTREE_BYTES).subarray(0, SUBTREE_BYTES),
  );

async function expectOracleRoot(leaves) {
  const expected = {
    root: await oracleRoot(storageEntries(leaves)),
    slotCount: leaves.length,
    unknownSlotCount: leaves.filter((leaf) => !leaf.slot).length,
  };
  for (const depth of DEPTHS) expect(summarizeSubtrees(await tableOf(leaves, depth))).toEqual(expected);
}

describe('the root equals that of @ethereumjs/trie at every depth', () => {
  test.each([0, 1, 2, 3, 17, 600])('for %i hashed slots', (count) => expectOracleRoot(hashedLeaves(count)));

  test('for random tries with long shared prefixes and short nodes', () =>
    fc.assert(fc.asyncProperty(leafSets, expectOracleRoot), { seed: 1, numRuns: 120 }));

  test('for two leaves that part at any nibble, around the size at which nodes are hashed', async () => {
    for (let shared = 0; shared < 64; shared++) {
      for (const value of shared < 54 ? [1n] : [1n, 0x80n, 0x100n, 1n << 16n, 1n << 24n, 1n << 56n]) {
        const stem = 'a'.repeat(shared);
        await expectOracleRoot([
          { key: keyOf(`${stem}1`), value: 1 },
          { key: keyOf(`${stem}f`), value },
        ]);
      }
    }
  });

  test('for a trie with a full branch at every nibble', async () => {
    const forks = Array.from({ length: 64 * 15 }, (_, i) => 'f'.repeat(i / 15) + (i % 15).toString(16));
    const leaves = [...forks, 'f'.repeat(64)].map((digits) => ({ key: keyOf(digits), value: 5 }));
    // The oracle is slow on deep paths, and this order keeps each insertion near the root.
    const root = await oracleRoot(storageEntries(leaves.toReversed()));
    for (const depth of DEPTHS) expect(summarizeSubtrees(await tableOf(leaves, depth)).root).toBe(root);
  });

  test('after only the touched buckets are replaced or emptied', () =>
    fc.assert(
      fc.asyncProperty(leafSets, fc.infiniteStream(fc.nat(4)), fc.nat(4), async (all, fates, depth) => {
        const fated = all.map((leaf) => ({ ...leaf, fate: ['add', 'clear', 'change'][fates.next().value] }));
        const before = fated.filter(({ fate }) => fate !== 'add');
        const after = fated
          .filter(({ fate }) => fate !== 'clear')
          .map((leaf) => (leaf.fate ? { ...leaf, value: 9 } : leaf));
        const touched = new Set(fated.filter(({ fate }) => fate).map(({ key }) => bucketOf(key, 0, depth)));
        const isTouched = (key) => touched.has(bucketOf(key, 0, depth));

        const kept = recordsOf(await tableOf(before, depth)).filter((record) => !isTouched(record));
        const fresh = recordsOf(
          await tableOf(
            after.filter(({ key }) => isTouched(key)),
            depth,
          ),
        );
        const table = Buffer.concat([...kept, ...fresh].sort(Buffer.compare));

        expect(table).toEqual(await tableOf(after, depth));
        expect(summarizeSubtrees(table).root).toBe(await oracleRoot(storageEntries(after)));
      }),
      { seed: 2, numRuns: 100 },
    ));
});

test('no leaves give no records and the empty root', async () => {
  const table = await hashSubtrees([], { depth: 2, checkSlots: true });
  expect(table).toHaveLength(0);
  expect(summarizeSubtrees(table)).toEqual({ root: EMPTY_ROOT, slotCount: 0, unknownSlotCount: 0 });
});

test('the records do not depend on how the stream is chunked', () =>
  fc.assert(
    fc.asyncProperty(leafSets, fc.array(fc.nat(40)), fc.nat(4), async (leaves, cuts, depth) => {
      const records = pack(leaves);
      const edges = [0, ...cuts.toSorted((a, b) => a - b), 40].map((edge) => edge * LEAF_BYTES);
      const chunks = edges.slice(1).map((end, index) => records.subarray(edges[index], end));
      expect(await hashSubtrees(chunks, { depth, checkSlots: false })).toEqual(await tableOf(leaves, depth));
    }),
    { seed: 3, numRuns: 50 },
  ));

test('records hold a lone value or a short branch in the documented layout', async () => {
  const stem = '2'.repeat(63);
  const leaves = ['1', `${stem}0`, `${stem}1`].map((digits, index) => ({ key: keyOf(digits), value: index + 1 }));
  const [lone, short] = recordsOf(await tableOf(leaves, 1)).map((record) => record.toString('hex', SUBTREE.depth));
  expect(lone).toBe(`4020${word(1).toString('hex')}0100000001000000`);
  expect(short).toBe(`3f16d5c22002c22003${'80'.repeat(15)}${'00'.repeat(10)}0200000002000000`);
});

test('the depth keeps the average bucket at 256 leaves or fewer, up to four nibbles', () => {
  const counts = [0, 256, 257, 4096, 4097, 65_536, 65_537, 1_048_576, 1_048_577, 1e9];
  expect(counts.map(subtreeDepth)).toEqual([0, 0, 1, 1, 2, 2, 3, 3, 4, 4]);
  expect(DEPTHS.map((depth) => bucketOf(keyOf('00fedcb'), 1, depth))).toEqual([0, 0xf, 0xfe, 0xfed, 0xfedc]);
});
