import { describe, expect, test } from 'vitest';
import { rulesOf } from '../../src/chain/rules/fork-rules.js';
import { inheritFork } from '../../src/checkpoint/build/publish.js';
import { ethCall } from '../../src/evm/eth-call.js';
import { jointView } from '../../src/state/joint-view.js';
import { withFork } from '../../src/state/state-view.js';
import { address, word } from '../support/model-chain.js';
import {
  BSC_JENNER,
  BSC_OSAKA,
  bareView,
  CLZ,
  calling,
  evaluate,
  gasOfCalling,
  nodeFork,
  outputOf,
  TARGET,
} from './blocks.js';

const unknown = (advice) => ({ code: 'unknown_fork', exitCode: 4, message: expect.stringContaining(advice) });
const other = (fields = {}) => bareView({ chainId: 9, codes: { [address(0x100)]: '0x' }, ...fields });
const BSC_OWN = [0x64, 0x65, 0x66, 0x67, 0x68, 0x69];

describe('where nothing tells Prague from Osaka', () => {
  test.each([
    ['CLZ', CLZ],
    ['P256VERIFY', calling(0x100)],
    ['the price of MODEXP', gasOfCalling(5)],
    ['whether 0x100 is warm', '5a61010031505a9003'],
  ])('a call that depends on %s names --fork, which settles it', async (_, opcodes) => {
    await expect(evaluate(other(), opcodes)).rejects.toMatchObject(unknown('--fork prague or --fork osaka'));
    expect(await evaluate(withFork(other(), 'osaka'), opcodes)).toBe(await evaluate(other({ chainId: 1 }), opcodes));
  });

  test('so does one that catches the failure of CLZ', async () => {
    const view = other({ codes: { [address(0xabcdef)]: `0x${CLZ}` } });
    await expect(evaluate(view, calling(0xabcdef))).rejects.toMatchObject(unknown('--fork'));
    expect(await evaluate(withFork(view, 'prague'), calling(0xabcdef))).toBe(0n);
  });

  test('a call with the same result under both succeeds, also through MODEXP', async () => {
    const data = `0x${[32, 32, 32, 3, 4, 50].map((value) => word(value).slice(2)).join('')}`;
    expect(await ethCall(other(), { to: address(5), data })).toBe(word(31));
    await expect(evaluate(other(), 'fe')).rejects.toMatchObject({ code: 'execution_failed' });
  });

  test('the rules are plain data', () => {
    const rules = rulesOf(other());
    expect(structuredClone(rules)).toEqual(rules);
  });
});

describe('a header without the fields of later forks does not rule them out', () => {
  const delegating = { [address(0xabcdef)]: `0xef0100${TARGET.slice(2)}` };
  test.each([
    ['PUSH0', { appended: 1, cancunTime: null }, '5f'],
    ['CLZ', { appended: 1, cancunTime: 0 }, CLZ],
    ['BLS12-381', { appended: 1, cancunTime: 0 }, calling(0x0b)],
  ])('%s', async (_, block, opcodes) => {
    await expect(evaluate(other(block), opcodes)).rejects.toMatchObject(unknown('--fork'));
    expect(await evaluate(other(block), '46')).toBe(9n);
  });

  test('a delegation, and the floor price of data', async () => {
    const view = other({ appended: 1, cancunTime: 0, codes: delegating });
    const overrides = { [TARGET]: { code: '0x00' } };
    for (const call of [{ to: address(0xabcdef) }, { to: TARGET, data: '0x11', gas: '0x5220' }])
      await expect(ethCall(view, call, overrides)).rejects.toMatchObject(unknown('--fork cancun or --fork prague'));
  });
});

describe("the node's eth_config", () => {
  const osaka = nodeFork('osaka', { blob_fraction: 1_000_000 });

  test('settles the fork and the blob fee of a chain that is not built in', async () => {
    expect(await evaluate(other({ nodeForks: [osaka] }), CLZ)).toBe(248n);
    expect(await evaluate(other({ nodeForks: [osaka], excess: 5_000_000 }), '4a')).toBe(148n);
    const prague = other({ nodeForks: [nodeFork('prague')] });
    await expect(evaluate(prague, CLZ)).rejects.toThrow(/invalid opcode/);
    expect(await evaluate(prague, calling(0x100))).toBe(1n);
  });

  test("does not take a rollup's P256VERIFY for Osaka", async () => {
    const view = other({ nodeForks: [nodeFork('osaka')] });
    await expect(evaluate(view, CLZ)).rejects.toMatchObject(unknown('--fork'));
    expect(await evaluate(view, calling(0x100))).toBe(1n);
  });

  test('holds from its own time on: not for an older block, and a scheduled fork once it is due', async () => {
    const late = { ...osaka, activation_time: BSC_OSAKA + 1 };
    await expect(evaluate(other({ nodeForks: [late] }), CLZ)).rejects.toMatchObject(unknown('--fork'));
    const nodeForks = [nodeFork('prague'), late];
    await expect(evaluate(other({ nodeForks }), CLZ)).rejects.toThrow(/invalid opcode/);
    expect(await evaluate(other({ nodeForks, time: BSC_OSAKA + 1 }), CLZ)).toBe(248n);
  });

  test('changes no result on a chain that is built in', async () => {
    const view = bareView({ time: BSC_OSAKA - 1, excess: 3338477 * 5, nodeForks: [osaka] });
    await expect(evaluate(view, CLZ)).rejects.toThrow(/invalid opcode/);
    expect(await evaluate(view, '4a')).toBe(148n);
  });

  test('gives no blob fee that could not fit in a word', async () => {
    const view = other({ nodeForks: [{ ...osaka, blob_fraction: 1 }], excess: 5_000_000 });
    await expect(evaluate(view, '4a')).rejects.toMatchObject({ code: 'unknown_blob_fee' });
  });

  test.each([
    [56, 'jenner'],
    [9, 'osaka'],
  ])('stops calls on chain %i at a fork that this release does not know, until --fork %s', async (chainId, fork) => {
    const time = 1_900_000_000;
    const known = { ...osaka, activation_time: BSC_JENNER };
    const nodeForks = [known, { ...known, activation_time: time }];
    expect(await evaluate(bareView({ chainId, nodeForks, time: time - 1 }), '46')).toBe(BigInt(chainId));
    const view = bareView({ chainId, nodeForks, time });
    await expect(evaluate(view, '46')).rejects.toMatchObject(unknown(`Upgrade evm-state, or give --fork ${fork} `));
    expect(await evaluate(withFork(view, fork), '46')).toBe(BigInt(chainId));
  });

  test('reaches calls through a joint view, as does the fork that a checkpoint was told', async () => {
    for (const known of [{ nodeForks: [osaka] }, { fork: 'osaka' }]) {
      const [first, second] = [other(), other(known)].map((view) => ({ ...view, accounts: [] }));
      expect(await evaluate(jointView(first, second), CLZ)).toBe(248n);
    }
  });
});

describe('--fork', () => {
  const milliseconds = BigInt(BSC_JENNER) * 1000n + 750n;

  test("keeps a chain's own later upgrades under a shared name, and brings them to another chain", async () => {
    expect(await evaluate(bareView({ time: BSC_JENNER, fork: 'osaka' }), outputOf(0x70))).toBe(milliseconds);
    expect(await evaluate(other({ time: BSC_JENNER, fork: 'jenner' }), outputOf(0x70))).toBe(milliseconds);
    await expect(evaluate(bareView({ fork: 'prague' }), CLZ)).rejects.toThrow(/invalid opcode/);
  });

  test('is needed for 0x70 on a devnet with id 56 whose node lacks it', async () => {
    const nodeForks = [nodeFork('osaka', { more: BSC_OWN })];
    const view = bareView({ number: 5, time: BSC_JENNER, nodeForks, codes: { [address(0x70)]: '0x' } });
    await expect(evaluate(view, outputOf(0x70))).rejects.toMatchObject(unknown('--fork pasteur or --fork jenner'));
    expect(await evaluate(withFork(view, 'pasteur'), outputOf(0x70))).toBe(0n);
    await expect(evaluate(view, calling(0x66))).rejects.toMatchObject({ code: 'unsupported_precompile' });
  });

  test('lists the names that the chain has, and runs no earlier fork on a header of Amsterdam', async () => {
    expect(() => withFork(bareView({ chainId: 1 }), 'jenner')).toThrow(/no fork "jenner" on chain 1.*prague, osaka/);
    expect(() => withFork(other(), 'bogota')).toThrow(/no fork "bogota"/);
    expect(await evaluate(withFork(other(), 'amsterdam'), '4b')).toBe(0n);
    const misfits = [7, 8].map((appended) => other({ appended, fork: 'osaka' }));
    for (const view of [...misfits, bareView({ chainId: 1, time: 1800974423 })])
      await expect(evaluate(view, '46')).rejects.toMatchObject({ code: 'unsupported_fork' });
  });

  test('passes from a checkpoint to the next, unless the chain forked between them', () => {
    const base = { fork: 'prague', header: { number: 1, timestamp: BSC_JENNER - 10 } };
    const forkOf = (fields) => inheritFork(bareView({ time: BSC_JENNER, ...fields }), base).fork;
    expect(forkOf({ chainId: 9, nodeForks: [nodeFork('prague')] })).toBe('prague');
    expect(forkOf({ chainId: 9, fork: 'osaka' })).toBe('osaka');
    expect(forkOf({ chainId: 9, nodeForks: [nodeFork('osaka', { activation_time: BSC_JENNER })] })).toBeUndefined();
    expect(forkOf({ chainId: 56 })).toBeUndefined();
  });
});
