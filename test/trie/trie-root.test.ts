import { RLP } from '@ethereumjs/rlp';
import { keccak_256 } from '@noble/hashes/sha3.js';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { keccak, toBytes } from '../../src/chain/hex.js';
import { Kernel } from '../../src/trie/kernel.js';
import { corpusJson, hasCorpus } from '../support/corpus.js';
import { trieRoot } from './trie-root.js';
import { hashedLeaves, keyOf, keys, oracleRoot, pack, refusal, storageEntries, word } from './tries.js';

describe.each([
  ['one hash at a time', false],
  ['three hashes at a time', true],
])('with %s', (_, together) => {
  const kernel = new Kernel(together);

  test('Keccak equals @noble/hashes at every node length through six blocks, and far beyond', () => {
    const path = Buffer.concat([Buffer.of(0x30), Buffer.alloc(31)]);
    const filled = (length, seed) => Uint8Array.from({ length }, (_, index) => seed + 31 * index);
    for (const length of [...Array.from({ length: 800 }, (_, index) => index + 1), 65_535, 65_536]) {
      const values = [filled(length, 1), filled(length, 200), filled(length + 136, 3)];
      const children = values.map((value) => keccak_256(RLP.encode([path, value])));
      const entries = values.map((value, nibble) => ({ key: keyOf(String(nibble)), value }));
      expect(trieRoot(entries, kernel)).toBe(keccak(RLP.encode([...children, ...Array(14).fill('')])));
    }
  });

  test('slots hash as in @noble/hashes', () => {
    const leaves = hashedLeaves(5);
    const { bytes } = kernel.run({ entry: 'fillKeys' }, pack(leaves.map((leaf) => ({ ...leaf, key: word(0) }))));
    expect(Buffer.from(bytes)).toEqual(pack(leaves));
  });

  test('arbitrary values under random keys give the root of @ethereumjs/trie', () => {
    const value = fc.oneof(...[2, 300].map((maxLength) => fc.uint8Array({ minLength: 1, maxLength, size: 'max' })));
    const property = fc.asyncProperty(keys, fc.array(value, { minLength: 1 }), async (all, values) => {
      const entries = all.map((key, index) => ({ key, value: values[index % values.length] })).reverse();
      expect(trieRoot(entries, kernel)).toBe(await oracleRoot(entries));
    });
    return fc.assert(property, { seed: 5, numRuns: 60 });
  });
});

test('a repeated key, an empty value and a short key are refused', () => {
  const entry = { key: keyOf('1'), value: Buffer.of(1) };
  expect(() => trieRoot([entry, entry])).toThrow(refusal('repeated_key', entry.key));
  expect(() => trieRoot([{ ...entry, value: Buffer.of() }])).toThrow(refusal('zero_value', entry.key));
  expect(() => trieRoot([{ ...entry, key: Buffer.of(1) }])).toThrow(RangeError);
});

describe.skipIf(!hasCorpus)('corpus', () => {
  const bytesOf = (text) => (text.startsWith('0x') ? toBytes(text) : Buffer.from(text));

  test.each(['hex_encoded_securetrie_test', 'trieanyorder_secureTrie', 'trietest_secureTrie'])(
    'the consensus vectors in %s give their roots',
    (file) => {
      const vectors = Object.values(corpusJson(`trie-tests/${file}.json`));
      expect(vectors.length).toBeGreaterThan(0);
      for (const vector of vectors) {
        const final = new Map(Array.isArray(vector.in) ? vector.in : Object.entries(vector.in));
        const entries = [...final]
          .filter(([, value]) => value)
          .map(([key, value]) => ({ key: keccak_256(bytesOf(key)), value: bytesOf(value) }));
        expect(trieRoot(entries)).toBe(vector.root);
      }
    },
  );

  test("BSC's genesis allocation gives its state root", () => {
    const accounts = Object.entries(corpusJson('bsc-genesis/genesis.json').alloc).map(([address, account]) => {
      const slots = Object.entries(account.storage ?? {}).map(([slot, value]) => ({
        key: keccak_256(word(slot)),
        value,
      }));
      const storageRoot = trieRoot(storageEntries(slots));
      const codeHash = keccak(toBytes(account.code ?? '0x'));
      return {
        key: keccak_256(Buffer.from(address.replace('0x', ''), 'hex')),
        value: RLP.encode([BigInt(account.nonce ?? 0), BigInt(account.balance), storageRoot, codeHash]),
      };
    });
    expect(trieRoot(accounts)).toBe('0x919fcc7ad870b53db0aa76eb588da06bacb6d230195100699fc928511003b422');
  });
});
