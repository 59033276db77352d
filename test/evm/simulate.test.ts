import { writeFileSync } from 'node:fs';
import { createPublicClient, encodeFunctionData, parseAbi } from 'viem';
import { privateKeyToAccount } from 'viem/accounts';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { BEACON_ROOTS, PRAGUE_QUEUES } from '../../src/chain/rules/descriptions.js';
import { HISTORY } from '../../src/chain/rules/fork-reads.js';
import { DEV_ACCOUNT, hasGeth } from '../support/geth.js';
import { quantity } from '../support/hex.mjs';
import { address, word } from '../support/model-chain.js';
import { returning } from './blocks.js';
import {
  ACTOR,
  ACTOR_ABI,
  act,
  askerOf,
  askUrl,
  CHILD_INIT,
  DELEGATOR,
  MORTAL,
  STRANGER,
  simulatedChain,
  TWIN,
} from './simulated-chain.js';

const signer = privateKeyToAccount(word(77));
const SIGNER = signer.address.toLowerCase();
async function authorization(fields) {
  const { address, chainId, nonce, yParity, r, s } = await signer.signAuthorization({
    address: TWIN,
    chainId: 1337,
    nonce: 0,
    ...fields,
  });
  return {
    address,
    ...Object.fromEntries(
      Object.entries({ chainId, nonce, yParity, r, s }).map(([name, value]) => [name, quantity(BigInt(value))]),
    ),
  };
}

const BLOB = `0x01${word(1).slice(4)}`;
const FEES = { maxFeePerGas: '0x77359400', maxPriorityFeePerGas: '0x5' };
const END = encodeFunctionData({ abi: parseAbi(['function end(address)']), args: [TWIN] });
const relay = (to, data, value = 0n) => ({ data: act('relay', to, value, data) });
const sent = (fields) => ({ from: DEV_ACCOUNT, to: ACTOR, ...fields });
const PUT = { data: act('put', 2n, 5n) };

/** Each is a call, and perhaps state overrides. */
const CALLS = {
  'a payment': [{ to: STRANGER, value: '0x5' }],
  'a payment to oneself': [{ to: DEV_ACCOUNT, value: '0x5' }],
  'a read': [{ data: act('values', 1n) }],
  'a new slot': [PUT],
  'a refund': [{ data: act('put', 1n, 0n) }],
  'a slot that an inner call clears again': [{ data: act('flip', 3n) }],
  'fees and a value': [{ ...PUT, ...FEES, value: '0x3' }],
  'a gas price': [{ ...PUT, gasPrice: '0x77359400' }],
  'an access list': [{ ...PUT, accessList: [{ address: TWIN, storageKeys: [word(4)] }] }],
  'forty frames, which each keep a 64th': [{ data: act('dive', 40n) }],
  'a demand for gas that is not used': [{ data: act('demand', 3_000_000n) }],
  'much data and little work': [{ to: STRANGER, data: `0x${'11'.repeat(3000)}` }],
  'an inner write and payment': [relay(TWIN, act('put', 1n, 6n), 4n)],
  'an inner payment to a new account': [relay(STRANGER, '0x', 4n)],
  'an inner payment above the balance': [relay(TWIN, '0x', 10n ** 20n)],
  'an inner revert': [relay(TWIN, act('fail', 0n), 4n)],
  'an inner invalid opcode': [relay(TWIN, act('fail', 2n))],
  'a call to a delegating account': [relay(DELEGATOR, act('put', 1n, 6n))],
  'a delegatecall': [{ data: act('borrow', TWIN, PUT.data), value: '0x2' }],
  'a static call': [{ data: act('peek', TWIN, act('values', 1n)) }],
  'a precompile': [relay(address(2), '0x1234')],
  'a look at another account': [{ data: act('look', MORTAL) }],
  'a contract that is made and destroyed': [{ data: act('spawn'), value: '0x9' }],
  'an old contract that destroys itself': [relay(MORTAL, END)],
  'a creation': [{ to: null, data: CHILD_INIT, value: '0x1' }],
  'a creation that reverts': [{ to: null, data: '0x60016000fd' }],
  'a revert with a reason': [{ data: act('fail', 0n) }],
  'a custom error': [{ data: act('fail', 1n) }],
  'an invalid opcode': [{ data: act('fail', 2n), gas: '0x100000' }],
  'too little gas': [{ data: act('dive', 40n), gas: '0x5480' }],
  'a sender who cannot pay': [{ from: STRANGER, value: '0x1' }],
  'state overrides': [
    { from: STRANGER, value: '0x1', ...PUT },
    { [STRANGER]: { balance: '0x9', nonce: '0x4' }, [ACTOR]: { state: { [word(0)]: word(1) } } },
  ],
};

const LATER_CALLS = {
  'an authorization': [{ ...relay(SIGNER, PUT.data), authorizationList: [await authorization()] }],
  'authorizations that are void': [
    { ...PUT, authorizationList: [await authorization({ nonce: 3 }), await authorization({ chainId: 0, nonce: 9 })] },
  ],
  'a blob': [{ ...PUT, ...FEES, blobVersionedHashes: [BLOB], maxFeePerBlobGas: '0x9' }],
};

/** The first two show all that differs between forks. */
const TRACERS = [
  ['callTracer', { withLog: true }],
  ['prestateTracer', { diffMode: true }],
  ['callTracer', {}],
  ['callTracer', { withLog: true, onlyTopCall: true }],
  ['prestateTracer', {}],
  ['prestateTracer', { disableCode: true, disableStorage: true, includeEmpty: true }],
  ['prestateTracer', { diffMode: true, disableCode: true, disableStorage: true }],
];

const BLOCK = {
  time: '0x7fffffff',
  gasLimit: '0x2000000',
  feeRecipient: STRANGER,
  prevRandao: word(9),
  baseFeePerGas: '0x11',
  blobBaseFee: '0x22',
};
const MOVED = { [address(2)]: { movePrecompileToAddress: address(0xcc0000), code: returning('602a') } };
const hashing = [relay(address(2), '0x12'), relay(address(0xcc0000), '0x12')].map(sent);
const CONTEXT = sent({ data: act('context') });
const BLOB_FEE = { to: null, from: DEV_ACCOUNT, data: returning('4a'), gas: '0x100000' };
const FREE_BLOB = sent({ blobVersionedHashes: [BLOB], to: TWIN });

/** geth's simulated blocks, without what depends on a state root or on the end of a block. */
function withoutRoots(blocks) {
  const unknown = ['hash', 'stateRoot', 'size', 'requestsHash', 'blockAccessListHash'];
  const known = JSON.parse(JSON.stringify(blocks, (name, value) => (name === 'blockHash' ? undefined : value)));
  return known.map((block, at) =>
    Object.fromEntries(
      Object.entries(block).filter(([name]) => !unknown.includes(name) && (at === 0 || name !== 'parentHash')),
    ),
  );
}

describe.skipIf(!hasGeth).each(['osaka', 'amsterdam', 'shanghai'])('simulations beside geth on %s', (fork) => {
  const calls = { ...CALLS, ...(fork !== 'shanghai' && LATER_CALLS) };
  let chain;
  let ask;
  let head;

  beforeAll(async () => {
    chain = await simulatedChain(fork);
    ask = askerOf(chain.state);
    head = chain.state.header;
  });
  afterAll(() => chain?.close());

  /** Gives our reply. Where geth refuses, so must we, for a cause that its message has too. */
  async function expectSame(method, params, adapt = (result) => result) {
    const [theirs, ours] = await Promise.all([askUrl(chain.geth.url, method, ...params), ask(method, ...params)]);
    const what = `${method} ${JSON.stringify(params.at(-1))?.slice(0, 200)}`;
    if (!theirs.error) {
      expect.soft(ours, what).toEqual({ result: adapt(theirs.result) });
      return ours;
    }
    const { code, message, data } = theirs.error;
    expect.soft(ours.error?.code, `${what}: ${message}`).toBe(code === -32603 ? -32000 : code);
    const cause = ours.error?.message.replace(/^failed with \d+ gas: /, '').replace(/(:| \(| 0x).*/s, '');
    expect.soft(message, what).toContain(cause);
    if (code === 3) expect.soft(ours.error?.data).toBe(data);
    return ours;
  }
  const simulate = (blockStateCalls, options) =>
    expectSame('eth_simulateV1', [{ blockStateCalls, ...options }], withoutRoots);

  test.each(Object.entries(calls))('estimates, lists, traces and simulates %s', async (_, [fields, stateOverrides]) => {
    const call = sent(fields);
    const { result: gas } = await expectSame('eth_estimateGas', [call, 'latest', stateOverrides ?? {}]);
    if (gas) expect(await ask('eth_call', { ...call, gas }, 'latest', stateOverrides)).toHaveProperty('result');
    await expectSame('eth_createAccessList', [call, 'latest', stateOverrides ?? {}]);
    for (const [tracer, tracerConfig] of fork === 'osaka' ? TRACERS : TRACERS.slice(0, 2))
      await expectSame('debug_traceCall', [call, 'latest', { tracer, tracerConfig, stateOverrides }]);
    await simulate([{ calls: [call], stateOverrides }], { traceTransfers: true, returnFullTransactions: true });
  });

  test('block overrides reach a call, an estimate and a trace', async () => {
    const blockOverrides = { ...BLOCK, number: '0x1234' };
    const stateOverrides = { [TWIN]: { code: BLOB_FEE.data } };
    for (const call of [CONTEXT, { ...CONTEXT, ...FEES }, ...(fork === 'shanghai' ? [] : [BLOB_FEE, FREE_BLOB])]) {
      await expectSame('eth_call', [call, 'latest', stateOverrides, blockOverrides]);
      await expectSame('eth_estimateGas', [call, 'latest', stateOverrides, blockOverrides]);
      await expectSame('debug_traceCall', [call, 'latest', { tracer: 'callTracer', stateOverrides, blockOverrides }]);
    }
  });

  test('a precompile moves, in a simulation for one block', async () => {
    for (const call of hashing) await expectSame('eth_call', [call, 'latest', MOVED]);
    await expectSame('eth_call', [CONTEXT, 'latest', { [TWIN]: { movePrecompileToAddress: STRANGER } }]);
    await expectSame('eth_call', [CONTEXT, 'latest', { ...MOVED, [address(0xcc0000)]: { nonce: '0x1' } }]);
    await simulate([{ stateOverrides: MOVED, calls: hashing }, { calls: hashing }]);
  });

  test('blocks build on one another, across gaps and with withdrawals', async () => {
    const all = Object.values(calls).flatMap(([fields]) => (fields.from ? [] : [sent(fields)]));
    const withdrawals = [{ index: '0x1', validatorIndex: '0x2', address: STRANGER, amount: '0x3' }];
    const look = sent({ data: act('look', STRANGER) });
    for (const traceTransfers of [false, true]) {
      const blocks = [
        { calls: [...all, sent({ data: act('hashOf', 1n) })] },
        {
          blockOverrides: { ...BLOCK, number: quantity(head.number + 5), withdrawals },
          calls: [CONTEXT, look, ...(fork === 'shanghai' ? [] : [BLOB_FEE])],
        },
        { calls: [CONTEXT, look, sent({ data: act('values', 2n) })] },
      ];
      expect((await simulate(blocks, { traceTransfers })).result).toHaveLength(6);
    }
  });

  test('validation charges fees that follow from the block before', async () => {
    const paying = [PUT, CONTEXT, { data: act('look', DEV_ACCOUNT) }].map((fields) => sent({ ...fields, ...FEES }));
    const blobs = { ...paying[0], blobVersionedHashes: Array(6).fill(BLOB), maxFeePerBlobGas: '0x99' };
    const blocks = [
      { blockOverrides: { gasLimit: '0x40000', baseFeePerGas: '0x10000' }, calls: paying },
      { blockOverrides: { gasLimit: '0x4000000' }, calls: fork === 'shanghai' ? paying : Array(4).fill(blobs) },
      { calls: paying },
      {},
    ];
    expect((await simulate(blocks, { validation: true, returnFullTransactions: true })).result).toHaveLength(4);
  });

  test("a simulation that is not valid has geth's code", async () => {
    const one = (fields) => [{ calls: [sent({ ...FEES, ...fields })] }];
    const invalid = [
      one({ nonce: '0x0' }),
      one({ nonce: '0xffff' }),
      one({ maxFeePerGas: '0x5' }),
      one({ maxPriorityFeePerGas: '0xffffffffff' }),
      one({ gas: '0x100' }),
      one({ from: STRANGER }),
      one({ to: null, data: `0x${'00'.repeat(140_000)}` }),
      [{ blockOverrides: { gasLimit: '0x6000' }, calls: [sent({ ...FEES, gas: '0x7000' })] }],
      [{ blockOverrides: { number: quantity(head.number) } }],
      [{ blockOverrides: { number: quantity(head.number + 257) } }],
      [{ blockOverrides: { time: quantity(head.timestamp) } }],
      [{ blockOverrides: { difficulty: '0x1' } }],
      [{ calls: Array(5001).fill({}) }],
      Array(257).fill({}),
      [],
      ...(fork === 'osaka' ? [one({ gas: '0x1000001' })] : []),
    ];
    for (const blocks of invalid) expect(await simulate(blocks, { validation: true })).toHaveProperty('error');
  });

  if (fork !== 'osaka') return;

  describe('as on any fork', () => {
    const reasonOf = async (reply) => (await reply).error?.data.reason;
    const inBlocks = (...blocks) => ask('eth_simulateV1', { blockStateCalls: blocks.map((calls) => ({ calls })) });
    const stored = (number) => sent({ to: HISTORY.address, data: word(number) });

    test('the system calls that open a block are seen', async () => {
      const root = sent({ to: BEACON_ROOTS.address, data: word(head.timestamp + 12) });
      const { result } = await simulate([
        { blockOverrides: { beaconRoot: word(0xbeac) }, calls: [root, stored(head.number)] },
        { calls: [root, stored(head.number), stored(head.number - 1)] },
      ]);
      expect(result[1].calls.map(({ returnData }) => returnData)).toEqual([word(0xbeac), head.hash, head.parentHash]);
    });

    test('what depends on a simulated state root or on the end of a block is refused', async () => {
      expect(await reasonOf(inBlocks([], [sent({ data: act('hashOf', 1n) })]))).toBe('unproven_block_hash');
      expect(await reasonOf(inBlocks([], [stored(head.number + 1)]))).toBe('unproven_block_hash');
      expect(await reasonOf(inBlocks([], [sent({ to: PRAGUE_QUEUES[0].address })]))).toBe('unknown_system_call');
    });

    test('untracked state is refused by every method, and an untracked sender leaves out the hashes', async () => {
      const alone = askerOf(chain.alone);
      const call = sent(relay(STRANGER, '0x12'));
      const requests = [
        ['eth_estimateGas', call],
        ['eth_createAccessList', call],
        ['eth_simulateV1', { blockStateCalls: [{ calls: [call] }] }],
        ...TRACERS.map(([tracer, tracerConfig]) => ['debug_traceCall', call, 'latest', { tracer, tracerConfig }]),
      ];
      for (const request of requests) expect(await reasonOf(alone(...request))).toBe('untracked_account');
      const { result } = await alone('eth_simulateV1', {
        blockStateCalls: [{ calls: [sent({ ...PUT, from: STRANGER })] }],
      });
      expect(result[0].calls[0]).toMatchObject({ status: '0x1', logs: [{ address: ACTOR }] });
      expect(JSON.stringify(result)).not.toMatch(/transactions|transactionHash/);
    });

    test('other tracers and unknown overrides are refused by name', async () => {
      for (const settings of [{}, { tracer: '4byteTracer' }])
        expect((await ask('debug_traceCall', CONTEXT, 'latest', settings)).error.message).toMatch(/"callTracer" or/);
      expect((await ask('eth_call', CONTEXT, 'latest', {}, { coinbase: TWIN })).error.message).toMatch(/coinbase/);
    });

    test('hostile code cannot make a reply large, and a deep trace arrives whole', async () => {
      const trace = (code) =>
        ask('debug_traceCall', sent({}), 'latest', { tracer: 'callTracer', stateOverrides: { [ACTOR]: { code } } });
      // It calls an account without code for ever, with a megabyte of input.
      expect(await reasonOf(trace(`0x5b5f5f621000005f73${STRANGER.slice(2)}5afa505f56`))).toBe('reply_too_large');
      const stateOverrides = { [ACTOR]: { code: '0x620200005ff3' } };
      const blockStateCalls = [{ stateOverrides, calls: Array(200).fill(sent({})) }];
      expect(await reasonOf(ask('eth_simulateV1', { blockStateCalls }))).toBe('reply_too_large');
      const settings = { tracer: 'callTracer', stateOverrides: { [ACTOR]: { code: '0x5f5f5f5f5f305af1' } } };
      await expectSame('debug_traceCall', [sent({}), 'latest', settings]);
    });

    test("viem's actions work through the library's transport", async () => {
      const client = createPublicClient({ transport: chain.alone.transport });
      const call = { account: DEV_ACCOUNT, to: ACTOR, ...relay(TWIN, PUT.data) };
      const request = sent({ data: call.data });
      expect(await client.estimateGas(call)).toBe(BigInt(await chain.geth.call('eth_estimateGas', request)));
      const { accessList } = await chain.geth.call('eth_createAccessList', request);
      expect((await client.createAccessList(call)).accessList).toEqual(accessList);
      const calls = [
        ['put', 1n, 5n],
        ['values', 1n],
        ['fail', 1n],
      ].map(([functionName, ...args]) => ({ to: ACTOR, abi: ACTOR_ABI, functionName, args }));
      const expected = [{ result: 11n, logs: [{ address: ACTOR }] }, { result: 5n }, { status: 'failure' }];
      const [block] = await client.simulateBlocks({ blocks: [{ calls, blockOverrides: { prevRandao: 7n } }] });
      expect(block).toMatchObject({ number: BigInt(head.number + 1), calls: expected });
      expect((await client.simulateCalls({ account: DEV_ACCOUNT, calls })).results).toMatchObject(expected);
    });

    test('`call` prints a tree, and names errors without their control characters', async () => {
      const { space } = chain;
      writeFileSync(space.path('abi.json'), JSON.stringify({ abi: ACTOR_ABI }));
      const [declared, failed, passed] = await Promise.all([
        space.fails(2, 'call', 'latest', ACTOR, 'fail(uint256); error Refused(uint256 why, string)', 1),
        space.fails(2, 'call', 'latest', ACTOR, 'fail(uint256)', 1, '--trace', '--abi', 'abi.json'),
        space.ok('call', 'latest', ACTOR, 'relay(address,uint256,bytes)(bool)', TWIN, 0, PUT.data, '--trace'),
      ]);
      const note = String.raw`"a\u001b[2J\u009bb"`;
      expect(declared).toBe(`error: execution reverted: Refused(why: 7, ${note})\n`);
      expect(failed.replace(/\d+ gas/, 'N gas').split('\n')).toEqual([
        `CALL ${ACTOR} fail(how: 1) [N gas]`,
        `  execution reverted: Refused(why: 7, note: ${note})`,
        `error: execution reverted: Refused(why: 7, note: ${note})`,
        '',
      ]);
      expect(passed).toMatchObject({ result: true, trace: { calls: [{ to: TWIN, gas_used: expect.any(String) }] } });
    });
  });
});
