import { expect, test } from 'vitest';
import { keccak, toBytes } from '../../src/chain/hex.js';
import { Miner } from '../../src/trie/miner.js';
import searchSlice from '../../src/trie/miner-worker.js';

const keyOf = (slot) => keccak(toBytes(slot)).slice(2);
const allOfLength = (length) => Array.from({ length: 16 ** length }, (_, at) => at.toString(16).padStart(length, '0'));
const HOPELESS = '0123456789abcde';

test.each([true, false])(
  'a slice hits nested prefixes of every length, by another Keccak (together: %s)',
  (together) => {
    const prefixes = ['', ...allOfLength(1), ...allOfLength(2), '000', '0000', 'abc', 'abcd'];
    const { found, hashes } = searchSlice({ prefixes, hashes: 2 ** 22, together });
    expect(found.map(([prefix, slot]) => keyOf(slot).slice(0, prefix.length))).toEqual(prefixes);
    expect(hashes).toBeLessThan(2 ** 22);
  },
);

test('a slice ends at its bound and reports only what it hit', () => {
  const { found, hashes } = searchSlice({ prefixes: [HOPELESS, 'a'], hashes: 1000 });
  expect([found.map(([prefix]) => prefix), hashes]).toEqual([['a'], 1000]);
});

test('thousands of prefixes are searched at once, and each is reported once', async () => {
  const found = [];
  const miner = new Miner(new AbortController().signal, (prefix, slot) =>
    found.push([prefix, keyOf(slot).slice(0, 3)]),
  );
  miner.want(allOfLength(3));
  while (miner.isSearching) await miner.nextSlice();
  expect(found.sort()).toEqual(allOfLength(3).map((prefix) => [prefix, prefix]));
  expect(miner.hashes).toBeLessThan(16 ** 6 / 10);
});

test('an abort ends a search that would never finish', async () => {
  const controller = new AbortController();
  const miner = new Miner(controller.signal, () => controller.abort(new Error('enough')));
  miner.want([HOPELESS, 'a']);
  const search = async () => {
    while (miner.isSearching) await miner.nextSlice();
  };
  await expect(search()).rejects.toThrow('enough');
  await miner.stop();
});

test.each(['0x1', 'AB', `${HOPELESS}f`])('the prefix %s is refused', (prefix) => {
  expect(() => new Miner(new AbortController().signal, () => {}).want([prefix])).toThrow(/is not a prefix/);
});
