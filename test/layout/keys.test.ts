import { writeFileSync } from 'node:fs';
import { getAddress, keccak256 } from 'viem';
import { afterAll, expect, test } from 'vitest';
import { KeyBook } from '../../src/layout/keys.js';
import { readKeys } from '../../src/layout/keys-file.js';
import { UINT256 } from '../../src/layout/layout.js';
import { word } from '../support/hex.mjs';
import { workspace } from '../support/workspace.js';

const ADDRESS = { kind: 'value', label: 'address', abi: 'address', bytes: 20n, bits: 160 };
const mapping = (key, value = UINT256) => ({ kind: 'mapping', label: 'mapping', bytes: 32n, key, value });
const holder = (n) => keccak256(word(n)).slice(0, 42);
const [A, B, ROUTER] = [1, 2, 3].map(holder);
const TOP = { keys: [], breadth: 1 };
const space = workspace();
afterAll(() => space.close());

async function keysIn(text, type = ADDRESS) {
  const book = new KeyBook(mapping(type), []);
  writeFileSync(space.path('keys'), text);
  await readKeys(space.path('keys'), book);
  return [...book.keysAfter(TOP, type)];
}

test.for([
  `${A}\n${B}\n`,
  `\ufeff${getAddress(A)}\r\n\r\n  ${B.toUpperCase()}  `,
  `# holders\n${A} # treasury\r${B}`,
  `${A}, ${B}`,
  `${A} ${B}`,
  `${A.slice(2)}\n\\x${B.slice(2)}`,
  `Holders of T\n"HolderAddress";"Balance"\n"${A}";"1,5E+21"\n"'${B}";"2"\n`,
  `["${A}", "${B}",]`,
  `// saved\n{"holders": [{"address": "${A}", "balance": 1e21}, {"${B}": null}]}`,
])('a list of keys may be saved as %j', async (text) => {
  expect(await keysIn(text)).toEqual([A, B].map(word));
});

test.for([
  [`${A}\n${B.slice(0, -1)}\n`, ADDRESS, /on line 2. An address has 0x and 40/],
  [`${A}\n"${B}`, ADDRESS, /never closed/],
  ['holder\n', ADDRESS, /no key of the mappings, which take address/],
  ['1\n1.15792E+77\n', UINT256, /on line 2. Save long numbers as text/],
  ['[1, 12345678901234567890]', UINT256, /Save long numbers as text/],
])('%j is refused', async ([text, type, cause]) => {
  await expect(keysIn(text, type)).rejects.toMatchObject({ exitCode: 2, message: expect.stringMatching(cause) });
});

test('bytes of a type that the layout does not explain are tried with either padding', async () => {
  const currency = { ...ADDRESS, label: 'Currency', abi: undefined };
  expect(await keysIn(A, currency)).toEqual([word(A), A.padEnd(66, '0')]);
});

test('with too many keys to cross, a nested mapping gets those of the same row or log, and the tracked addresses', () => {
  const book = new KeyBook(mapping(ADDRESS, mapping(ADDRESS)), [ROUTER]);
  for (let n = 10; n < 1010; n++) book.addRow([holder(n)]);
  book.addRow([A, holder(10)]);
  book.addLog({ topics: [word(0), word(A)], data: word(B) + word(10n ** 20n).slice(2) });
  const all = book.keysAfter(TOP, ADDRESS);
  expect([all.size, book.hasNarrowed]).toEqual([1003, false]);
  expect(book.keysAfter({ keys: [word(A)], breadth: all.size }, ADDRESS)).toEqual(
    new Set([A, holder(10), B, ROUTER].map(word)),
  );
  const repeated = [11, 11].map(holder).map(word);
  expect(book.keysAfter({ keys: repeated, breadth: all.size }, ADDRESS)).toEqual(new Set([word(ROUTER)]));
  expect(book.keysAfter({ keys: [word(A)], breadth: 1 }, ADDRESS)).toBe(all);
});
