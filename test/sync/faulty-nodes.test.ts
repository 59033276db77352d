import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { callNode } from '../../scripts/demo/chain.mjs';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { HISTORY } from '../../src/chain/rules/fork-reads.js';
import { provenBundle } from '../../src/checkpoint/read/verify.js';
import {
  captureProofs,
  createCheckpoint,
  follow,
  importExport,
  ingest,
  openRpc,
  openSource,
  sync,
  writeExport,
} from '../../src/index.js';
import { followAndServe } from '../../src/library/follow-and-serve.js';
import { setRateLimit } from '../../src/net/gate/gate.js';
import { send } from '../serve/client.js';
import { startBusyChain } from '../support/busy-chain.mjs';
import { gethAccount, hasGeth } from '../support/geth.js';
import { STORE_INIT, write } from '../support/geth-contracts.mjs';
import { address, quantity } from '../support/hex.mjs';
import { startJsonServer } from '../support/rpc-server.js';
import { testWorkspace } from '../support/workspace.js';

const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 50 });
const refusal = (message, code = -32000) => ({ error: { code, message } });

describe.skipIf(!hasGeth)('sync on nodes with faults', () => {
  let chain;
  let pool;
  let value = 100;
  const advance = () => chain.transfer([pool], [[0, ++value]]);
  beforeAll(async () => {
    chain = await startBusyChain();
    [pool] = await chain.deploy(4);
    await chain.geth.mineEmpty(6);
  });
  afterAll(() => chain?.geth.close());

  async function setUp(context, limits = {}) {
    const space = testWorkspace(context);
    const node = await chain.node(limits);
    context.onTestFinished(node.close);
    const notes = [];
    const progress = { step() {}, note: (text) => notes.push(text) };
    const options = { accounts: [pool], rpc: node.url, extras: false, progress };
    const run = async (more = {}) => {
      const { checkpoint } = await sync(space.store, { ...options, ...more });
      for (const account of checkpoint.accounts) {
        const { code: _, ...expected } = await gethAccount(chain.geth, account.address, checkpoint.header.number);
        expect(account).toMatchObject(expected);
      }
      return checkpoint;
    };
    return { ...space, node, notes, options, sync: run, second: `${node.url}/second` };
  }

  describe('of another history', () => {
    test('a longer one is not joined, and a node that is behind is called that', async (context) => {
      const { sync, store } = await setUp(context, { debug: false });
      const first = await sync();
      const twin = await startBusyChain();
      context.onTestFinished(() => twin.geth.close());
      const rival = await twin.node({ debug: false });
      context.onTestFinished(rival.close);
      await expect(sync({ rpc: rival.url })).rejects.toMatchObject({
        code: 'node_behind',
        message: expect.stringContaining('The node is behind'),
      });
      await twin.deploy(5);
      await twin.geth.mineEmpty(first.header.number + 3);
      await expect(sync({ rpc: rival.url })).rejects.toMatchObject({ code: 'wrong_header', exitCode: 3 });
      expect(await listCheckpoints(store)).toEqual([first]);
    });

    test('one that has pruned the last checkpoint’s block needs a second provider that has it', async (context) => {
      const { sync, node } = await setUp(context, { debug: false });
      const { header } = await sync();
      await chain.geth.mineEmpty(3);
      node.limits.intercept = ({ method, params }) =>
        method === 'eth_getBlockByNumber' && params[0] === quantity(header.number)
          ? refusal('pruned history unavailable', 4444)
          : undefined;
      await expect(sync()).rejects.toMatchObject({
        code: 'missing_block',
        message: expect.stringMatching(/--confirm-rpc/),
      });
      expect((await sync({ confirmRpc: chain.geth.url })).header.number).toBe(header.number + 3);
    });
  });

  describe('whose traces are of no use', () => {
    const tracing =
      (change) =>
      async ({ method, params }) =>
        method === 'debug_traceBlockByHash' ? change(await chain.geth.call(method, ...params)) : undefined;

    test.for([
      ['leave out the last transaction', (trace) => ({ result: trace.slice(0, -1) })],
      ['ignore diffMode', (trace) => ({ result: trace.map((item) => ({ ...item, result: item.result.pre })) })],
      ['are too big for the node', (trace) => (trace.length > 0 ? refusal('Response is too big', -32008) : undefined)],
    ])('sync refetches where they %s', async ([, change], context) => {
      const { sync, node } = await setUp(context);
      await sync();
      await advance();
      node.limits.intercept = tracing(change);
      expect((await sync()).sources).toMatchObject([{ kind: 'proofs' }]);
    });

    test('sync refetches past one block that cannot be traced, and goes back to traces', async (context) => {
      const { sync, node, notes } = await setUp(context);
      await sync();
      await advance();
      const [{ blockHash, blockNumber }] = await advance();
      await advance();
      node.limits.intercept = ({ method, params }) =>
        method === 'debug_traceBlockByHash' && params[0] === blockHash ? refusal('method handler crashed') : undefined;
      expect((await sync()).sources).toMatchObject([{ kind: 'proofs' }]);
      expect(notes.join()).toContain(`no usable trace of block ${Number(blockNumber)}`);
      await advance();
      expect((await sync()).sources).toMatchObject([{ kind: 'run' }]);
    });

    test("ingest names the node's size limit", async (context) => {
      const { store, node } = await setUp(context, {
        intercept: tracing(() => refusal('Response is too big', -32008)),
      });
      const source = await openSource({ name: 'rpc', rpc: node.url }, chain.geth.chain);
      const run = { chain: chain.geth.chain, accounts: [pool], startBlock: 1, stopBlock: 2, source };
      await expect(ingest(store, run)).rejects.toThrow(/size limit.*--rpc.max-response-size/);
    });
  });

  describe('advice', () => {
    /** A node that keeps `window` states, and whose finalized block is five below its head. */
    async function lagging(context, window, chainId) {
      const final = await chain.geth.call('eth_getBlockByNumber', quantity((await chain.geth.head()) - 5), false);
      const intercept = ({ method, params }) => {
        if (method === 'eth_chainId') return { result: quantity(chainId) };
        return method === 'eth_getBlockByNumber' && params[0] === 'latest' ? { result: final } : undefined;
      };
      return setUp(context, { window, intercept, debug: false });
    }

    test('where finality lags past the proof window, it gives confirmations that work', async (context) => {
      const { sync } = await lagging(context, 3, 204);
      const { message } = await sync().catch((error) => error);
      expect(message).toMatch(/only the last 3 blocks.*5 below the head/);
      expect(message).not.toContain('--block');
      const confirmations = Number(/--confirmations (\d+)/.exec(message)[1]);
      expect((await sync({ confirmations })).finality).toBe(`confirmations:${confirmations}`);
    });

    test('on BSC, which takes no confirmations, it names the setting of the node', async (context) => {
      const { message } = await (await lagging(context, 0, 56)).sync().catch((error) => error);
      expect(message).toMatch(/only its newest block.*--rpc.eth-proof-window 128/);
      expect(message).not.toMatch(/--confirmations|--block/);
    });

    test('a pruned node of a chain without a Portal is offered neither that nor a start block alone', async (context) => {
      const { sync } = await setUp(context, { window: 1 });
      const { message } = await sync({ bootstrap: 'replay' }).catch((error) => error);
      expect(message).toMatch(/Give an archive node.*substreams with a provider's --endpoint and that block/);
      expect(message).not.toContain('portal');
    });

    test('--require-slots crawls an account whose slots can be guessed, and refetches it', async (context) => {
      const { sync } = await setUp(context, { debug: false });
      const [{ contractAddress: to }] = await chain.geth.mine([{ data: STORE_INIT }]);
      for (const slot of [1, 2]) {
        await chain.geth.mine([{ to, data: write([[slot, 7]]) }]);
        const { accounts } = await sync({ accounts: [to], requireSlots: true });
        expect(accounts).toMatchObject([{ slot_count: slot + 1, unknown_slot_count: 0 }]);
      }
      await chain.transfer([to], [[1, 1]]);
      await expect(sync({ accounts: [to], requireSlots: true })).rejects.toMatchObject({
        code: 'no_method',
        message: expect.stringContaining('cannot be guessed'),
      });
    });
  });

  describe('losing nothing silently', () => {
    test('trust weakens only on request', async (context) => {
      const { sync, second, store, node } = await setUp(context);
      const first = await sync({ confirmRpc: second });
      await advance();
      await expect(sync()).rejects.toMatchObject({
        code: 'weaker_trust',
        exitCode: 4,
        message: expect.stringMatching(/--trust-provider/),
      });
      const bundle = await captureProofs(openRpc(node.url), { accounts: [pool], extras: false });
      await expect(createCheckpoint(store, { bundle })).rejects.toMatchObject({ code: 'weaker_trust' });
      expect((await sync({ trustProvider: true })).header_trust).toBe('provider');
      const byHand = { bundle, base: first.snapshot_id };
      await expect(createCheckpoint(store, byHand)).rejects.toMatchObject({ code: 'weaker_trust' });
      expect((await createCheckpoint(store, { ...byHand, trustProvider: true })).header_trust).toBe('provider');
    });

    test('an expected hash sets a standard too, so an import does not end that of two providers', async (context) => {
      const { sync, second, store, path } = await setUp(context);
      const { header } = await sync({ confirmRpc: second });
      await writeExport(store, 'latest', path('export'));
      await expect(importExport(store, path('export'))).rejects.toMatchObject({ code: 'weaker_trust' });
      await importExport(store, path('export'), { expectedHash: header.hash });
      await advance();
      await expect(sync()).rejects.toMatchObject({ code: 'weaker_trust' });
      expect((await sync({ confirmRpc: second })).header_trust).toBe('two-providers');
    });

    test('a sync that has no run still goes on in its checkpoint database without the flag', async (context) => {
      const { ok, fails, node, second, database } = await setUp(context, { debug: false });
      const sync = ['sync', '--accounts', pool, '--rpc', node.url, '--no-extras'];
      const { snapshot_id } = await ok(...sync, '--confirm-rpc', second, '--checkpoint-database', `${database}_kept`);
      expect(await ok('status')).toMatchObject({ run: null, latest: { snapshot_id } });
      expect(await fails(4, ...sync)).toContain('Two providers confirmed');
    });

    test('a follower prunes only what followers published, unless it is given a limit', async (context) => {
      const { sync, store, options } = await setUp(context);
      const ids = async () => (await listCheckpoints(store)).map(({ snapshot_id }) => snapshot_id);
      async function followOnce(more = {}) {
        await advance();
        const stop = new AbortController();
        const onCheckpoint = () => stop.abort();
        return (await follow(store, { ...options, ...more, signal: stop.signal, onCheckpoint })).snapshot_id;
      }
      const own = [];
      for (let n = 0; n < 2; n++) own.unshift((await advance().then(() => sync())).snapshot_id);
      const followed = [await followOnce(), await followOnce(), await followOnce()];
      expect(await ids()).toEqual([followed[2], followed[1], ...own]);
      expect([await followOnce({ keepLatest: 1 })]).toEqual(await ids());
    });

    test('extras do not use up the window that a refetch needs, nor a refetch that of the extras', async (context) => {
      const { sync, node, notes } = await setUp(context, { debug: false, window: 2 });
      await sync();
      let passed;
      const passWindowAt = (isSlow) => async (call) => {
        if (call.method !== 'eth_getProof' || !isSlow(call.params)) return;
        passed ??= chain.geth.mineEmpty(3);
        await passed;
      };
      await advance();
      const block = await chain.geth.head();
      const refetchedAt = new Set();
      node.limits.intercept = passWindowAt(([account, slots, number]) => {
        if (account === pool && slots.length > 0) refetchedAt.add(Number(number));
        return account !== pool;
      });
      await sync({ extras: true });
      expect([...refetchedAt]).toEqual([block]);
      expect(notes.join()).not.toContain('A fork may fail');

      await chain.geth.mineEmpty(1);
      [passed, notes.length] = [undefined, 0];
      node.limits.intercept = passWindowAt(([account]) => account === pool);
      await sync({ extras: true });
      expect(notes.join()).not.toContain('A fork may fail');
    });

    test("a follower's --fork ends when the chain forks", async (context) => {
      const { store, node, options } = await setUp(context, { debug: false });
      const { current } = await chain.geth.call('eth_config');
      const { timestamp } = await chain.geth.call('eth_getBlockByNumber', 'latest', false);
      const next = { ...current, activationTime: Number(timestamp) + 1 };
      node.limits.intercept = ({ method }) => (method === 'eth_config' ? { result: { current, next } } : undefined);
      const [stop, forks] = [new AbortController(), []];
      const onCheckpoint = ({ fork }) => (forks.push(fork) === 1 ? advance() : stop.abort());
      await follow(store, { ...options, fork: 'prague', every: { blocks: 1 }, signal: stop.signal, onCheckpoint });
      expect(forks).toEqual(['prague', undefined]);
    });

    test('a rate limit costs no extras, and those that the node refuses are reported', async (context) => {
      const { sync, store, node, notes } = await setUp(context, { debug: false });
      const { extras } = await captureProofs(openRpc(node.url), { accounts: [address(0xabc)] });
      setRateLimit(10);
      const limited = await sync({ accounts: [address(0xabc)], extras: true }).finally(() => setRateLimit(undefined));
      const stored = await provenBundle(store, limited);
      expect(stored.extras.map(({ account }) => account.address)).toEqual(extras.map(({ account }) => account.address));
      expect(notes.join()).not.toContain('A fork may fail');
      await advance();
      node.limits.intercept = ({ params }) => (params[0] === HISTORY.address ? refusal('no') : undefined);
      await sync({ accounts: [address(0xabc)], extras: true });
      expect(notes.at(-1)).toContain(`such as ${HISTORY.address}. A fork may fail`);
    });
  });

  test('the command reads a token list for the chain of the node, and a checkpoint keeps its --fork', async (context) => {
    const { ok, path, node } = await setUp(context, { debug: false });
    const tokens = [pool, address(7)].map((address, at) => ({ chainId: chain.geth.chain.id + at, address }));
    writeFileSync(path('tokens.json'), JSON.stringify({ tokens }));
    const command = ['sync', '--accounts', '@tokens.json', '--rpc', node.url, '--no-extras'];
    expect((await ok(...command)).accounts).toEqual([pool]);
    expect((await ok(...command, '--fork', 'prague')).fork).toBe('prague');
    await advance();
    expect((await ok(...command)).fork).toBe('prague');
  });

  describe('while serving', () => {
    async function serve(context, { store, options }, more = {}) {
      const stop = new AbortController();
      let url;
      const listening = { listen: { port: 0 }, onListening: (given) => (url = given) };
      const ended = followAndServe(store, {
        ...options,
        ...listening,
        every: { blocks: 1 },
        signal: stop.signal,
        ...more,
      });
      const end = () => {
        stop.abort();
        return ended;
      };
      context.onTestFinished(() => end().catch(() => {}));
      ended.catch(() => {});
      const health = async () => {
        const reply = await fetch(`${url}/healthz`);
        return { status: reply.status, ...(await reply.json()) };
      };
      const catchesUp = async () => {
        const block = await chain.geth.head();
        await eventually(async () => expect(await health()).toMatchObject({ status: 200, block }));
      };
      const failsWith = async (cause) => {
        await eventually(async () =>
          expect(await health()).toMatchObject({ status: 503, problem: expect.stringMatching(cause) }),
        );
        expect(await callNode(url, 'eth_getTransactionCount', pool, 'latest')).toBe('0x1');
      };
      await catchesUp();
      return { url, health, catchesUp, failsWith, end };
    }

    test('wrong proofs, an outage and a full budget show in the health, and end nothing', async (context) => {
      const space = await setUp(context, { debug: false });
      const { node, store } = space;
      const { catchesUp, failsWith, end } = await serve(context, space);
      const old = quantity(await chain.geth.head());
      node.limits.intercept = async ({ method, params }) =>
        method === 'eth_getProof' ? { result: await chain.geth.call(method, params[0], params[1], old) } : undefined;
      await advance();
      await failsWith(/does not verify/);
      node.limits.intercept = undefined;
      await catchesUp();

      node.limits.down = true;
      await failsWith(/HTTP 502/);
      node.limits.down = false;
      await catchesUp();

      const { settings } = store.connection;
      const { budgetBytes } = settings;
      settings.budgetBytes = 1;
      await advance();
      await failsWith(/disk budget/);
      settings.budgetBytes = budgetBytes;
      await catchesUp();
      await end();
    });

    test('a provider that starts to answer 403 shows in the health, until it stops', async (context) => {
      const space = await setUp(context, { debug: false });
      let forbidden = false;
      const provider = await startJsonServer(async (body, response) => {
        if (!forbidden) return (await send(space.node.url, { body })).json;
        response.writeHead(403).end();
      });
      context.onTestFinished(provider.close);
      const { catchesUp, failsWith } = await serve(context, space, { rpc: provider.url });
      forbidden = true;
      await failsWith(/HTTP 403/);
      await advance();
      forbidden = false;
      await catchesUp();
    });

    test('a follower that has to stop leaves the server answering, and its error is the result', async (context) => {
      const space = await setUp(context, { debug: false });
      await space.sync({ confirmations: 0 });
      const kept = await chain.geth.head();
      await advance();
      const { url, health, end } = await serve(context, space, { confirmations: 0 });
      await chain.geth.call('debug_setHead', quantity(kept));
      for (let n = 0; n < 2; n++) await advance();
      await eventually(() => expect(space.notes.join()).toContain('The server goes on.'));
      expect((await health()).status).toBe(503);
      expect(await callNode(url, 'eth_getTransactionCount', pool, quantity(kept))).toBe('0x1');
      await expect(end()).rejects.toMatchObject({ code: 'orphaned_checkpoint' });
    });
  });
});
