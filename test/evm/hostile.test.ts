// Code that uses all its gas to take as much time or memory as it can.
import { setMaxListeners } from 'node:events';
import { describe, expect, test } from 'vitest';
import { callOn } from '../../src/evm/direct-call.js';
import { address } from '../support/hex.mjs';
import { bareView, evaluate, runCode, TARGET } from './blocks.js';
import { assemble } from './random-code.js';

const PATIENT = { timeoutMs: 150_000 };
const forever = (...body) => [{ label: 0 }, body, { to: 0 }, 'JUMP'];
/** Repeats the body, and returns with little gas left. */
const untilSpent = (...body) => [{ label: 0 }, body, 1_000_000n, 'GAS', 'GT', { to: 0 }, 'JUMPI'];
const callingItself = [0n, 0n, 0n, 0n, 0n, 'ADDRESS', 'GAS', 'CALL'];

const run = async (parts, view = bareView({ codes: { [TARGET]: assemble(parts) } })) =>
  callOn(view, { to: TARGET }, PATIENT);

test.each([
  ['jumps', forever()],
  ['divisions', forever(2n ** 200n + 7n, 'GAS', 'NOT', 'DUP1', 'MULMOD', 'POP')],
  ['hashes', forever('GAS', 0n, 'MSTORE', 10_000n, 0n, 'KECCAK256', 'POP')],
])('twenty calls that loop on %s do not hold up a quick one', async (_, parts) => {
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const [view, code] = [bareView(), assemble(parts).slice(2)];
  let ended = 0;
  const loops = Array.from({ length: 20 }, () =>
    runCode(view, code, { ...PATIENT, signal: () => stop.signal }).finally(() => ended++),
  );
  const outcomes = Promise.allSettled(loops);
  await new Promise(setImmediate);
  expect(await evaluate(view, '46')).toBe(56n);
  // Their gas ends them, and on a loaded machine that can come first for a few.
  const endedBefore = ended;
  expect(endedBefore).toBeLessThan(5);
  stop.abort(new Error('gone'));
  expect((await outcomes).filter(({ reason }) => reason.message === 'gone')).toHaveLength(20 - endedBefore);
});

describe('gas bounds memory, and the next call works', () => {
  const expectWorking = async () => expect(await evaluate(bareView(), '6007600602')).toBe(42n);

  test.each([
    ['a word at 4 GiB', [2n ** 32n, 'MLOAD'], 'out of gas'],
    ['a word past 64 bits', [2n ** 64n, 'MLOAD'], 'gas uint64 overflow'],
    ['a reply of 1 GiB', [2n ** 30n, 0n, 'RETURN'], 'out of gas'],
    ['memory that keeps growing', forever('MSIZE', 4096n, 'ADD', 'MLOAD', 'POP'), 'out of gas'],
    ['a stack that keeps growing', forever('GAS'), 'stack limit reached'],
    ['endless logs', forever(2n ** 16n, 0n, 'LOG0'), 'out of gas'],
  ])('%s fails', async (_, parts, reason) => {
    await expect(run(parts)).rejects.toMatchObject({
      code: 'execution_failed',
      message: expect.stringContaining(reason),
    });
    await expectWorking();
  });

  test.each([
    ['200 kB in each frame of a recursion', [200_000n, 'MLOAD', callingItself]],
    ['a new transient slot in each turn', untilSpent('GAS', 'GAS', 'TSTORE')],
    ['a copy of 1 MB by a precompile in each turn', untilSpent(0n, 0n, 1_000_000n, 0n, 4n, 'GAS', 'STATICCALL', 'POP')],
  ])('%s fits', async (_, parts) => {
    expect((await run(parts)).gasUsed).toBeGreaterThan(10_000_000n);
    await expectWorking();
  });

  test.each([
    [0n, 100_000],
    [2n ** 16n, 90],
  ])('logs of %i bytes all arrive', async (length, least) => {
    const { logs } = await run(untilSpent(length, 0n, 'LOG0'));
    expect(logs.length).toBeGreaterThan(least);
    expect(logs.at(-1)).toEqual({ address: TARGET, topics: [], data: `0x${'00'.repeat(Number(length))}` });
    await expectWorking();
  });

  test('data beyond the memory of the engine is refused by name', async () => {
    const call = { to: address(4), data: `0x${'00'.repeat(2 ** 24 + 1)}` };
    await expect(async () => callOn(bareView(), call)).rejects.toMatchObject({ code: 'call_too_large' });
    await expectWorking();
  });
});
