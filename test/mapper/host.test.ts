import { createHash } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { create, fromBinary, toBinary } from '@bufbuild/protobuf';
import fc from 'fast-check';
import { afterAll, describe, expect, test } from 'vitest';
import { resolveChain } from '../../src/chain/chains.js';
import { assetPath } from '../../src/disk/assets.js';
import { BlockStateSchema } from '../../src/mapper/gen/evm_state/v1/state_pb.js';
import { PackageSchema } from '../../src/mapper/gen/sf/substreams/v1/package_pb.js';
import { MAX_BLOCK_BYTES } from '../../src/mapper/host.js';
import { decodeBlockState } from '../../src/mapper/output.js';
import {
  describePackage,
  mapperParams,
  moduleHash,
  readPackageFile,
  requestModules,
} from '../../src/mapper/package.js';
import { findRefusal } from '../../src/mapper/refusal.js';
import {
  address,
  balance,
  buildBlock,
  CallType,
  call,
  chainOf,
  code,
  encodeBlock,
  nonce,
  Reason,
  storage,
  transaction,
  word,
} from '../support/firehose.js';
import { createMapper } from '../support/state-changes.js';
import { unpackChanges } from '../support/unpack-changes.js';

const [A, B] = [0xa, 0xb].map(address);
const BSC = resolveChain('bsc');
const packageBytes = await readPackageFile();
const wasm = new WebAssembly.Module(readFileSync(assetPath('dist/mapper/mapper.wasm')));
const mapper = createMapper(packageBytes, BSC, [A, B]);
const named = (code) => expect.objectContaining({ name: 'InputError', code });

const steps = [
  call({}, storage(A, 1, 4)),
  transaction(
    { from: B },
    nonce(B, 0, 1),
    call({}, call({ address: A, type: CallType.CREATE }, code(A, '0x6000')), call({})),
  ),
  transaction({}, call({ address: A, suicide: true }, balance(B, 0, 9, Reason.SUICIDE_REFUND), storage(A, 2, 5))),
  transaction({ from: B, nonce: 1 }, balance(B, 9, 8, Reason.GAS_BUY), call({ reverted: true }, storage(B, 1, 1))),
  balance(B, 8, 10),
];
const sample = encodeBlock({ number: 7, steps });

/** What a provider does: a fresh instance for the block, and only the exports of the ABI. */
function runAsProvider(params, block) {
  let result = null;
  const view = (start, length) => Buffer.from(exports.memory.buffer, start, length);
  const env = {
    output: (start, length) => (result = new Uint8Array(view(start, length))),
    register_panic: (start, length) => (result = view(start, length).toString()),
  };
  const { exports } = new WebAssembly.Instance(wasm, { env });
  const inputs = [Buffer.from(params), block].flatMap((input) => {
    const start = exports.alloc(input.length);
    view(start, input.length).set(input);
    return [start, input.length];
  });
  try {
    exports.map_block_state(...inputs);
  } catch (trap) {
    throw findRefusal(`rpc error: wasm execution failed: panic in the wasm: "${result}" at :0:0`) ?? trap;
  }
  return decodeBlockState(result);
}

describe('the module', () => {
  test('imports only what a Substreams host offers, and exports what it needs', () => {
    const imports = WebAssembly.Module.imports(wasm).map(({ module, name }) => `${module}.${name}`);
    expect(imports.sort()).toEqual(['env.output', 'env.register_panic']);
    const exports = WebAssembly.Module.exports(wasm).map(({ name }) => name);
    const abi = ['alloc', 'dealloc', 'map_block_state', 'map_state_changes', 'memory'];
    expect(exports.sort()).toEqual([...abi, 'keep_params', 'reset'].sort());
  });

  test('picks exactly its 10,000 accounts out of 20,000', () => {
    const all = Array.from({ length: 20_000 }, (_, index) => address(BigInt(index) << BigInt((index % 3) * 64)));
    const chosen = all.filter((_, index) => index % 2 === 1);
    const [{ bytes }] = chainOf([{ storage: all.map((account, index) => [account, 1, index]) }]);
    const block = createMapper(packageBytes, BSC, chosen).blockState(bytes);
    const expected = chosen.map((account, index) => ({ address: account, slot: word(1), value: word(2 * index + 1) }));
    expect(JSON.stringify(unpackChanges(block).storage)).toBe(JSON.stringify(expected));
  });

  test('skips unknown fields and takes known ones in any order', () => {
    const unknown = Buffer.from('f80701' + 'f9070102030405060708' + 'fa07026162' + 'fd0701020304', 'hex');
    const block = buildBlock({ number: 7, steps });
    const change = block.transactionTraces[1].calls[0].storageChanges[0];
    change.$unknown = [{ no: 1, wireType: 2, data: Buffer.concat([Buffer.of(20), change.address]) }];
    change.address = new Uint8Array();
    const identity = encodeBlock({ number: 7 });
    const body = encodeBlock({ ...block, ver: 0, number: 0n, hash: new Uint8Array(), header: undefined });
    expect(mapper.blockState(Buffer.concat([unknown, body, unknown, identity]))).toEqual(mapper.blockState(sample));
  });

  test('leaves an earlier result as it was', () => {
    const first = mapper.blockState(sample);
    const before = unpackChanges(first);
    mapper.blockState(chainOf([{ codes: [[B, `0x${'60'.repeat(500_000)}`]] }])[0].bytes);
    expect(unpackChanges(first)).toEqual(before);
    expect(mapper.blockState(sample)).toEqual(first);
  });
});

describe('refusals', () => {
  test('an empty account filter, here and at a provider', () => {
    expect(() => createMapper(packageBytes, BSC, [])).toThrow(named('empty_account_filter'));
    const shipped = fromBinary(PackageSchema, packageBytes).modules.modules[0].inputs[0].input.value.value;
    for (const params of ['', shipped])
      expect(() => runAsProvider(params, sample)).toThrow(named('empty_account_filter'));
  });

  test.each([
    A,
    `cancun=&parlia=true&accounts=${A}`,
    `cancun=1&parlia=1&accounts=${A}`,
    `cancun=1&parlia=true&accounts=${A},`,
    `cancun=1&parlia=true&accounts=${A};${B}`,
    `cancun=1&parlia=true&accounts=${A.slice(0, -1)}g`,
  ])('the params %s', (params) => {
    expect(() => runAsProvider(params, sample)).toThrow(named('bad_params'));
  });

  const short = new Uint8Array(19);
  const first = (block) => block.transactionTraces[0];
  test.each([
    ['not_extended_block', 'a Base block', (block) => (block.detailLevel = 2)],
    ['unknown_block_version', 'version 1', (block) => (block.ver = 1)],
    ['unknown_block_version', 'version 6', (block) => (block.ver = 6)],
    ['bad_block_identity', 'a short hash', (block) => (block.hash = short)],
    ['bad_block_identity', 'no header', (block) => (block.header = undefined)],
    ['bad_block_identity', "another block's header", (block) => (block.header.number = 8n)],
    ['bad_block_identity', 'two hashes', (block) => (block.header.hash = new Uint8Array(32))],
    ['bad_block_identity', 'a short parent hash', (block) => (block.header.parentHash = short)],
    ['bad_block_identity', 'a short state root', (block) => (block.header.stateRoot = short)],
    ['bad_block_identity', 'no time', (block) => (block.header.timestamp = undefined)],
    ['bad_block_identity', 'a negative time', (block) => (block.header.timestamp.seconds = -1n)],
    ['incomplete_trace', 'a transaction without calls', (block) => (first(block).calls = [])],
    ['incomplete_trace', 'no status', (block) => (first(block).status = 0)],
    ['incomplete_trace', 'no sender', (block) => (first(block).from = short)],
    ['incomplete_trace', 'no root call', (block) => first(block).calls.shift()],
    ['incomplete_trace', 'a missing call', (block) => first(block).calls.splice(1, 1)],
    ['incomplete_trace', 'a call that is its own parent', (block) => (first(block).calls[1].parentIndex = 2)],
    ['incomplete_trace', 'a missing transaction', (block) => block.transactionTraces.shift()],
    [
      'incomplete_trace',
      'gas but no transaction',
      (block) => (block.header.gasUsed = BigInt(block.transactionTraces.splice(0).length)),
    ],
    ['malformed_block', 'a short address', (block) => (block.balanceChanges[0].address = short)],
    ['malformed_block', 'a short slot', (block) => (block.systemCalls[0].storageChanges[0].key = short)],
    ['malformed_block', 'a short value', (block) => (block.systemCalls[0].storageChanges[0].newValue = short)],
    ['malformed_block', 'a 33-byte balance', (block) => (block.balanceChanges[0].newValue.bytes = Buffer.alloc(33, 1))],
  ])('%s for %s', (code, _, damage) => {
    const block = buildBlock({ number: 7, steps });
    damage(block);
    expect(() => mapper.blockState(encodeBlock(block))).toThrow(named(code));
    expect(() => mapper.stateChanges(encodeBlock(block))).toThrow(/^Block 7 /);
  });

  test('a block over the size limit', () => {
    expect(() => mapper.blockState(new Uint8Array(MAX_BLOCK_BYTES + 1))).toThrow(named('block_too_large'));
  });

  test('every cut inside a field is refused as truncated', () => {
    const block = buildBlock({ number: 7, steps: [steps[1]] });
    const whole = encodeBlock(block);
    const identity = encodeBlock({ number: 7 }).length;
    for (let length = identity + 1; length < whole.length; length++) {
      expect(() => mapper.blockState(whole.subarray(0, length))).toThrow(named('truncated_block'));
    }
    expect(() => mapper.blockState(new Uint8Array())).toThrow(named('truncated_block'));
  });

  test('mutated bytes never crash the mapper, and a reused instance answers as a fresh one', () => {
    const outcome = (run) => {
      try {
        return unpackChanges(run());
      } catch (error) {
        expect(error.name).toBe('InputError');
        expect(['mapper_failed', 'bad_mapper_output']).not.toContain(error.code);
        return error.message;
      }
    };
    const edits = fc.array(fc.tuple(fc.nat(sample.length - 1), fc.nat(255)), { minLength: 1, maxLength: 4 });
    const seen = new Set();
    const property = fc.property(edits, fc.option(fc.nat(sample.length), { freq: 2 }), (changes, cut) => {
      const bytes = sample.slice(0, cut ?? undefined);
      for (const [index, byte] of changes) bytes[index] = byte;
      const result = outcome(() => mapper.blockState(bytes));
      expect(result).toEqual(outcome(() => runAsProvider(mapperParams(BSC, [A, B]), bytes)));
      seen.add(typeof result);
    });
    fc.assert(property, { seed: 56, numRuns: 2000 });
    expect(seen).toEqual(new Set(['object', 'string']));
  });
});

describe("a provider's output", () => {
  const hash = new Uint8Array(32);
  const encode = (fields) =>
    toBinary(
      BlockStateSchema,
      create(BlockStateSchema, { version: 1, hash, parentHash: hash, stateRoot: hash, ...fields }),
    );

  test('is sliced, not copied', () => {
    const bytes = encode({ storage: new Uint8Array(168) });
    const { storage: list } = decodeBlockState(bytes);
    expect(list).toHaveLength(168);
    expect(list.buffer).toBe(bytes.buffer);
  });

  test.each([
    ...['storage', 'balances', 'nonces', 'deleted', 'unobserved', 'hash', 'parentHash', 'stateRoot'].map((name) => [
      `a short ${name}`,
      encode({ [name]: new Uint8Array(19) }),
    ]),
    ['code without an address', encode({ codes: [{ code: hash }] })],
    ['another format version', encode({ version: 2 })],
    ['an unsafe number', encode({ number: 2n ** 53n })],
    ['no bytes', new Uint8Array()],
    ['a cut', encode({}).subarray(0, -1)],
  ])('is refused with %s', (_, bytes) => {
    expect(() => decodeBlockState(bytes)).toThrow(named('bad_mapper_output'));
  });
});

describe('the package', () => {
  const directory = mkdtempSync(join(tmpdir(), 'evm-state-package-'));
  afterAll(() => rmSync(directory, { recursive: true }));
  const altered = (change) => {
    const spkg = fromBinary(PackageSchema, packageBytes);
    change(spkg.modules);
    return toBinary(PackageSchema, spkg);
  };
  const emptyWasm = Buffer.from('0061736d01000000', 'hex');

  test('holds both modules, their output types and the built code', () => {
    const { modules, moduleMeta, protoFiles } = fromBinary(PackageSchema, packageBytes);
    expect(modules.modules.map(({ name }) => name)).toEqual(['map_block_state', 'map_state_changes', 'db_out']);
    expect(moduleMeta).toHaveLength(3);
    expect(protoFiles[0].messageType.map(({ name }) => name)).toContain('StateChanges');
    expect(readFileSync(assetPath('dist/mapper/mapper.wasm')).equals(modules.binaries[0].content)).toBe(true);
  });

  test('the module hash is that of Substreams', () => {
    const module = { initialBlock: 0n, binaryEntrypoint: 'map_state' };
    expect(moduleHash(module, { type: 'wasm/rust-v1', content: emptyWasm }, 'abc')).toBe(
      '1bd161f682223b8f6670a41e88b83eae64306415',
    );
  });

  test('its description depends on the chain and the accounts, but not on their order', () => {
    const description = describePackage(packageBytes, BSC, [A, B]);
    expect(description.checksum).toBe(createHash('sha256').update(packageBytes).digest('hex'));
    expect(describePackage(packageBytes, BSC, [B, A, B])).toEqual(description);
    expect(describePackage(packageBytes, BSC, [A]).moduleHash).not.toBe(description.moduleHash);
    expect(describePackage(packageBytes, resolveChain(1), [A, B]).moduleHash).not.toBe(description.moduleHash);
  });

  test('a request carries the module with params that give the local result', () => {
    const { modules, binaries } = requestModules(packageBytes, BSC, [B, A]);
    const params = modules[0].inputs[0].input.value.value;
    expect(params).toBe(`cancun=1718863500&parlia=true&accounts=${A},${B}`);
    expect(moduleHash(modules[0], binaries[0], params)).toBe(describePackage(packageBytes, BSC, [A, B]).moduleHash);
    expect(runAsProvider(params, sample)).toEqual(mapper.blockState(sample));
  });

  test.each([
    ['text', Buffer.from('not a package')],
    ['no bytes', new Uint8Array()],
    ['another module', altered(({ modules }) => (modules[0].name = 'map_events'))],
    ['another output', altered(({ modules }) => (modules[0].kindMap.outputType = 'proto:a.B'))],
    ['other inputs', altered(({ modules }) => modules[0].inputs.reverse())],
    ['broken code', altered(({ binaries }) => (binaries[0].content = Buffer.of(1)))],
    ['more than 16 MiB', Buffer.alloc(2 ** 24 + 1)],
  ])('a file with %s is refused', async (_, bytes) => {
    const path = join(directory, 'other.spkg');
    writeFileSync(path, bytes);
    await expect(readPackageFile(path)).rejects.toMatchObject({
      code: 'bad_package',
      message: expect.stringContaining(path),
    });
  });

  test('a missing file, and code without the entrypoint, are refused', async () => {
    await expect(readPackageFile(join(directory, 'missing.spkg'))).rejects.toEqual(named('bad_package'));
    const hollow = altered(({ binaries }) => (binaries[0].content = emptyWasm));
    expect(() => createMapper(hollow, BSC, [A])).toThrow(named('bad_package'));
  });
});
