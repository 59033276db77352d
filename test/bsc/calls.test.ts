import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { callNode } from '../../scripts/demo/chain.mjs';
import { rulesOf } from '../../src/chain/rules/fork-rules.js';
import { headerOf } from '../evm/blocks.js';
import { expectAgreement } from '../evm/random-blocks.js';
import { SCALE } from '../fuzz/fuzz.js';
import { hasBsc, startBsc, VALIDATOR } from '../support/bsc.mjs';
import { address } from '../support/hex.mjs';
import { workspace } from '../support/workspace.js';

const CALLER = address(0xca11e4);
const OTHER = address(0x07e4);
const PRECOMPILES = [0x64, 0x65, 0x66, 0x67, 0x68, 0x69].map(address);
const OPCODES = { CALL: 'f1', CALLCODE: 'f2', DELEGATECALL: 'f4', STATICCALL: 'fa' };

/** Code that runs `opcodes`, then returns the top of the stack and the gas left. */
const reporting = (opcodes) => `0x${opcodes}5f525a60205260405ff3`;
const push = (account) => `73${account.slice(2)}`;
/** Calls with 65,535 gas, no data and no value. It leaves 1 on success. */
const calling = (kind, target) => `5f5f5f5f${/^CALL/.test(kind) ? '5f' : ''}${push(target)}61ffff${OPCODES[kind]}`;

const running = (opcodes, overrides = {}) => [{ to: CALLER }, { [CALLER]: { code: reporting(opcodes) }, ...overrides }];
const CODE_AT_COINBASE = { [VALIDATOR]: { code: reporting('30') } };

const SAME_ANSWERS = {
  'the coinbase': running('41'),
  'the difficulty': running('44'),
  'the base fee': running('48'),
  'a cold and a warm slot': running('600154600154'),
  'a cold and a warm account': running(`${push(OTHER)}31${push(OTHER)}31`),
  'the warm coinbase': running('4131'),
  'a slot that is set and cleared': running('60016001555f6001555f'),
  'transient storage': running('600760015d60015c'),
  CLZ: running('60ff1e'),
  'a call to a coinbase without code': running(calling('CALL', VALIDATOR)),
  "a call to an account that delegates to the coinbase's code": running(calling('CALL', OTHER), {
    ...CODE_AT_COINBASE,
    [OTHER]: { code: `0xef0100${VALIDATOR.slice(2)}` },
  }),
  ...Object.fromEntries(
    Object.keys(OPCODES).map((kind) => [
      `${kind} to code at the coinbase`,
      running(calling(kind, VALIDATOR), CODE_AT_COINBASE),
    ]),
  ),
  ...Object.fromEntries(
    PRECOMPILES.map((precompile) => [`the warm account of ${precompile}`, running(`${push(precompile)}3b`)]),
  ),
};

describe.skipIf(!hasBsc)("a served checkpoint of BSC's own client, with chain id 56", () => {
  let bsc;
  let space;
  let url;
  let tag;

  beforeAll(async () => {
    bsc = await startBsc({ chainId: 56, args: ['--rpc.gascap=0'] });
    await bsc.reach('finalized', 1);
    space = workspace();
    await space.ok('sync', '--accounts', [CALLER, OTHER, VALIDATOR, ...PRECOMPILES].join(), '--rpc', bsc.url);
    const { output } = space.start(['serve', '--port', 0]);
    url = await vi.waitFor(() => JSON.parse(output.stdout).url, 120_000);
    tag = await callNode(url, 'eth_blockNumber');
  }, 400_000);
  afterAll(() => Promise.all([bsc?.close(), space?.close()]));

  const ask = (node, [call, overrides = {}]) =>
    callNode(node, 'eth_call', { gas: '0x100000', ...call }, tag, overrides);

  test.for(Object.entries(SAME_ANSWERS))('answers as the node does, down to the gas, for %s', async ([, request]) => {
    expect(await ask(url, request)).toBe(await ask(bsc.url, request));
  });

  test("random programs give the node's output, gas and logs", { timeout: 180_000 * SCALE }, async () => {
    const rules = rulesOf({ chainId: 56, header: headerOf(), cancunTime: 0 });
    const chain = { fork: 'osaka', chainId: 56, rulesOf: (header) => ({ ...rules, header }) };
    expect(await expectAgreement(bsc, chain, 20 * SCALE)).toHaveProperty('success');
  });

  test("a simulated block has the node's calls and roots, but a real block's difficulty and bloom", async () => {
    const simulate = async (node, opcodes) => {
      const [call, stateOverrides] = running(opcodes);
      const calls = [{ ...call, from: OTHER, gas: '0x100000' }];
      return (await callNode(node, 'eth_simulateV1', { blockStateCalls: [{ stateOverrides, calls }] }, tag))[0];
    };
    const both = (opcodes) => Promise.all([simulate(url, opcodes), simulate(bsc.url, opcodes)]);
    const [ours, { calls, gasUsed, receiptsRoot, transactionsRoot, difficulty }] = await both('42');
    expect(ours).toMatchObject({ gasUsed, receiptsRoot, transactionsRoot, calls });
    const parent = await callNode(bsc.url, 'eth_getBlockByNumber', tag, false);
    expect([ours.difficulty, difficulty]).toEqual([parent.difficulty, '0x0']);
    expect((await both('5f5fa042')).map(({ logsBloom }) => BigInt(logsBloom) > 0n)).toEqual([true, false]);
  });

  test('fails as the node does when code runs at the coinbase', async () => {
    const request = [{ to: VALIDATOR }, CODE_AT_COINBASE];
    await expect(ask(bsc.url, request)).rejects.toThrow(/coinbase/);
    await expect(ask(url, request)).rejects.toThrow(/coinbase/);
  });

  // Mainnet got these two at a block number that a devnet never reaches.
  test.for([0x66, 0x67].map(address))('does not take the precompile %s for an empty account', async (precompile) => {
    const request = running(calling('STATICCALL', precompile));
    const empty = running(calling('STATICCALL', OTHER));
    const succeeded = (answer) => BigInt(answer.slice(0, 66)) === 1n;
    expect([await ask(bsc.url, request), await ask(bsc.url, empty)].map(succeeded)).toEqual([false, true]);
    await expect(ask(url, request)).rejects.toThrow(/precompile/);
  });
});
