import fc from 'fast-check';
import { expect, test } from 'vitest';
import { toWord } from '../../src/chain/hex.js';
import { ProvenTable } from '../../src/state/proven-table.js';
import { Bucket } from '../../src/trie/bucket.js';
import { hashedLeaves, oracleRoot, pack, sorted, storageEntries } from './tries.js';

const ALL = hashedLeaves(60);
/** Writes by their place in ALL. Small batches stay apart from the leaves, and large ones are folded into them. */
const writes = fc.uniqueArray(fc.tuple(fc.nat(ALL.length - 1), fc.constantFrom(0n, 0n, 1n, 2n ** 200n)), {
  minLength: 1,
  maxLength: 6,
  selector: ([at]) => at,
});

test('a bucket has the leaves and the root of a plain trie after any writes, and its predecessors keep theirs', async () => {
  const property = fc.asyncProperty(
    fc.constantFrom(0, 1, 2, 50),
    fc.array(writes, { minLength: 1, maxLength: 8 }),
    async (size, blocks) => {
      const values = ALL.map(({ value }, at) => (at < size ? value : 0n));
      const leavesNow = () => ALL.map((leaf, at) => ({ ...leaf, value: values[at] }));
      const live = (leaves) => leaves.filter(({ value }) => value > 0n);
      const history = [{ bucket: new Bucket(pack(live(leavesNow()))), leaves: leavesNow() }];
      for (const block of blocks) {
        for (const [at, value] of block) values[at] = value;
        const leaves = leavesNow();
        const after = history.at(-1).bucket.rewrite('', pack(sorted(block.map(([at]) => leaves[at]))));
        const root = await oracleRoot(storageEntries(live(leaves)));
        expect(ProvenTable.check(after?.record ?? Buffer.alloc(0), 0, root)).toBeDefined();
        history.push({ bucket: after?.bucket ?? Bucket.EMPTY, leaves });
      }
      for (const { bucket, leaves } of history) {
        expect(bucket.leaves.toString('hex')).toBe(pack(live(leaves)).toString('hex'));
        expect(leaves.map(({ key }) => bucket.valueUnder(key))).toEqual(leaves.map(({ value }) => toWord(value)));
      }
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 25 });
});
