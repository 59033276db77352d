import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { afterAll, describe, expect, test } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { SILENT } from '../../src/chain/progress.js';
import { readPackageFile } from '../../src/mapper/package.js';
import { filesBlocks } from '../../src/sources/files/files.js';
import { decompressed } from '../../src/sources/files/zstd.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';
import { address, chainOf, encodeDbin, word, writeBareBlocks, writeBundles } from '../support/firehose.js';
import { unpackChanges } from '../support/unpack-changes.js';

const TOKEN = address(0xa);
const packageBytes = await readPackageFile();
const root = mkdtempSync(join(tmpdir(), 'evm-state-files-'));
afterAll(() => rmSync(root, { recursive: true }));

const blocks = chainOf(Array.from({ length: 30 }, (_, index) => ({ storage: [[TOKEN, 1, index]] })));
const range = (start, stop) => Array.from({ length: stop - start }, (_, index) => start + index);

function folder(files = {}) {
  const directory = mkdtempSync(join(root, 'blocks-'));
  for (const [name, bytes] of Object.entries(files)) writeFileSync(join(directory, name), bytes);
  return directory;
}

function stream(directory, request = {}) {
  const defaults = { chain: resolveChain('bsc'), accounts: [TOKEN], packageBytes, startBlock: 0, progress: SILENT };
  return filesBlocks({ ...defaults, signal: new AbortController().signal, onHead() {}, ...request }, { directory });
}

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

const numbers = async (directory, request) => (await collect(stream(directory, request))).map(({ number }) => number);

/** A zstd frame of stored blocks (RFC 8878), with a window of 2^windowLog bytes. */
function zstdFrame(bytes, windowLog = 17) {
  const parts = [Buffer.of(0x28, 0xb5, 0x2f, 0xfd, 0, (windowLog - 10) << 3)];
  for (let at = 0; at < bytes.length; at += 3000) {
    const piece = bytes.subarray(at, at + 3000);
    const header = Buffer.alloc(3);
    header.writeUIntLE((piece.length << 3) | Number(at + 3000 >= bytes.length), 0, 3);
    parts.push(header, piece);
  }
  return Buffer.concat(parts);
}

describe('order and range', () => {
  test('bare blocks come in numeric order, with their changes', async () => {
    const directory = folder({ 'README.md': 'not a block', '._block.1.binpb': 'not a block' });
    writeBareBlocks(directory, blocks);
    const all = await collect(stream(directory));
    expect(all.map(({ number, hash }) => [number, hash])).toEqual(blocks.map(({ number, hash }) => [number, hash]));
    expect(unpackChanges(all[10]).storage).toEqual([{ address: TOKEN, slot: word(1), value: word(10) }]);
  });

  test('every kind of file mixes in one folder, whatever the names', async () => {
    const zipped = encodeDbin(blocks.slice(11, 30));
    const directory = folder({
      'z.dbin': encodeDbin(blocks.slice(0, 10), 0),
      'm.99.binpb': blocks[10].bytes,
      'a.dbin.zst': Buffer.concat([zstdFrame(zipped.subarray(0, 500)), zstdFrame(zipped.subarray(500))]),
      'no-records.dbin': encodeDbin([]),
    });
    expect(await numbers(directory)).toEqual(range(0, 30));
  });

  test('bundles outside the range are not opened', async () => {
    const directory = folder({ '0000000000.dbin': 'corrupt', '0000000020.dbin': 'corrupt' });
    writeBundles(directory, blocks.slice(10, 20), 10);
    expect(await numbers(directory, { startBlock: 13, stopBlock: 20 })).toEqual(range(13, 20));
    expect(await numbers(directory, { startBlock: 10, stopBlock: 12 })).toEqual([10, 11]);
  });

  test('a repeated block comes once', async () => {
    const directory = folder({
      '0000000000.dbin': encodeDbin(blocks.slice(0, 10)),
      '0000000000.dbin.zst': zstdFrame(encodeDbin(blocks.slice(0, 10))),
      '0000000010.dbin': encodeDbin(blocks.slice(9, 20)),
      'copy.binpb': blocks[15].bytes,
    });
    expect(await numbers(directory)).toEqual(range(0, 20));
  });

  test('a start inside a bundle is found even when a later file repeats an earlier block of it', async () => {
    const directory = folder({ '0000000000.dbin': encodeDbin(blocks), 'copy.binpb': blocks[5].bytes });
    expect(await numbers(directory, { startBlock: 8 })).toEqual(range(8, 30));
  });

  test('two hashes at one height are refused with both files', async () => {
    const [other] = chainOf([{ hash: word(1) }], { first: 5 });
    const directory = folder({ '0000000000.dbin': encodeDbin(blocks), 'other.binpb': other.bytes });
    await expect(numbers(directory)).rejects.toMatchObject({
      code: 'forked_block_files',
      message: expect.stringMatching(/0000000000\.dbin.*other\.binpb/),
    });
  });

  test('the stream ends with its input and reports the last block as the head', async () => {
    const directory = folder();
    writeBundles(directory, blocks, 10);
    const heads = [];
    expect(await numbers(directory, { stopBlock: 99, onHead: (head) => heads.push(head) })).toEqual(range(0, 30));
    expect(heads.at(-1)).toBe(29);
    expect(await numbers(directory, { startBlock: 30 })).toEqual([]);
  });

  test('an abort stops the stream', async () => {
    const controller = new AbortController();
    const iterator = stream(folder({ 'a.dbin': encodeDbin(blocks) }), { signal: controller.signal });
    await iterator.next();
    controller.abort();
    await expect(iterator.next()).rejects.toMatchObject({ name: 'AbortError' });
  });
});

describe('bad input', () => {
  const whole = encodeDbin(blocks);
  const header = encodeDbin([]);

  test('a missing folder, an empty one and a folder named like a file are refused', async () => {
    await expect(numbers(join(root, 'missing'))).rejects.toMatchObject({ code: 'bad_block_folder', exitCode: 2 });
    const directory = folder();
    await expect(numbers(directory)).rejects.toMatchObject({ code: 'no_block_files', exitCode: 2 });
    mkdirSync(join(directory, 'a.dbin'));
    await expect(numbers(directory)).rejects.toThrow('it is not a file');
  });

  test.each([
    ['zero bytes', '0000000000.dbin.zst', '', 'bad_block_file', 'it is empty'],
    ['zero bytes as a bare block', 'a.binpb', '', 'bad_block_file', 'it is empty'],
    ['another format', 'a.dbin', 'PK and more', 'bad_block_file', 'does not start with "dbin"'],
    ['a newer dbin version', 'a.dbin', 'dbin\x02', 'bad_block_file', 'dbin version 2'],
    ['another chain', 'a.dbin', 'dbin\0SOL01', 'bad_block_file', 'not Ethereum blocks'],
    ['a cut record', 'a.dbin', whole.subarray(0, -1), 'bad_block_file', 'cut short'],
    ['an empty record', 'a.dbin', Buffer.concat([header, Buffer.alloc(4)]), 'bad_block_file', 'holds no block'],
    ['a mislabelled record', 'a.dbin', encodeDbin([{ ...blocks[2], number: 1 }]), 'bad_block_file', 'holds block 2'],
    ['a huge record', 'a.dbin', Buffer.concat([header, Buffer.alloc(4, 0xff)]), 'block_too_large', '512 MiB'],
    ['a cut bare block', 'a.binpb', blocks[2].bytes.subarray(0, -1), 'truncated_block', 'Block 2 ends'],
    ['no zstd', 'a.dbin.zst', whole, 'bad_block_file', 'invalid zstd'],
    ['cut zstd', 'a.dbin.zst', zstdFrame(whole).subarray(0, -9), 'bad_block_file', 'unexpected EOF'],
    ['a huge zstd window', 'a.dbin.zst', zstdFrame(whole, 30), 'bad_block_file', '128 MiB'],
  ])('a file with %s is refused by name', async (_, name, bytes, code, text) => {
    const error = await numbers(folder({ [name]: bytes })).catch((thrown) => thrown);
    expect(error).toMatchObject({ code, exitCode: 2 });
    expect(error.message).toContain(name);
    expect(error.message).toContain(text);
  });

  test('decompression stops at its limit', async () => {
    expect(Buffer.concat(await collect(decompressed(Readable.from([zstdFrame(whole)]), whole.length)))).toEqual(whole);
    await expect(collect(decompressed(Readable.from([zstdFrame(whole)]), whole.length - 1))).rejects.toThrow(
      'more than the limit',
    );
  });
});

describe.skipIf(!hasCorpus)('real blocks', () => {
  test.each([
    ['devnet', 12],
    ['devnet', 26],
    ['ethereum-genesis', 4999],
    ['ethereum-genesis', 9999],
  ])('%s folds to the state that a node has at block %i', async (name, last) => {
    const answers = corpusJson(`${name}/answers-${last}.json`);
    const accounts = Object.keys(answers.accounts).sort();
    const chain = name === 'devnet' ? resolveChain(1515, 'never') : resolveChain('ethereum');
    const empty = () => ({ balance: 0n, nonce: 0n, code: '0x', storage: {} });
    const state = Object.fromEntries(accounts.map((account) => [account, empty()]));
    let previous = { number: -1, hash: word(0) };
    for await (const block of stream(corpusPath(`${name}/blocks`), { chain, accounts, stopBlock: last + 1 })) {
      const changes = unpackChanges(block);
      if (block.number !== previous.number + 1 || block.parentHash !== previous.hash || changes.unobserved.length > 0) {
        expect.fail(`block ${block.number} is out of line or has an unobserved field`);
      }
      for (const account of changes.deleted) state[account] = empty();
      for (const { address, ...value } of [...changes.balances, ...changes.nonces, ...changes.codes]) {
        Object.assign(state[address], value);
      }
      for (const { address, slot, value } of changes.storage) {
        if (value === word(0)) delete state[address].storage[slot];
        else state[address].storage[slot] = value;
      }
      previous = block;
    }
    const { hash, stateRoot, timestamp } = answers.eth_getBlockByNumber;
    expect(previous).toMatchObject({ number: last, hash, stateRoot, timestamp: Number(timestamp) });
    for (const [account, { eth_getProof: proof, eth_getCode: code, storage }] of Object.entries(answers.accounts)) {
      const expected = { balance: BigInt(proof.balance), nonce: BigInt(proof.nonce), code, storage };
      expect(state[account], account).toEqual(expected);
    }
  });

  test('a real bundle that is cut short is refused', async () => {
    const bundle = readFileSync(corpusPath('ethereum-genesis/blocks/0000000000.dbin.zst'));
    const directory = folder({ '0000000000.dbin.zst': bundle.subarray(0, -100) });
    await expect(numbers(directory)).rejects.toMatchObject({ code: 'bad_block_file' });
  });
});
