// The rules of other chains, from a node's replies through to a call's result.
import { createPublicClient } from 'viem';
import { afterAll, beforeAll, describe, expect, inject, onTestFinished, test, vi } from 'vitest';
import { headerFields } from '../../src/chain/header.js';
import { publish } from '../../src/checkpoint/build/publish.js';
import { ethCall } from '../../src/evm/eth-call.js';
import { writeExport } from '../../src/export/write-export.js';
import { captureProofs, importExport, openState } from '../../src/library/checked-options.js';
import { openRpc } from '../../src/net/rpc/client.js';
import { provenView } from '../../src/state/proven-view.js';
import { withFork } from '../../src/state/state-view.js';
import { withUpstream } from '../../src/state/upstream.js';
import { hasBsc, startBsc, VALIDATOR } from '../support/bsc.mjs';
import { hasGeth, startGeth } from '../support/geth.js';
import { startFinalProxy } from '../support/geth-proxy.mjs';
import { quantity } from '../support/hex.mjs';
import { address, ModelChain, word } from '../support/model-chain.js';
import { rpcFault, startRpcServer } from '../support/rpc-server.js';
import { testWorkspace } from '../support/workspace.js';
import {
  BSC_JENNER,
  CALL_OPCODES,
  CLZ,
  calling,
  evaluate,
  gasOfCalling,
  headerOf,
  nodeFork,
  outputOf,
  returning,
  TARGET,
} from './blocks.js';

const CAS20 = '0xca52000000000000000000000000000000000001';
const CAS20_FACTORY = '0xca5f000000000000000000000000000000000000';
const [TRY, NUMBER, COUNT] = [1, 2, 3].map((n) => address(0xaa0000 + n));
const CODES = {
  // Calls the address in its first argument, and returns the first word of the output and whether it succeeded.
  [TRY]: '0x6020600080806004355afa60205260406000f3',
  [NUMBER]: returning('43'),
  [COUNT]: returning(CLZ),
  [CAS20]: '0xef',
  [address(0x64)]: '0xfe',
};
const tryCall = (at) => ['call', 'latest', TRY, 'f(address)(uint256,bool)', address(at)];

/** A node of any chain that holds `CODES`. `block` is for `headerOf`. */
async function startNode(chainId, block = {}, methods = {}) {
  const chain = new ModelChain();
  async function mine(...changes) {
    const number = await chain.mine(...changes);
    const { parentHash, stateRoot } = chain.headers[number];
    chain.headers[number] = headerOf({ ...block, number, parentHash, stateRoot });
  }
  await mine(...Object.entries(CODES).map(([address, code]) => ({ address, code })));
  const numberOf = (tag) => (/^0x/.test(tag) ? Number(tag) : chain.head);
  // The model has one trie for all proofs.
  let turn = Promise.resolve();
  const proven = (account, tag) => {
    turn = turn.then(async () => (await chain.bundle([account], numberOf(tag))).accounts[0]);
    return turn;
  };
  const server = await startRpcServer({
    eth_chainId: () => quantity(chainId),
    eth_blockNumber: () => quantity(chain.head),
    eth_getBlockByNumber: (tag) =>
      numberOf(tag) > chain.head ? null : { ...headerFields(chain.headers[numberOf(tag)].rlp), transactions: [] },
    eth_getCode: async (account, tag) => (await proven(account, tag)).code,
    eth_getProof: async (account, _, tag) => ({ accountProof: (await proven(account, tag)).proof, storageProof: [] }),
    ...methods,
  });
  onTestFinished(() => server.close());
  return { ...server, mine };
}

/** An eth_config reply. */
function configOf(fork, activationTime = 0) {
  const precompiles = Object.fromEntries(nodeFork(fork).precompiles.map((at, index) => [`NAME_${index}`, at]));
  return {
    current: { activationTime, precompiles, blobSchedule: { baseFeeUpdateFraction: 5007716 } },
    next: null,
    last: null,
  };
}

describe('from `sync` to `call`', () => {
  test("on Jenner, 0x70 gives the block's milliseconds and CAS20 is refused", async (context) => {
    const [space, node] = [testWorkspace(context), await startNode(56, { time: BSC_JENNER + 100, mixHash: word(250) })];
    await space.ok('sync', '--rpc', node.url, '--accounts', `${TRY},${CAS20}`);
    const [clock, token, factory] = await Promise.all([
      space.ok(...tryCall(0x70)),
      space.fails(4, ...tryCall(CAS20)),
      space.fails(4, ...tryCall(CAS20_FACTORY), '--upstream', node.url),
    ]);
    expect(clock.result).toEqual(['1796697100250', true]);
    expect(token).toContain(`${CAS20}, a CAS20 token`);
    expect(factory).toContain(`${CAS20_FACTORY}, CAS20's factory`);
  });

  test("on Arbitrum, NUMBER gives Ethereum's block and ArbSys is refused", async (context) => {
    const node = await startNode(42161, { difficulty: 1, mixHash: word(21_000_000n << 128n) });
    const space = testWorkspace(context);
    await space.ok('sync', '--rpc', node.url, '--accounts', `${TRY},${NUMBER}`, '--chain', 42161, '--cancun-time', 0);
    const [number, system] = await Promise.all([
      space.ok('call', 'latest', NUMBER, 'f()(uint256)'),
      space.fails(4, ...tryCall(0x64)),
    ]);
    expect(number.result).toBe('21000000');
    expect(system).toContain('a precompile of Arbitrum');
  });
});

describe('a capture', () => {
  const capture = (rpc, options = {}) => captureProofs(rpc, { accounts: [COUNT], extras: false, ...options });
  const asked = (node) => node.calls.filter(({ method }) => method === 'eth_config').length;

  test('records eth_config, and asks again only after ten minutes', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => vi.useRealTimers());
    let config = configOf('prague');
    const node = await startNode(9, {}, { eth_config: () => config });
    const rpc = openRpc(node.url);
    const stored = (fork, time) => [nodeFork(fork, { activation_time: time, blob_fraction: 5007716 })];
    const recorded = () => expect.poll(async () => (await capture(rpc)).nodeForks, { timeout: 30_000 });
    await capture(rpc);
    await recorded().toEqual(stored('prague', 0));
    expect(asked(node)).toBe(1);
    config = configOf('osaka', 7);
    vi.setSystemTime(Date.now() + 600_000);
    await recorded().toEqual(stored('osaka', 7));
    expect(asked(node)).toBe(2);
  });

  test.each([
    ['refuses', () => Promise.reject(rpcFault(-32000, 'not on this plan'))],
    ['garbles', () => ({ current: { activationTime: 0, precompiles: { ID: 'four' } } })],
    ['never answers', () => new Promise(() => {})],
  ])('succeeds on a node that %s eth_config', async (_, eth_config) => {
    const [node, stop] = [await startNode(9, {}, { eth_config }), new AbortController()];
    onTestFinished(() => stop.abort());
    const rpc = openRpc(node.url, { signal: stop.signal });
    const accounts = Array.from({ length: 20 }, (_, at) => address(0xbb0000 + at));
    for (const bundle of [await capture(rpc, { accounts }), await capture(rpc)])
      expect(bundle).not.toHaveProperty('nodeForks');
    expect(asked(node)).toBe(1);
  });

  test('refuses a fork that the chain does not have', async () => {
    const rpc = openRpc((await startNode(1)).url);
    await expect(capture(rpc, { fork: 'jenner' })).rejects.toMatchObject({ code: 'bad_fork' });
  });
});

describe('what is known of the fork travels with a checkpoint', () => {
  const COUNTED = word(248);
  async function count(target, options) {
    const state = await openState(target, options);
    try {
      return (await createPublicClient({ transport: state.transport }).call({ to: COUNT })).data;
    } finally {
      await state.close();
    }
  }
  const stateOf = ({ home, database }) => ({ home, database, server: inject('clickhouse') });

  /** Publishes the node's head from a capture alone, since the account has no storage. */
  async function publishHead(store, node, options = {}, base = undefined) {
    const bundle = await captureProofs(openRpc(node.url), { accounts: [COUNT], extras: false, ...options });
    const accounts = [{ address: COUNT, inherits: false, observed: {}, suspects: [] }];
    return publish(store, { bundle, base }, async () => [{ source: { kind: 'proofs', accounts: [COUNT] }, accounts }]);
  }

  test.for([
    ['eth_config', { eth_config: () => configOf('osaka') }, {}],
    ['the option `fork`', {}, { fork: 'osaka' }],
  ])('%s, to the next checkpoint, an export and its import', async ([_, methods, options], context) => {
    const [space, restored, node] = [testWorkspace(context), testWorkspace(context), await startNode(9, {}, methods)];
    await publishHead(space.store, node, options);
    await node.mine();
    expect((await publishHead(space.store, node, {}, 'latest')).fork).toBe(options.fork);
    await writeExport(space.store, 'latest', space.path('export'));
    await importExport(restored.store, space.path('export'));
    expect(await count(space.path('export'))).toBe(COUNTED);
    expect(await count('latest', stateOf(restored))).toBe(COUNTED);
    await expect(count('latest', { ...stateOf(restored), fork: 'prague' })).rejects.toThrow(/invalid opcode/);
  });

  test('and where nothing is, `call` asks for --fork', async (context) => {
    const space = testWorkspace(context);
    await publishHead(space.store, await startNode(9));
    const call = ['call', 'latest', COUNT, '0x'];
    const [refused, told, misspelt] = await Promise.all([
      space.fails(4, ...call),
      space.ok(...call, '--fork', 'Osaka'),
      space.fails(2, ...call, '--fork', 'osaca'),
    ]);
    expect(refused).toContain('Give --fork prague or --fork osaka.');
    expect(told.data).toBe(COUNTED);
    expect(misspelt).toMatch(/no fork "osaca".*prague, osaka/);
  });
});

/** The state of a real node's head, read from the node on demand. */
async function viewOfHead(url) {
  const proxy = await startFinalProxy(url);
  const bundle = await captureProofs(openRpc(proxy.url), { accounts: [TARGET] }).finally(proxy.close);
  return withUpstream(provenView({ snapshot_id: 'head', accounts: [] }, bundle), openRpc(url));
}

test.skipIf(!hasGeth)("geth's eth_config shows that a chain has stayed on Prague", async () => {
  const geth = await startGeth({ fork: 'prague' });
  onTestFinished(() => geth.close());
  const view = await viewOfHead(geth.url);
  await expect(evaluate(view, CLZ)).rejects.toThrow(/invalid opcode/);
  for (const opcodes of [gasOfCalling(5), gasOfCalling(0x100)]) {
    const overrides = { [TARGET]: { code: returning(opcodes) } };
    expect(await evaluate(view, opcodes)).toBe(
      BigInt(await geth.call('eth_call', { to: TARGET }, 'latest', overrides)),
    );
  }
});

describe.skipIf(!hasBsc)("a devnet of BSC's client with id 56", () => {
  let bsc;
  let view;
  beforeAll(async () => {
    bsc = await startBsc();
    await bsc.reach('latest', 1);
    view = await viewOfHead(bsc.url);
  });
  afterAll(() => bsc?.close());

  async function expectAgreement(on, opcodes, more = {}) {
    const call = { to: TARGET, gas: '0x100000' };
    const overrides = { [TARGET]: { code: returning(opcodes) }, ...more };
    const theirs = await bsc.call('eth_call', call, quantity(view.header.number), overrides);
    expect(await ethCall(on, call, overrides), opcodes).toBe(theirs);
  }

  test.each(CALL_OPCODES)('agrees on a %s to the coinbase, with and without code there', async (opcode) => {
    for (const code of ['0x', '0x00', `0xef0100${address(0xdead).slice(2)}`]) {
      for (const opcodes of [calling(VALIDATOR, opcode), gasOfCalling(VALIDATOR, opcode)])
        await expectAgreement(view, opcodes, { [VALIDATOR]: { code } });
    }
  });

  test('has the precompiles that mainnet dates by block number', async () => {
    await expect(evaluate(view, calling(0x66))).rejects.toMatchObject({ code: 'unsupported_precompile' });
    await expectAgreement(view, '5a606731505a9003');
  });

  test('runs Osaka, and does not take 0x70 for granted', async () => {
    await expectAgreement(view, CLZ);
    await expect(evaluate(view, outputOf(0x70))).rejects.toThrow('--fork pasteur or --fork jenner');
    await expectAgreement(withFork(view, 'pasteur'), gasOfCalling(0x70));
  });
});
