import { execFile } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import { openState, RevertError, UntrackedCallError } from '../../src/index.js';
import { headerOf } from '../evm/blocks.js';
import { KZG_OF_ZERO } from '../evm/contracts.js';
import { assemble } from '../evm/random-code.js';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

const [READER, STILL, ECHO, SUMMER, PEEKER, WALLET, STRANGER] = [1, 2, 3, 4, 5, 6, 7].map((n) => address(0xab0000 + n));
const INPUT = [0n, 'CALLDATALOAD'];
const ANSWER = [0n, 'MSTORE', 32n, 0n, 'RETURN'];
/** Gives the slot that its input names, and reverts with that input where the slot is zero. */
const READING = [INPUT, 'SLOAD', 'DUP1', { to: 0 }, 'JUMPI', INPUT, 0n, 'MSTORE', 32n, 0n, 'REVERT', { label: 0 }];
const CODES = {
  [READER]: [READING, ANSWER],
  [STILL]: [READING, ANSWER],
  [ECHO]: ['CALLVALUE', 0n, 'MSTORE', 'CALLER', 32n, 0n, 'LOG1', 'GAS', ANSWER],
  // Adds the numbers from its input down to 1.
  [SUMMER]: [
    0n,
    INPUT,
    { label: 0 },
    'SWAP1',
    'DUP2',
    'ADD',
    'SWAP1',
    1n,
    'SWAP1',
    'SUB',
    'DUP1',
    { to: 0 },
    'JUMPI',
    'POP',
    ANSWER,
  ],
  [PEEKER]: [INPUT, 'BALANCE', ANSWER],
};
const TRACKED = [...Object.keys(CODES), WALLET];

const space = workspace();
const { settings } = space.store.connection;
const chain = new ModelChain();
let first;
let second;

const open = async (id) => openState(id, { ...settings, fork: 'osaka' });
const ask = (to, input) => ({ to, data: word(input) });
const read = async (state, to, input) => BigInt((await state.call(ask(to, input))).data);
const sumUpTo = (number) => word((number * (number + 1)) / 2);

beforeAll(async () => {
  await chain.mine(
    ...Object.entries(CODES).map(([at, parts]) => ({ address: at, code: assemble(parts), storage: slots(600) })),
    { address: WALLET, balance: 50 },
    { address: STRANGER, balance: 1 },
  );
  first = await open((await chain.checkpoint(space.store, TRACKED)).snapshot_id);
  await chain.mine(
    { address: READER, storage: Object.entries({ 1: 77, 2: 0, 600: 5 }) },
    { address: WALLET, balance: 60 },
    { address: ECHO, code: assemble(['NUMBER', ANSWER]) },
  );
  second = await open((await chain.checkpoint(space.store, TRACKED)).snapshot_id);
});
afterAll(async () => {
  await Promise.all([first?.close(), second?.close()]);
  await space.close();
});

describe('state.call', () => {
  test('gives the output, the gas used and the logs, and keeps no change', async () => {
    const call = { to: ECHO, from: WALLET, value: 50n, gas: 100_000 };
    const beforeGas = 21_000 + 11 + 8 + (375 + 375 + 8 * 32) + 2;
    const expected = {
      data: word(100_000 - beforeGas),
      gasUsed: BigInt(beforeGas + 12),
      logs: [{ address: ECHO, topics: [word(WALLET)], data: word(50) }],
    };
    expect([await first.call(call), await first.call(call)]).toEqual([expected, expected]);
  });

  test('throws a revert with its data, and names an untracked account', async () => {
    const reverted = await first.call(ask(READER, 900)).catch((error) => error);
    expect(reverted).toBeInstanceOf(RevertError);
    expect(reverted.data).toBe(word(900));
    const refused = await first.call(ask(PEEKER, STRANGER)).catch((error) => error);
    expect(refused).toBeInstanceOf(UntrackedCallError);
    expect(refused.addresses).toEqual([STRANGER]);
  });

  test.each([
    [null, 'bad_input', 'object'],
    [READER, 'bad_input', 'object'],
    [{}, 'bad_input', '`to`'],
    [{ to: '0x12' }, 'bad_address', 'not an address'],
    [{ to: READER, input: '0x' }, 'unknown_option', 'no field "input"'],
    [{ to: READER, data: '0x123' }, 'bad_input', 'whole bytes'],
    [{ to: READER, data: '0xzz' }, 'bad_input', 'whole bytes'],
    [{ to: READER, data: Uint8Array.of(1) }, 'bad_input', 'whole bytes'],
    [{ to: READER, value: -1n }, 'bad_input', '`value`'],
    [{ to: READER, value: 2n ** 256n }, 'bad_input', '`value`'],
    [{ to: READER, gas: 1.5 }, 'bad_input', '`gas`'],
    [{ to: READER, gas: 20_000 }, 'invalid_call', 'intrinsic gas too low'],
    [{ to: READER, gas: 22_000 }, 'execution_failed', 'out of gas'],
    [{ to: ECHO, from: WALLET, value: 51 }, 'invalid_call', 'insufficient funds'],
  ])('and callMany refuse %o', async (call, code, words) => {
    const refusal = { code, message: expect.stringContaining(words) };
    await expect(first.call(call)).rejects.toMatchObject(refusal);
    await expect(first.callMany([ask(READER, 1), call])).rejects.toMatchObject(refusal);
  });

  test('a closed state ends the calls that run, and takes no more', async () => {
    const state = await open('latest');
    const running = Promise.allSettled([state.call(ask(SUMMER, 2 ** 40)), state.callMany([ask(SUMMER, 2 ** 40)])]);
    await state.close();
    expect((await running).map(({ reason }) => reason.code)).toEqual(['closed', 'closed']);
    await expect(state.call(ask(READER, 1))).rejects.toMatchObject({ code: 'closed' });
    await expect(state.callMany([])).rejects.toMatchObject({ code: 'closed' });
  });
});

describe('state.callMany', () => {
  // Enough work for other threads to take a share, and for the loop to be compiled.
  const numbers = Array.from({ length: 6000 }, (_, at) => at % 600);
  const calls = numbers.map((number, at) => (at % 7 ? ask(SUMMER, 1000 + number) : ask(READER, number)));

  test('gives each result in the place of its call', async () => {
    const expected = numbers.map((number, at) => (at % 7 ? sumUpTo(1000 + number) : word(number + 1)));
    for (const _ of [1, 2]) expect((await first.callMany(calls)).map(({ data }) => data)).toEqual(expected);
    expect(await first.callMany([])).toEqual([]);
  });

  test('fails as the first call that fails, whichever ends first', async () => {
    const failing = calls.with(5000, ask(READER, 900)).with(5001, { to: READER, gas: 1 });
    await expect(first.callMany(failing)).rejects.toMatchObject({ name: 'RevertError', data: word(900) });
    await expect(first.callMany(failing.with(4999, ask(PEEKER, STRANGER)))).rejects.toMatchObject({
      addresses: [STRANGER],
    });
  });

  test('takes only an array, without holes', async () => {
    for (const wrong of [ask(READER, 1), Array(2)])
      await expect(first.callMany(wrong)).rejects.toMatchObject({ code: 'bad_input' });
  });
});

describe('state that is warm from another block', () => {
  test('is never stale, in either direction', async () => {
    const seen = (state) =>
      Promise.all([
        ...[1, 2, 3, 600].map((slot) => read(state, READER, slot).catch((error) => error.name)),
        read(state, STILL, 1),
        read(state, PEEKER, WALLET),
        state.call({ to: ECHO }).then(({ logs }) => logs.length),
      ]);
    for (const _ of [1, 2]) {
      expect(await seen(first)).toEqual([2n, 3n, 4n, 'RevertError', 2n, 50n, 1]);
      expect(await seen(second)).toEqual([77n, 'RevertError', 4n, 5n, 2n, 60n, 0]);
    }
    expect(await read(second, ECHO, 0)).toBe(1n);
  });

  test('does not answer for an account that this checkpoint lacks', async () => {
    const run = space.store.sibling(`${space.database}_fewer`);
    const { snapshot_id } = await chain.checkpoint(run, [PEEKER]);
    await using fewer = await openState(snapshot_id, {
      ...settings,
      database: `${space.database}_fewer`,
      checkpointDatabase: `${space.database}_fewer`,
      fork: 'osaka',
    });
    for (const [call, lacking] of [
      [ask(STILL, 1), STILL],
      [ask(PEEKER, WALLET), WALLET],
    ]) {
      await second.call(call);
      await expect(fewer.call(call)).rejects.toMatchObject({ addresses: [lacking] });
    }
  });
});

describe('the build', () => {
  test.each([
    ['ecrecover', 1, [1, 27, 1, 2].map((value) => word(value).slice(2)).join('')],
    ['a pairing', 8, ''],
    ['a KZG proof', 10, KZG_OF_ZERO.slice(2)],
  ])('of the CLI runs %s', async (_, precompile, input) => {
    const call = { to: address(precompile), data: `0x${input}` };
    const { data } = await space.ok('call', 'latest', call.to, call.data, '--fork', 'osaka');
    expect(BigInt(data)).toBeGreaterThan(0n);
    expect(data).toBe((await second.call(call)).data);
  });

  test('of the CLI gives a slow call a thread', async () => {
    const { data } = await space.ok('call', 'latest', SUMMER, word(900_000), '--fork', 'osaka');
    expect(data).toBe(sumUpTo(900_000));
  });

  test.each([
    ['library', ''],
    ['CLI', 'cli/lib/'],
  ])('of the %s compiles hot code on a thread, and lets the process end', async (_, folder) => {
    const load = (path) =>
      `await import('${pathToFileURL(assetPath(`dist/${folder}${path}.js`))}').then((all) => all.default ?? all)`;
    const script = `const { ethCall } = ${load('evm/eth-call')};
      const { threadEngine } = ${load('evm/engine/thread-engine')};
      const view = { chainId: 56, header: ${JSON.stringify(headerOf())}, accounts: [], cachedAccount() {} };
      const call = () => ethCall(view, ${JSON.stringify(ask(SUMMER, 2000))}, { '${SUMMER}': { code: '${assemble(CODES[SUMMER])}' } });
      for (let turn = 0; turn < 20; turn++) await call();
      await threadEngine().code.idle;
      console.log(threadEngine().code.compilations > 0, await call());`;
    const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', script], {
      timeout: 50_000,
    });
    expect(stdout.trim()).toBe(`true ${sumUpTo(2000)}`);
  });
});
