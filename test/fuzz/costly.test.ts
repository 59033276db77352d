// Inputs far below their size limits that a careless parser would spend minutes or gigabytes on. Each is read in a
// process of its own with a small heap, because neither a busy loop nor a full heap can be caught from inside.
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { afterAll, test } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import { address, encodeBlock, encodeDbin } from '../support/firehose.js';

const root = mkdtempSync(join(tmpdir(), 'evm-state-costly-'));
afterAll(() => rmSync(root, { recursive: true }));

const A = address(1);
const load = (path) => `(await import('${pathToFileURL(assetPath(`dist/${path}.js`))}'))`;
const READERS = {
  blocks: `for await (const block of ${load('sources/files/block-file')}.readBlockFile(path));`,
  output: `${load('mapper/output')}.decodeBlockState(readFileSync(path))`,
  export: `await ${load('export/read-export')}.openExport(dirname(path))`,
  mapper: `const spkg = await ${load('mapper/package')}.readPackageFile();
    ${load('mapper/host')}.createMapper(spkg, { cancunTime: 0, parlia: false }, ['${A}']).blockState(readFileSync(path))`,
};

async function outcome(reader, name, content) {
  const path = join(mkdtempSync(join(root, 'case-')), name);
  writeFileSync(path, content);
  const script = `import { readFileSync } from 'node:fs';
    import { dirname } from 'node:path';
    const path = process.argv[1];
    try { ${READERS[reader]}; console.log('accepted'); } catch (error) { console.log(error.exitCode ? error.code : error); }`;
  const args = ['--max-old-space-size=96', '--input-type=module', '--eval', script, path];
  return promisify(execFile)(process.execPath, args, { timeout: 20_000 }).then(
    ({ stdout }) => stdout.trim(),
    ({ killed, signal }) => (killed ? 'still running' : `ended by ${signal}`),
  );
}

const repeated = (hex, count) => Buffer.alloc((hex.length / 2) * count, hex, 'hex');
const UNKNOWN_FIELD = 'f80700';
const dbin = encodeDbin([{ number: 1, bytes: encodeBlock({}) }]);

function paddedDbin() {
  const start = encodeDbin([]).length;
  const padded = Buffer.concat([dbin, repeated(UNKNOWN_FIELD, 1e6)]);
  padded.writeUInt32BE(padded.length - start - 4, start);
  return padded;
}

/** A zstd frame (RFC 8878) of blocks `[type, size, content]`, where type 0 is stored, 1 a run and 2 compressed. */
function frame(windowLog, blocks) {
  const parts = blocks.flatMap(([type, size, content], at) => {
    const header = Buffer.alloc(3);
    header.writeUIntLE((size << 3) | (type << 1) | Number(at === blocks.length - 1), 0, 3);
    return [header, content];
  });
  return Buffer.concat([Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3), ...parts]);
}
const stored = (bytes) => [0, bytes.length, bytes];
/** Literals whose Huffman weights come from a table of one symbol, which takes no bits to read. */
const ENDLESS_WEIGHTS = Buffer.from('a20003' + '06f003ffffffff' + 'ffffffff01' + '00', 'hex');

function selfDestructs(count) {
  const calls = new BinaryWriter();
  const number = (field, value) => calls.tag(field, WireType.Varint).uint32(value);
  const bytes = (field, value) => calls.tag(field, WireType.LengthDelimited).bytes(value);
  calls.tag(10, WireType.LengthDelimited).fork();
  number(30, 1);
  bytes(22, Buffer.alloc(20));
  const other = Buffer.alloc(20, 7);
  for (let index = 1; index <= count; index++) {
    calls.tag(32, WireType.LengthDelimited).fork();
    number(1, index);
    number(2, index === 1 ? 0 : 1);
    bytes(6, other);
    number(16, 1).join();
  }
  return Buffer.concat([encodeBlock({}), calls.join().finish()]);
}

/** Each of the block's own changes comes after every transaction. */
function lateChanges(count) {
  const block = new BinaryWriter();
  const open = (field) => block.tag(field, WireType.LengthDelimited);
  const sender = Buffer.alloc(20);
  for (let index = 0; index < count; index++) {
    open(10).fork().tag(20, WireType.Varint).uint32(index).tag(30, WireType.Varint).uint32(1);
    open(22).bytes(sender);
    open(32).bytes(sender.subarray(20)).join();
  }
  return Buffer.concat([encodeBlock({}), block.finish(), repeated(`5a160a14${A.slice(2)}`, 4 * count)]);
}

const many = (item, count = 300_000) => `[${`${item},`.repeat(count)}${item}]`;
const manifest = (accounts) => `{"format":"evm-state-export","version":1,"accounts":${accounts}}`;

test.concurrent.for([
  ['a dbin record of unknown fields', 'blocks', 'a.dbin', paddedDbin, 'accepted'],
  [
    'a second zstd frame with a window of 1 GiB',
    'blocks',
    'a.dbin.zst',
    () => Buffer.concat([frame(17, [stored(dbin.subarray(0, 50))]), frame(30, [stored(dbin.subarray(50))])]),
    'bad_block_file',
  ],
  [
    'zstd blocks of one byte under a large window',
    'blocks',
    'a.dbin.zst',
    () =>
      frame(
        27,
        [...encodeDbin(Array(100).fill({ number: 1, bytes: encodeBlock({}) }))].map((byte) => stored(Buffer.of(byte))),
      ),
    'bad_block_file',
  ],
  [
    'a zstd table that never ends',
    'blocks',
    'a.dbin.zst',
    () => frame(17, [[2, ENDLESS_WEIGHTS.length, ENDLESS_WEIGHTS]]),
    'bad_block_file',
  ],
  ["a provider's output of unknown fields", 'output', 'a', () => repeated(UNKNOWN_FIELD, 1e6), 'bad_mapper_output'],
  ["a provider's output of empty codes", 'output', 'a', () => repeated('5200', 3e6), 'bad_mapper_output'],
  ['a transaction of 200,000 self-destructs', 'mapper', 'a', () => selfDestructs(200_000), 'accepted'],
  ['a block of 100,000 transactions and more rewards', 'mapper', 'a', () => lateChanges(100_000), 'accepted'],
  ['a manifest of empty accounts', 'export', 'manifest.json', () => manifest(many('{}')), 'bad_export'],
  ['a manifest of empty pages', 'export', 'manifest.json', () => manifest(`[{"pages":${many('{}')}}]`), 'bad_export'],
])('%s ends quickly in little memory', async ([, reader, name, make, expected], { expect }) => {
  expect(await outcome(reader, name, make())).toBe(expected);
});
