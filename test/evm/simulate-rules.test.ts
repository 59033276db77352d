import { encodeErrorResult, parseAbi } from 'viem';
import { expect, test } from 'vitest';
import { forkTimeOf } from '../../src/chain/rules/schedule.js';
import { treeLines } from '../../src/cli/call-tree.js';
import { AbiCatalog } from '../../src/evm/abi/catalog.js';
import {
  callInBlock,
  createAccessList,
  estimateGas,
  simulateV1,
  traceCall,
  traceCalls,
} from '../../src/evm/simulate/requests.js';
import { quantity } from '../support/hex.mjs';
import { address, word } from '../support/model-chain.js';
import { bareView, CLZ, returning, TARGET } from './blocks.js';

const [OSAKA, AMSTERDAM] = ['osaka', 'amsterdam'].map((fork) => forkTimeOf(1, fork));
const call = { to: TARGET, gas: '0x100000' };
const codes = (opcodes) => ({ [TARGET]: returning(opcodes), [address(0)]: '0x' });
const ethereum = (opcodes, fields) => bareView({ chainId: 1, difficulty: 0, codes: codes(opcodes), ...fields });
const inBlocks = (view, count, options) =>
  simulateV1(view, { call: { blockStateCalls: Array(count).fill({ calls: [call] }), ...options } });

test('a changed or simulated block has the fork of its own time', async () => {
  const view = ethereum(CLZ, { time: OSAKA - 20 });
  const at = (time) => callInBlock(view, { call, blockOverrides: { time: quantity(time) } });
  await expect(at(OSAKA - 1)).rejects.toThrow(/invalid opcode/);
  expect(await at(OSAKA)).toBe(word(248));
  await expect(at(AMSTERDAM)).rejects.toMatchObject({
    code: 'unsupported_fork',
    message: expect.stringContaining('--fork prague'),
  });
  expect((await inBlocks(view, 2)).map(({ calls }) => calls[0].status)).toEqual(['0x0', '0x1']);
});

test.for([
  ['an estimate', (view) => estimateGas(view, { call })],
  ['an access list', (view) => createAccessList(view, { call })],
  ['a trace', (view) => traceCall(view, { call, settings: { tracer: 'callTracer' } })],
  ['a simulation', (view) => inBlocks(view, 2)],
])('%s is refused only if it depends on a fork that is not known', async ([, run]) => {
  await expect(run(ethereum(CLZ, { chainId: 1337 }))).rejects.toMatchObject({ code: 'unknown_fork' });
  expect(await run(ethereum('6001', { chainId: 1337 }))).toEqual(
    await run(ethereum('6001', { chainId: 1337, fork: 'prague' })),
  );
});

test('an estimate is refused on Arbitrum, whose transactions need more gas than they run with', async () => {
  const view = ethereum('6001', { chainId: 42161, fork: 'prague' });
  expect(await callInBlock(view, { call })).toBe(word(1));
  await expect(estimateGas(view, { call })).rejects.toMatchObject({
    code: 'unsupported_fork',
    message: expect.stringContaining('too low'),
  });
});

test('a simulation does not guess fees whose rules are not known', async () => {
  const [block] = await inBlocks(bareView({ excess: 1, codes: codes('48') }), 1, { validation: true });
  expect(block).toMatchObject({ baseFeePerGas: '0x0', calls: [{ returnData: word(0) }] });
  expect(block).not.toHaveProperty('excessBlobGas');
  await expect(inBlocks(bareView({ excess: 1, codes: codes('4a') }), 1)).rejects.toMatchObject({
    code: 'unknown_blob_fee',
  });
  await expect(inBlocks(ethereum('48', { chainId: 8453 }), 1, { validation: true })).rejects.toThrow(/baseFeePerGas/);
});

test('a tree has logs between the calls around them', async () => {
  // It logs, hashes nothing with the precompile, and logs again.
  const top = await traceCalls(
    ethereum('5f5fa05f5f5f5f60025afa60015fa0', { time: OSAKA }),
    { call },
    { withLog: true },
  );
  expect(treeLines(top, new AbiCatalog([]))).toEqual([
    expect.stringMatching(`^CALL ${TARGET} `),
    '  log [] 0x',
    `  STATICCALL ${address(2)} [60 gas]`,
    '    returned 0xe3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855',
    '  log [] 0x00',
    `  returned ${word(1)}`,
  ]);
});

test('an error is left in hex if it does not fit, or repeats one string through its offsets', () => {
  const abi = parseAbi(['error Many(string[] notes)']);
  const catalog = new AbiCatalog(abi);
  const honest = encodeErrorResult({ abi, args: [['a', 'b']] });
  expect(catalog.error(honest)).toBe('Many(notes: ["a", "b"])');
  expect(catalog.error(honest.slice(0, 80))).toBeUndefined();
  const head = [32, 100, ...Array(100).fill(3200), 4096].map((value) => word(value).slice(2));
  expect(catalog.error(honest.slice(0, 10) + head.join('') + '61'.repeat(4096))).toBeUndefined();
});
