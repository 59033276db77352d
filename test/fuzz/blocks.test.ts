import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import { afterAll, describe, expect, test } from 'vitest';
import { toHex } from '../../src/chain/hex.js';
import { BlockStateSchema } from '../../src/mapper/gen/evm_state/v1/state_pb.js';
import { BlockSchema } from '../../src/mapper/gen/sf/ethereum/type/v2/type_pb.js';
import { createMapper } from '../../src/mapper/host.js';
import { decodeBlockState } from '../../src/mapper/output.js';
import { readPackageFile } from '../../src/mapper/package.js';
import { readBlockFile } from '../../src/sources/files/block-file.js';
import { dbinBlocks } from '../../src/sources/files/dbin.js';
import {
  address,
  balance,
  CallType,
  call,
  code,
  encodeBlock,
  encodeDbin,
  nonce,
  Reason,
  SENDER,
  storage,
  transaction,
} from '../support/firehose.js';
import { unpackChanges } from '../support/unpack-changes.js';
import { attempt, damaged, fuzz } from './fuzz.js';

const [A, B, C] = [1, 2, 3].map(address);
const mapper = createMapper(await readPackageFile(), { cancunTime: 0, parlia: true }, [A, B, C, SENDER]);
const STEPS = [
  call({ address: B }, storage(B, 9, 9)),
  transaction(
    {},
    balance(SENDER, 9, 8, Reason.GAS_BUY),
    nonce(SENDER, 0, 1),
    call(
      { address: A },
      storage(A, 1, 5),
      call({ address: B, type: CallType.DELEGATE }, storage(A, 1, 0, 5), storage(A, 2, 7)),
      call({ address: B, type: CallType.CREATE, reverted: true }, nonce(A, 1, 2), nonce(B, 0, 1)),
      call(
        { address: C, type: CallType.CREATE, suicide: true },
        code(C, '0x60'),
        balance(A, 0, 3, Reason.SUICIDE_REFUND),
      ),
    ),
  ),
  balance(B, 0, 4, Reason.WITHDRAWAL),
  transaction(
    { nonce: 1, type: 4 },
    nonce(SENDER, 1, 2),
    code(B, '0xef0100'),
    call({ reverted: true }, storage(A, 3, 3)),
  ),
];
const BLOCKS = [3, 4, 5].map((ver) => ({ number: ver, bytes: encodeBlock({ number: ver, ver, steps: STEPS }) }));

describe('the mapper', () => {
  async function map(bytes) {
    const result = await attempt(() => unpackChanges(mapper.blockState(bytes)));
    expect(['mapper_failed', 'bad_mapper_output']).not.toContain(result.refusal);
    if (result.refusal) return result;
    for (const list of Object.values(result.value)) {
      const keys = list.map((entry) => `${entry.address ?? entry} ${entry.slot} ${entry.kinds}`);
      expect(new Set(keys).size).toBe(keys.length);
      for (const key of keys) expect([A, B, C, SENDER]).toContain(key.slice(0, 42));
    }
    return result;
  }

  test('gives a damaged block a refusal, or one value for each key of a chosen account', async () => {
    const outcomes = await fuzz('block bytes', 800, (random) => map(damaged(random, random.pick(BLOCKS).bytes)));
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'malformed_block', 'truncated_block']));
  });

  test('does the same for valid protobuf with wrong fields, whatever it mapped before', async () => {
    const before = await map(BLOCKS[0].bytes);
    const fields = (holder) =>
      Object.entries(holder).flatMap(([key, part]) => {
        if (key === '$typeName') return [];
        const isNested = part instanceof Object && !(part instanceof Uint8Array);
        return [[holder, key], ...(isNested ? fields(part) : [])];
      });
    const outcomes = await fuzz('block fields', 300, ({ pick, below, bytes }) => {
      const block = fromBinary(BlockSchema, pick(BLOCKS).bytes);
      const all = fields(block);
      for (let edits = 1 + below(6); edits > 0; edits--) {
        const [holder, key] = pick(all);
        const part = holder[key];
        if (typeof part === 'boolean') holder[key] = !part;
        else if (typeof part === 'number') holder[key] = pick([below(6), below(22), 200, 2 ** 31 - 1]);
        else if (typeof part === 'bigint') holder[key] = pick([0n, BigInt(below(40)), 2n ** 32n, 2n ** 63n - 1n]);
        else if (part instanceof Uint8Array) holder[key] = bytes(pick([0, 19, 20, 31, 32, 33]));
        else if (Array.isArray(part) && part.length > 0) part.splice(below(part.length), below(2), pick(part));
      }
      return map(toBinary(BlockSchema, block));
    });
    expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'incomplete_trace', 'bad_block_identity']));
    expect(await map(BLOCKS[0].bytes)).toEqual(before);
  });
});

describe("a provider's output", () => {
  const { storage, balances, nonces, deleted } = mapper.blockState(BLOCKS[0].bytes);
  const hash = Buffer.alloc(32, 7);
  const codes = [{ address: Buffer.alloc(20, 1), code: hash }];
  const identity = { version: 1, number: 5n, hash, parentHash: hash, stateRoot: hash };
  const output = toBinary(
    BlockStateSchema,
    create(BlockStateSchema, { ...identity, storage, balances, nonces, deleted, codes }),
  );

  test('is refused when damaged, or has whole records and a whole identity', async () => {
    const outcomes = await fuzz('mapper output', 1000, async (random) => {
      const result = await attempt(() => decodeBlockState(damaged(random, output)));
      if (result.refusal) return result;
      const block = result.value;
      expect(unpackChanges(block).storage.length * 84).toBe(block.storage.length);
      expect(`${block.number} ${block.timestamp} ${block.hash}${block.parentHash}${block.stateRoot}`).toMatch(
        /^\d+ \d+ (0x[0-9a-f]{64}){3}$/,
      );
    });
    expect(outcomes).toEqual(['accepted', 'bad_mapper_output']);
  });
});

describe('block files', () => {
  const root = mkdtempSync(join(tmpdir(), 'evm-state-fuzz-'));
  afterAll(() => rmSync(root, { recursive: true }));
  const spelled = (blocks) => blocks.map(({ number, bytes }) => [number, toHex(bytes)]);
  async function collect(blocks) {
    const all = [];
    for await (const block of blocks) all.push(block);
    return spelled(all);
  }
  function read(name, content) {
    writeFileSync(join(root, name), content);
    return attempt(() => collect(readBlockFile(join(root, name))));
  }

  test('a dbin stream gives the same blocks however it is cut into chunks', async () => {
    await fuzz('dbin chunks', 100, async ({ below, pick }) => {
      async function* chunks(rest) {
        for (let at = 0, end = 0; at < rest.length; at = end) {
          end += below(pick([3, 50, 3000]));
          yield rest.subarray(at, end);
        }
      }
      expect(await collect(dbinBlocks(chunks(encodeDbin(BLOCKS, below(2)))))).toEqual(spelled(BLOCKS));
    });
  });

  test.for(['a.dbin', 'a.binpb'])(
    'a damaged %s is refused by name, or yields only bytes that it holds',
    async (name) => {
      const originals = name === 'a.dbin' ? [0, 1].map((version) => encodeDbin(BLOCKS, version)) : [BLOCKS[0].bytes];
      const outcomes = await fuzz(name, 120, async (random) => {
        const content = damaged(random, random.pick(originals));
        const result = await read(name, content);
        for (const [, bytes] of result.value ?? []) expect(content.toString('hex')).toContain(bytes.slice(2));
        return result;
      });
      expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_block_file']));
    },
  );

  // Three such blocks as a dbin file, compressed by `zstd -19`, with the checksum that it writes by default.
  const compressed = readFileSync(new URL('blocks.dbin.zst', import.meta.url));

  test('a damaged zstd file is refused by name, or gives the blocks that it had', async () => {
    const { value: blocks } = await read('a.dbin.zst', compressed);
    expect(blocks.map(([number]) => number)).toEqual([3, 4, 5]);
    const outcomes = await fuzz('zstd', 150, async (random) => {
      const result = await read('a.dbin.zst', damaged(random, compressed));
      if (result.value) expect(result.value).toEqual(blocks);
      return result;
    });
    expect(outcomes).toContain('bad_block_file');
  });
});
