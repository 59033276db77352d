import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { encodeErrorResult, encodeEventTopics, parseAbi } from 'viem';
import { afterAll, expect, test } from 'vitest';
import { AbiCatalog } from '../../src/evm/abi/catalog.js';
import { readAbi } from '../../src/evm/abi/file.js';
import { word } from '../support/model-chain.js';

const LINES = ['error TooLow(uint256 least, (int256[] xs) more)', 'event Seen(uint256 indexed id, uint256 value)'];
const abi = parseAbi(LINES);
const TEXT = JSON.stringify(abi, null, 2);
const ERROR = encodeErrorResult({ abi, args: [5n, { xs: [-1n] }] });

const folder = mkdtempSync(join(tmpdir(), 'abi-'));
afterAll(() => rmSync(folder, { recursive: true }));
let count = 0;

async function catalogOf(content) {
  const path = join(folder, `${count++}.json`);
  writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
  return new AbiCatalog(await readAbi(path));
}

test.for([
  ['a plain list', TEXT],
  ['a file from Windows', `\ufeff${TEXT.replaceAll('\n', '\r\n')}`],
  ['an artifact', { abi, bytecode: '0x' }],
  ["solc's metadata", { output: { abi } }],
  ["an explorer's reply", { status: '1', message: 'OK', result: TEXT }],
  ['declarations', LINES],
  ['declarations with a struct', ['struct More { int[] xs; }', 'error TooLow(uint least, More more);', LINES[1]]],
  ['short names of types', TEXT.replaceAll('int256', 'int')],
  ['spaces around values', TEXT.replace(/: "(.*)"/g, ': " $1 "')],
  ['null components', TEXT.replaceAll('"uint256"', '"uint256", "components": null')],
  ['nulls', [...abi.map((entry) => ({ ...entry, outputs: null })), { type: 'fallback', name: null, inputs: null }]],
])('an ABI is read from %s', async ([, content]) => {
  const catalog = await catalogOf(content);
  expect(catalog.error(ERROR)).toBe('TooLow(least: 5, more: ([-1]))');
  const topics = encodeEventTopics({ abi, eventName: 'Seen', args: { id: 1n } });
  expect(catalog.log({ topics, data: word(2) })).toBe('Seen(id: 1, value: 2)');
});

test('one entry needs no list around it', async () => {
  expect((await catalogOf(abi[0])).error(ERROR)).toMatch(/^TooLow/);
});

test.for([
  ['a name that no contract has', [{ type: 'error', name: 'Too\u001b[2JLow' }], /\[0\]\.name: expected the name/],
  ['no name', [{ type: 'error', inputs: [] }], /\[0\]\.name/],
  ['an unknown kind of entry', [{ type: 'eror', name: 'TooLow' }], /\[0\]\.type/],
  ['a flag in quotes', TEXT.replace('true', '"false"'), /\[1\]\.inputs\[0\]\.indexed/],
  ['a bad declaration', ['TooLow(uint256'], /TooLow\(uint256.*not a declaration/],
  ["an explorer's refusal", { status: '0', result: 'Contract source code not verified' }, /not a list of entries/],
])('an ABI with %s is refused, with the cause', async ([, content, message]) => {
  await expect(catalogOf(content)).rejects.toThrow(message);
});
