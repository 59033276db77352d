import { setMaxListeners } from 'node:events';
import { describe, expect, test } from 'vitest';
import { UnreachableError } from '../../src/chain/errors.js';
import { rulesOf } from '../../src/chain/rules/fork-rules.js';
import { abiCall } from '../../src/evm/abi/call.js';
import { RevertError } from '../../src/evm/errors.js';
import { ethCall } from '../../src/evm/eth-call.js';
import { address, word } from '../support/model-chain.js';
import { BSC_OSAKA, BSC_PRAGUE, bareView, evaluate, gasOfCalling, runCode, TARGET } from './blocks.js';

describe('fork rules', () => {
  test.each([
    ['istanbul', { number: 31_302_047, time: 1693000000, appended: 0 }],
    ['london', { number: 31_302_048, time: 1693000000, appended: 1 }],
    ['shanghai', { time: 1718863499, appended: 1 }],
    ['cancun', { time: BSC_PRAGUE - 1, appended: 5 }],
    ['prague', { time: BSC_OSAKA - 1 }],
    ['osaka', { chainId: 97, time: 1774319400 }],
    ['paris', { chainId: 1, number: 15_537_394, time: 1663224179, appended: 1 }],
    ['prague', { chainId: 1, time: 1764798550 }],
    ['osaka', { chainId: 1, time: 1800974422 }],
    ['amsterdam', { chainId: 1, time: 1800974423, appended: 8 }],
    ['amsterdam', { chainId: 9, appended: 8 }],
    ['berlin', { chainId: 9, appended: 0 }],
    ['london', { chainId: 9, appended: 1, cancunTime: null }],
    ['shanghai', { chainId: 9, appended: 2, cancunTime: null }],
    ['cancun', { chainId: 9, appended: 2, cancunTime: 0 }],
    ['cancun', { chainId: 9, appended: 4, cancunTime: null }],
    ['cancun', { chainId: 9, appended: 4 }],
    ['prague', { chainId: 9, time: BSC_PRAGUE, cancunTime: 0 }],
  ])('finds %s for %j', (fork, block) => {
    expect(rulesOf(bareView(block))).toMatchObject({ fork, exact: true });
  });

  test.each([{ chainId: 1, number: 4_369_999, time: 1508131303 }, { appended: 7 }])('refuses %j', async (block) => {
    await expect(runCode(bareView(block), '00')).rejects.toMatchObject({ code: 'unsupported_fork' });
  });

  test("opcode 0x44 is BSC's difficulty, and the mixHash of a merged chain", async () => {
    expect(await evaluate(bareView(), '44')).toBe(2n);
    expect(await evaluate(bareView({ chainId: 1, difficulty: 0 }), '44')).toBe(750n);
  });

  test.each(['ef0100', `ef0100${'11'.repeat(21)}`])('the malformed delegation %s is refused by name', async (code) => {
    const overrides = { [TARGET]: { code: `0x${gasOfCalling(0xbad)}` }, [address(0xbad)]: { code: `0x${code}` } };
    for (const to of [TARGET, address(0xbad)])
      await expect(ethCall(bareView(), { to }, overrides)).rejects.toMatchObject({ code: 'bad_delegation' });
  });

  test('P256VERIFY costs 3,450 gas less on BSC before Osaka', async () => {
    const [before, after] = await Promise.all(
      [BSC_OSAKA - 1, BSC_OSAKA].map((time) => evaluate(bareView({ time }), gasOfCalling(0x100))),
    );
    expect([after - before, after / 1000n]).toEqual([3450n, 7n]);
  });

  test.each([
    [56, 0x64],
    [56, 0x69],
    [42161, 0x64],
  ])('on chain %i the precompile %i is an error, even where the caller ignores failure', async (chainId, number) => {
    await expect(evaluate(bareView({ chainId }), gasOfCalling(number))).rejects.toMatchObject({
      code: 'unsupported_precompile',
      message: expect.stringContaining(address(number)),
    });
  });

  test("SLOTNUM gives the header's slot from Amsterdam on", async () => {
    expect(await evaluate(bareView({ chainId: 9, appended: 8 }), '4b')).toBe(9n);
    await expect(evaluate(bareView(), '4b')).rejects.toThrow('invalid opcode');
  });

  test("BLOBBASEFEE follows the chain's schedule, and is an error where that is not known", async () => {
    const excess = 3338477 * 5;
    expect(await evaluate(bareView({ excess }), '4a')).toBe(BigInt(Math.floor(Math.exp(5))));
    await expect(evaluate(bareView({ chainId: 9, excess }), '4a')).rejects.toMatchObject({ code: 'unknown_blob_fee' });
  });
});

describe('limits and failures', () => {
  // Each turn asks BLAKE2F for 2^24 rounds, during which the thread cannot yield.
  const ENDLESS = '60016000535b60008060d58160095afa50600556';
  // 2^16 rounds are too many for the caller's thread.
  const NEEDS_THREAD = '600160015360008060d58160095afa50';

  test('calls that loop hold up no other call, and stop when aborted', async () => {
    const stop = new AbortController();
    let ended = 0;
    const options = { signal: () => stop.signal, timeoutMs: 600_000 };
    const loops = [1, 2, 3].map(() => runCode(bareView(), ENDLESS, options).finally(() => ended++));
    expect(await runCode(bareView(), '4660005260206000f3', options)).toBe(word(56));
    expect(ended).toBe(0);
    stop.abort(new Error('gone'));
    await Promise.all(loops.map((loop) => expect(loop).rejects.toThrow('gone')));
  });

  test("one caller's endless calls leave threads for another's", async () => {
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const stuck = { ...bareView(), account: () => new Promise(() => {}) };
    const options = { signal: () => stop.signal, timeoutMs: 600_000 };
    const batch = Promise.allSettled(Array.from({ length: 16 }, () => runCode(stuck, `${NEEDS_THREAD}47`, options)));
    const slow = `${NEEDS_THREAD}4660005260206000f3`;
    const other = await runCode(bareView(), slow, { timeoutMs: 120_000 }).catch((error) => error);
    stop.abort(new Error('gone'));
    expect(other).toBe(word(56));
    expect((await batch).map(({ reason }) => reason.message)).toEqual(Array(16).fill('gone'));
  });

  test('a call past its time is a named error', async () => {
    await expect(runCode(bareView(), ENDLESS, { timeoutMs: 100 })).rejects.toMatchObject({ code: 'call_timeout' });
  });

  test('gas above the cap is lowered to it', async () => {
    const overrides = { [TARGET]: { code: '0x5a60005260206000f3' } };
    expect(await ethCall(bareView(), { to: TARGET, gas: '0xffffffffff' }, overrides)).toBe(word(50_000_000 - 21_002));
  });

  test('a failed read fails the call only if the result depends on it', async () => {
    const failure = new UnreachableError('down', 'The database is down.');
    const view = { ...bareView(), account: () => Promise.reject(failure), storageAt: () => Promise.reject(failure) };
    expect(await evaluate(view, '46')).toBe(56n);
    await expect(evaluate(view, '47')).rejects.toBe(failure);
    await expect(evaluate(view, '600054')).rejects.toBe(failure);
  });

  test.each([
    [null, {}, /The call is not valid/],
    [{ to: '0x12' }, {}, /to: .*not an address/],
    [{ data: '0x00', input: '0x01' }, {}, /differ/],
    [{ gasPrice: '0x1', maxFeePerGas: '0x1' }, {}, /both gasPrice/],
    [{ chainId: '0x1' }, {}, /for chain 1/],
    [{ authorizationList: [{}] }, {}, /authorizationList\[0\].chainId/],
    [{}, { [TARGET]: { state: {}, stateDiff: {} } }, /both given/],
    [{ to: TARGET }, { [TARGET]: { movePrecompileToAddress: address(0xabc) } }, /not a precompile/],
  ])('refuses the parameters %j and %j', async (call, overrides, message) => {
    await expect(ethCall(bareView(), call, overrides)).rejects.toThrow(message);
  });

  test('a malformed revert reason stays undecoded', () => {
    const data = `0x08c379a0${word(32).slice(2)}${'f'.repeat(64)}`;
    expect(new RevertError(data)).toMatchObject({ message: 'execution reverted', reason: undefined, data });
  });
});

describe('signatures and arguments', () => {
  test.each([
    'transfer(address,uint256)(bool)',
    'transfer(address, uint)',
    'function transfer(address to, uint256 amount) external returns (bool)',
  ])('encodes %s', (signature) => {
    expect(abiCall(signature, [TARGET, '7']).data).toBe(`0xa9059cbb${word(TARGET).slice(2)}${word(7).slice(2)}`);
  });

  test('encodes bytes alike in upper case', () => {
    const encoded = (text) => abiCall('f(bytes,bytes2)', [text, text]).data;
    expect(encoded('0XAB01')).toBe(encoded('0xab01'));
  });

  test('decodes integers as decimal strings and addresses in lower case', () => {
    const { decode } = abiCall('f()((uint8 a,address b))', []);
    expect(decode(word(18) + word(TARGET).slice(2))).toEqual(['18', TARGET]);
    expect(() => decode('0x')).toThrow(/returned nothing/);
    expect(() => decode(word(1))).toThrow(/does not fit/);
  });

  test.each([
    ['balanceOf', [], /not a signature/],
    ['f()(constructor)', [], /not a signature/],
    ['f(uint7)', ['1'], /not a signature/],
    ['f(uint256)', [], /takes 1 argument, not 0/],
    ['f(uint8)', ['256'], /Argument 1 of f: "256" does not fit in uint8/],
    ['f(uint256)', ['-1'], /does not fit/],
    ['f(uint256)', ['1.5'], /not a whole number/],
    ['f(uint256)', [''], /not a whole number/],
    ['f(bool)', ['1'], /not true or false/],
    ['f(bytes4)', ['0x01'], /8 hex digits/],
    ['f(uint8[2])', ['[1]'], /takes 2 items, not 1/],
    ['f(uint8[])', ['[1,,2]'], /not a list/],
    ['f(uint8[])', ['[1] 2'], /not a list/],
    ['f(string[])', ['["a]'], /not a list/],
    ['f((uint8,bool))', ['(1)'], /takes 2 items/],
    ['0x123', [], /whole bytes/],
    ['0x12', ['1'], /no arguments/],
  ])('refuses %s with %j', (signature, args, message) => {
    expect(() => abiCall(signature, args)).toThrow(message);
  });
});
