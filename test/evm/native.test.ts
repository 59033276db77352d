import { describe, expect, test } from 'vitest';
import { ethCall } from '../../src/evm/eth-call.js';
import { address, word } from '../support/model-chain.js';
import {
  BSC_JENNER,
  bareView,
  CALL_OPCODES,
  calling,
  evaluate,
  gasOfCalling,
  nodeFork,
  outputOf,
  returning,
  TARGET,
} from './blocks.js';

const padded = (start, end = '') => start + end.padStart(42 - start.length, '0');
const [CAS20, OTHER] = [padded('0xca52', '1'), address(0xabcdef)];
const refusal = (at) => ({ code: 'unsupported_precompile', message: expect.stringContaining(address(at)) });
const jenner = (fields = {}) => bareView({ time: BSC_JENNER, ...fields });

describe('Jenner', () => {
  test.each([
    [56, BSC_JENNER],
    [97, 1793241000],
  ])(
    "0x70 gives the block's milliseconds on chain %i, and is an empty account a second earlier",
    async (chainId, time) => {
      const codes = { [address(0x70)]: '0x' };
      expect(await evaluate(bareView({ chainId, time }), outputOf(0x70))).toBe(BigInt(time) * 1000n + 750n);
      expect(await evaluate(bareView({ chainId, time: time - 1, codes }), outputOf(0x70))).toBe(0n);
    },
  );

  test('0x70 is warm and costs 20 gas', async () => {
    const identityGas = 15n;
    const [clock, identity] = await Promise.all([0x70, 4].map((at) => evaluate(jenner(), gasOfCalling(at))));
    expect(clock - identity + identityGas).toBe(20n);
    const withGas = (gas) => ethCall(jenner(), { to: address(0x70), gas: `0x${(21_000 + gas).toString(16)}` });
    expect(await withGas(20)).toBe(word(BSC_JENNER * 1000 + 750));
    await expect(withGas(19)).rejects.toThrow(/out of gas/);
  });

  test('routes no other variant, nothing before the fork, and no address whose code is overridden', async () => {
    const unrouted = padded('0xca52000000000000000002');
    expect(await evaluate(jenner({ codes: { [unrouted]: '0x' } }), calling(unrouted))).toBe(1n);
    expect(await evaluate(bareView({ codes: { [CAS20]: '0x' } }), calling(CAS20))).toBe(1n);
    expect(await ethCall(jenner(), { to: CAS20 }, { [CAS20]: { code: returning('6007') } })).toBe(word(7));
    await expect(ethCall(jenner(), { to: CAS20 }, { [CAS20]: { balance: '0x1' } })).rejects.toMatchObject(
      refusal(CAS20),
    );
  });
});

describe('native code is refused, called directly or inside a try', () => {
  test.each([
    ['a CAS20 asset', 56, CAS20],
    ['a CAS20 stablecoin', 56, padded('0xca52000000000000000001', '5')],
    ["CAS20's factory", 56, padded('0xca5f')],
    ["CAS20's activation registry", 56, padded('0x702', '1')],
    ["CAS20's policy registry", 97, padded('0x702', '2')],
    ['a B20 token', 8453, padded('0xb2', '77')],
    ["B20's factory", 8453, padded('0xb20f')],
    ["Base's policy registry", 84532, padded('0x8453', '2')],
    ['ArbGasInfo', 42161, address(0x6c), '0xfe'],
    ['a Stylus program', 42161, OTHER, '0xeff000001b'],
    ['a lone 0xef', 9, OTHER, '0xef'],
    ['a lone 0xfe', 1, OTHER, '0xfe'],
    ['a low address', 9, address(0x800)],
  ])('%s', async (_, chainId, at, code = '0x') => {
    const view = jenner({ chainId, codes: { [at]: code } });
    await expect(ethCall(view, { to: at })).rejects.toMatchObject(refusal(at));
    await expect(evaluate(view, calling(at))).rejects.toMatchObject(refusal(at));
  });

  test.each(CALL_OPCODES)('by %s, also when the account is not tracked', async (opcode) => {
    await expect(evaluate(jenner(), calling(CAS20, opcode))).rejects.toMatchObject(refusal(CAS20));
  });

  test('behind a delegation', async () => {
    const codes = { [OTHER]: `0xef0100${CAS20.slice(2)}`, [CAS20]: '0xef' };
    await expect(evaluate(jenner({ codes }), calling(OTHER))).rejects.toMatchObject(refusal(OTHER));
  });

  test.each([1, 9])('a precompile that only the node of chain %i lists, whose code is still read', async (chainId) => {
    const view = bareView({ chainId, nodeForks: [nodeFork('osaka', { more: [OTHER] })], codes: { [OTHER]: '0x01' } });
    await expect(evaluate(view, calling(OTHER))).rejects.toMatchObject(refusal(OTHER));
    expect(await evaluate(view, `73${OTHER.slice(2)}3b`)).toBe(1n);
  });

  test('but not a possible precompile that has any override', async () => {
    const nodeForks = [nodeFork('osaka', { more: [OTHER] })];
    const view = bareView({ chainId: 9, nodeForks, codes: { [OTHER]: '0x', [address(0x64)]: '0x' } });
    for (const to of [OTHER, address(0x64)])
      expect(await ethCall(view, { to }, { [to]: { balance: '0x1' } })).toBe('0x');
  });

  test('but not a contract at a low address, the burn address, or 0xfe as an override', async () => {
    const view = bareView({ chainId: 9, codes: { [address(0x1000)]: '0x00', [address(0xdead)]: '0x' } });
    for (const at of [0x1000, 0xdead]) expect(await evaluate(view, calling(at))).toBe(1n);
    const overrides = { [TARGET]: { code: returning(calling(OTHER)) }, [OTHER]: { code: '0xfe' } };
    expect(await ethCall(view, { to: TARGET }, overrides)).toBe(word(0));
  });
});

describe.each([
  ['Arbitrum', { chainId: 42161 }],
  ['a chain that only its header shows to be of its kind', { chainId: 9, gasLimit: 2 ** 50 }],
])('on %s', (_, chain) => {
  const mixHash = word((5n << 192n) + (21_000_000n << 128n) + (40n << 64n));
  const view = bareView({ ...chain, difficulty: 1, appended: 1, cancunTime: 0, mixHash });

  test("NUMBER is the parent chain's block", async () => {
    expect(await evaluate(view, '43')).toBe(21_000_000n);
  });

  test('BLOCKHASH and BLOBBASEFEE are errors', async () => {
    await expect(evaluate(view, '6001430340')).rejects.toMatchObject({ code: 'unproven_block_hash' });
    await expect(evaluate(view, '4a')).rejects.toMatchObject({ code: 'unknown_blob_fee' });
  });
});

test('code at the coinbase fails on BSC alone', async () => {
  const block = { miner: OTHER, codes: { [OTHER]: '0x00' } };
  await expect(ethCall(bareView(block), { to: OTHER })).rejects.toThrow(/^coinbase address cannot be used/);
  expect(await evaluate(bareView(block), calling(OTHER, 'CALL'))).toBe(0n);
  expect(await evaluate(bareView({ ...block, chainId: 1 }), calling(OTHER, 'CALL'))).toBe(1n);
});
