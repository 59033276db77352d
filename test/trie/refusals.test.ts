import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { VerificationError } from '../../src/chain/errors.js';
import { LEAF_BYTES, MAX_BUCKET_LEAVES, SUBTREE, SUBTREE_BYTES } from '../../src/trie/leaves.js';
import { fillHashedSlots, hashSubtrees, summarizeSubtrees } from '../../src/trie/storage-root.js';
import { countingLeaves, hashedLeaves, keyOf, leafSets, pack, refusal, word } from './tries.js';

describe('leaves', () => {
  const leaves = hashedLeaves(20);
  const changed = (index, change) => pack(leaves.with(index, { ...leaves[index], ...change }));

  test.each([
    ['a key out of order', 'unordered_keys', { key: leaves[3].key }],
    ['a repeated key', 'repeated_key', { key: leaves[8].key }],
    ['a zero value', 'zero_value', { value: 0 }],
    ['a flag of 2', 'bad_slot_flag', { known: 2 }],
    ['a slot that is marked unknown', 'stray_slot', { slot: word(1), known: 0 }],
  ])('%s is refused by key, and the kernel works afterwards', async (_, code, change) => {
    for (const depth of [0, 1, 4]) {
      const options = { depth, checkSlots: false };
      const good = await hashSubtrees([pack(leaves)], options);
      const key = change.key ?? leaves[9].key;
      await expect(hashSubtrees([changed(9, change)], options)).rejects.toEqual(refusal(code, key));
      expect(await hashSubtrees([pack(leaves)], options)).toEqual(good);
    }
  });

  test('a wrong slot at any position is refused when slots are checked, and only then', async () => {
    for (const [index, { key }] of leaves.entries()) {
      const stream = [changed(index, { slot: word(99) })];
      await expect(hashSubtrees(stream, { depth: 1, checkSlots: true })).rejects.toEqual(refusal('wrong_slot', key));
      expect(summarizeSubtrees(await hashSubtrees(stream, { depth: 1, checkSlots: false })).slotCount).toBe(20);
    }
  });

  test('part of a record is refused', async () => {
    const cut = pack(leaves).subarray(0, LEAF_BYTES + 1);
    await expect(hashSubtrees([cut], { depth: 0, checkSlots: false })).rejects.toEqual(refusal('partial_record'));
    await expect(fillHashedSlots(cut)).rejects.toEqual(refusal('partial_record'));
  });

  test.each([-1, 5, 1.5])('a depth of %d is refused', async (depth) => {
    await expect(hashSubtrees([], { depth, checkSlots: false })).rejects.toThrow(RangeError);
  });

  test('a bucket at the limit is hashed, and one leaf more is refused', async () => {
    const records = countingLeaves(MAX_BUCKET_LEAVES + 1, 1);
    const options = { depth: 2, checkSlots: false };
    const table = await hashSubtrees([records.subarray(LEAF_BYTES), pack([{ key: keyOf('f'), value: 1 }])], options);
    expect(summarizeSubtrees(table).slotCount).toBe(MAX_BUCKET_LEAVES + 1);
    await expect(hashSubtrees([records], options)).rejects.toEqual(refusal('bucket_too_large', records));
  });
});

describe('subtree records', async () => {
  const stem = '5'.repeat(63);
  const leaves = ['1', '30', '31', `${stem}0`, `${stem}1`].map((digits) => ({ key: keyOf(digits), value: 1 }));
  const table = await hashSubtrees([pack(leaves)], { depth: 1, checkSlots: false });
  const [LONE, HASHED, INLINE] = [0, 1, 2].map((index) => index * SUBTREE_BYTES);
  const summarize = async (records) => summarizeSubtrees(records);

  test.each([
    ['a key out of order', 'unordered_keys', INLINE, SUBTREE.key, 0x25],
    ['a repeated key', 'repeated_key', HASHED, SUBTREE.key, 0x10],
    ['a key under the branch before it', 'overlapping_subtrees', INLINE, SUBTREE.key, 0x35],
    ['a branch that covers the key before it', 'overlapping_subtrees', HASHED, SUBTREE.depth, 0],
    ['a depth past the key', 'bad_subtree', HASHED, SUBTREE.depth, 65],
    ['a reference that is too long', 'bad_subtree', HASHED, SUBTREE.length, 33],
    ['an empty reference', 'bad_subtree', HASHED, SUBTREE.length, 0],
    ['an inline branch of the wrong length', 'bad_subtree', INLINE, SUBTREE.length, 23],
    ['padding that is not zero', 'bad_subtree', INLINE, SUBTREE.reference + 31, 1],
    ['a zero value', 'bad_subtree', LONE, SUBTREE.reference + 31, 0],
    ['a leaf that counts as two', 'bad_subtree', LONE, SUBTREE.leaves, 2],
    ['a branch that counts as one', 'bad_subtree', HASHED, SUBTREE.leaves, 1],
    ['more unknown slots than leaves', 'bad_subtree', HASHED, SUBTREE.unknown, 3],
  ])('%s is refused by key', async (_, code, record, field, byte) => {
    const altered = Buffer.from(table);
    altered[record + field] = byte;
    await expect(summarize(altered)).rejects.toEqual(refusal(code, altered.subarray(record)));
  });

  test('part of a record is refused', () =>
    expect(summarize(table.subarray(1))).rejects.toEqual(refusal('partial_record')));

  test('a record after all 65,536 buckets is refused', async () => {
    const full = await hashSubtrees([countingLeaves(65_536, 65_536)], { depth: 4, checkSlots: false });
    expect(summarizeSubtrees(full).slotCount).toBe(65_536);
    const extra = await hashSubtrees([pack([{ key: keyOf('ffff1'), value: 1 }])], { depth: 4, checkSlots: false });
    await expect(summarize(Buffer.concat([full, extra, extra]))).rejects.toEqual(
      refusal('overlapping_subtrees', extra),
    );
  });

  test('random damage gives a root or a VerificationError, and leaves the kernel sound', async () => {
    const { root } = summarizeSubtrees(table);
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1 });
    const property = fc.asyncProperty(leafSets, fc.nat(4), damage, async (all, depth, writes) => {
      const records = await hashSubtrees([pack(all)], { depth, checkSlots: false });
      for (const [at, byte] of writes) records[at % records.length] = byte;
      await summarize(records).catch((error) => expect(error).toBeInstanceOf(VerificationError));
      expect(summarizeSubtrees(table).root).toBe(root);
    });
    await fc.assert(property, { seed: 4, numRuns: 200 });
  });
});
