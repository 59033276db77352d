// Logs while the chain moves: the head, subscriptions, reorganizations, a node's gaps and a full budget.

import { randomBytes } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { Contract, JsonRpcProvider, WebSocketProvider } from 'ethers';
import { createPublicClient, http, parseAbi, toEventSelector, webSocket } from 'viem';
import { describe, expect, test } from 'vitest';
import { follow, openStore, readLogs, sync } from '../../src/index.js';
import { measureCapacity } from '../../src/store/capacity.js';
import { connect, PATIENT, startHead } from '../head/support.js';
import { testServer } from '../serve/client.js';
import { callNode, mineBlock, startAnvil, startFaultyProxy } from '../support/anvil.js';
import { EMITTER, EMITTERS, logging, traffic } from '../support/emitter.mjs';
import { quantity, word } from '../support/hex.mjs';
import { testWorkspace } from '../support/workspace.js';

const [A, B, C] = EMITTERS;
const places = (logs) => logs.map((log) => `${log.blockHash} ${Number(log.logIndex)} ${log.transactionHash}`);

async function testChain({ onTestFinished }, args = []) {
  const anvil = await startAnvil(['--hardfork', 'prague', ...args]);
  onTestFinished(anvil.close);
  const call = (method, ...params) => callNode(anvil.url, method, ...params);
  for (const emitter of EMITTERS) await call('anvil_setCode', emitter, EMITTER);
  const send = async (calls) => {
    const spelled = calls.map(({ to, data }) => ({ to, data, gas: quantity(1_000_000) }));
    await mineBlock(anvil.url, spelled);
    return call('eth_getBlockByNumber', 'latest', false);
  };
  let round = 0;
  const mine = async (count = 1) => {
    const block = await send(traffic(6, ++round));
    return count > 1 ? mine(count - 1) : block;
  };
  const logs = (address, from, more = {}) => call('eth_getLogs', { address, fromBlock: quantity(from), ...more });
  return { url: anvil.url, call, send, mine, logs };
}

async function stored(space, id = 'latest', options = {}) {
  const logs = [];
  for await (const log of readLogs(space.store, id, options)) logs.push(log);
  return places(logs);
}

function startFollower({ onTestFinished }, store, options) {
  const stopped = new AbortController();
  const [notes, published] = [[], []];
  const done = follow(store, {
    ...{ accounts: [A], extras: false, logs: true, every: { blocks: 1 }, signal: stopped.signal },
    progress: { step() {}, note: (note) => notes.push(note) },
    onCheckpoint: ({ header }) => published.push(header.hash),
    ...options,
  });
  done.catch((error) => notes.push(error.message));
  onTestFinished(async () => {
    stopped.abort();
    await done.catch(() => {});
  });
  const reach = ({ hash }) => expect.poll(() => (published.at(-1) === hash ? true : notes), PATIENT).toBe(true);
  return { notes, done, reach };
}

describe('logs of a moving chain', () => {
  test('the head answers up to its newest block, and takes back the logs of a dead branch', async (context) => {
    const chain = await testChain(context, ['--slots-in-an-epoch', '3']);
    await chain.mine(9);
    const space = testWorkspace(context);
    const node = await startFaultyProxy(chain.url, {});
    context.onTestFinished(node.close);
    const flags = [`--rpc=${node.url}`, `--accounts=${A},${B}`, '--no-extras', '--every=3'];
    const head = await startHead(space, [...flags, '--logs', '--start-block=1']);
    const client = await connect(head.url);
    const narrow = await connect(head.url);
    context.onTestFinished(() => [client, narrow].forEach(({ socket }) => void socket.terminate()));
    const all = { address: [A, B], fromBlock: '0x1' };
    const expectSameLogs = async (filter) =>
      expect(await head.call('eth_getLogs', filter)).toEqual(await chain.call('eth_getLogs', filter));

    const base = await chain.send([logging(C, [])]);
    await head.reach(base);
    await expectSameLogs(all);
    const { result: id } = await client.reply('eth_subscribe', 'logs', { address: [A, B] });
    await narrow.reply('eth_subscribe', 'logs', { address: B, topics: [word(1)] });
    for (const filter of [{ address: C }, {}])
      expect((await client.reply('eth_subscribe', 'logs', filter)).error.data.reason).toBe('uncovered_logs');
    expect((await head.refusal('eth_getLogs', { address: C })).data.reason).toBe('uncovered_logs');

    const from = Number(base.number) + 1;
    const snapshot = await chain.call('evm_snapshot');
    const deadTip = await chain.mine(2);
    const dead = await chain.logs([A, B], from);
    await expect.poll(() => client.heads, PATIENT).toEqual(dead);
    await expectSameLogs({ address: A, blockHash: deadTip.hash });

    await chain.call('evm_revert', snapshot);
    await head.reach(await chain.mine(3));
    await expectSameLogs(all);
    expect((await head.refusal('eth_getLogs', { address: A, blockHash: deadTip.hash })).data.reason).toBe(
      'block_replaced',
    );
    for (let block = 0; block < 9; block++) await head.reach(await chain.mine());
    const told = [...dead, ...dead.map((log) => ({ ...log, removed: true })), ...(await chain.logs([A, B], from))];
    await expect.poll(() => client.heads, PATIENT).toEqual(told);
    const some = told.filter(({ address, topics }) => address === B && topics[0] === word(1));
    expect(some.filter(({ removed }) => removed)).not.toEqual([]);
    await expect.poll(() => narrow.heads, PATIENT).toEqual(some);

    await expect.poll(async () => (await space.ok('status')).latest.header.number, PATIENT).toBeGreaterThan(from);
    for (const filter of [all, { ...all, toBlock: 'finalized' }, { address: A }]) await expectSameLogs(filter);
    const asked = node.calls.filter(({ method }) => method === 'eth_getBlockReceipts').map(({ params }) => params[0]);
    expect(asked.length).toBe(new Set(asked).size);

    expect((await client.reply('eth_unsubscribe', id)).result).toBe(true);
    const last = await chain.send([logging(B, [1])]);
    await expect.poll(() => narrow.heads.at(-1).blockHash, PATIENT).toBe(last.hash);
    await client.reply('eth_chainId');
    expect(client.heads.length).toBe(told.length);
  });

  test("viem's and ethers' watchers hear each event once, over HTTP and WebSocket", async (context) => {
    const chain = await testChain(context);
    const head = await startHead(testWorkspace(context), [
      `--rpc=${chain.url}`,
      `--accounts=${A}`,
      '--no-extras',
      '--logs',
    ]);
    await head.reach(await chain.mine());
    const event = 'event Counted(uint256 indexed count)';
    const socketUrl = head.url.replace('http', 'ws');
    const withViem = (transport) => (hear) => {
      const client = createPublicClient({ transport, pollingInterval: 50 });
      const onLogs = (logs) => logs.forEach(({ args }) => void hear(args.count));
      const unwatch = client.watchContractEvent({ address: A, abi: parseAbi([event]), eventName: 'Counted', onLogs });
      context.onTestFinished(async () => {
        unwatch();
        (await client.transport.getRpcClient?.())?.close();
      });
    };
    const withEthers = (provider) => async (hear) => {
      const contract = await new Contract(A, [event], provider).on('Counted', hear);
      context.onTestFinished(async () => {
        await contract.removeAllListeners();
        await provider.getBlockNumber();
      });
    };
    const heard = [];
    for (const watch of [
      withViem(http(head.url)),
      withViem(webSocket(socketUrl, { reconnect: false })),
      withEthers(new JsonRpcProvider(head.url, undefined, { pollingInterval: 50, cacheTimeout: -1 })),
      withEthers(new WebSocketProvider(socketUrl)),
    ]) {
      const counts = [];
      heard.push(counts);
      await watch((count) => counts.push(Number(count)));
    }
    let sent = 0;
    const emit = async () => head.reach(await chain.send([logging(A, [toEventSelector(event), ++sent])]));
    while (sent < 100 && heard.some((counts) => counts.length < 3)) await emit();
    await expect.poll(() => heard.map((counts) => counts.at(-1)), PATIENT).toEqual(heard.map(() => sent));
    for (const counts of heard) expect(counts).toEqual(counts.map((_, at) => counts[0] + at));
  });

  test('the run and the stored logs follow a reorganization of confirmed blocks to the same height', async (context) => {
    const chain = await testChain(context);
    const space = testWorkspace(context);
    const options = { rpc: chain.url, accounts: [A, B], extras: false, confirmations: 0, logs: true, startBlock: 1 };
    await chain.mine(2);
    const { checkpoint: kept } = await sync(space.store, options);
    await chain.mine();
    const snapshot = await chain.call('evm_snapshot');
    await chain.mine(4);
    const { checkpoint: dead } = await sync(space.store, options);
    await chain.call('evm_revert', snapshot);
    await chain.mine(4);
    await expect(sync(space.store, options)).rejects.toMatchObject({ code: 'orphaned_checkpoint' });

    // The dead branch has logs for this checkpoint's height.
    await sync(space.store, { ...options, logs: false });
    await expect(stored(space)).rejects.toMatchObject({ code: 'uncovered_logs' });
    for (let round = 0; round < 2; round++) {
      await sync(space.store, options);
      const expected = await chain.logs([A, B], 1);
      expect(await stored(space)).toEqual(places(expected));
      expect(await space.store.rows('SELECT count() AS count FROM logs')).toEqual([{ count: expected.length }]);
      await chain.mine(3);
    }
    expect(await stored(space, kept.snapshot_id)).toEqual(places(await chain.logs([A, B], 1, { toBlock: '0x2' })));
    await expect(stored(space, dead.snapshot_id)).rejects.toMatchObject({ code: 'uncovered_logs' });
  });

  test('a follower whose run holds the dead branch goes on at the same height', async (context) => {
    const chain = await testChain(context);
    const space = testWorkspace(context);
    const options = { rpc: chain.url, accounts: [A], extras: false, confirmations: 0, logs: true, startBlock: 1 };
    await chain.mine();
    await sync(space.store, options);
    const snapshot = await chain.call('evm_snapshot');
    await chain.mine(2);
    await sync(space.store, options);
    await chain.call('evm_revert', snapshot);
    const rival = await chain.mine(2);
    await expect(sync(space.store, options)).rejects.toMatchObject({ code: 'orphaned_checkpoint' });
    const follower = startFollower(context, space.store, options);
    await follower.reach(rival);
    await follower.reach(await chain.mine());
    expect(await stored(space)).toEqual(places(await chain.logs(A, 1)));
  });

  test("a follower's new blocks are covered when they are published, while old ones fail", async (context) => {
    const chain = await testChain(context);
    const space = testWorkspace(context);
    let oldest = 3;
    const node = await startFaultyProxy(chain.url, {
      eth_getBlockReceipts: (receipts) => (Number(receipts[0].blockNumber) < oldest ? [] : receipts),
    });
    context.onTestFinished(node.close);
    const first = await chain.mine(4);
    const follower = startFollower(context, space.store, { rpc: node.url, startBlock: 1 });
    await follower.reach(first);
    const server = await testServer(context, { checkpoints: space.store });
    await expect.poll(() => follower.notes.join(), PATIENT).toMatch(/receipts of block 2, .* --start-block 3/);
    for (let round = 0; round < 3; round++) {
      await follower.reach(await chain.mine(2));
      await server.refresh();
      expect(await server.call('eth_getLogs', { address: A, fromBlock: '0x3' })).toEqual(await chain.logs(A, 3));
    }
    expect((await server.refusal('eth_getLogs', { address: A, fromBlock: '0x2' })).data.reason).toBe('uncovered_logs');
    expect(follower.notes.filter((note) => /^Logs are/.test(note))).toHaveLength(1);
    const { socket, reply } = await connect(server.url);
    expect((await reply('eth_subscribe', 'logs', { address: A })).error.message).toContain('--head --logs');
    socket.terminate();

    oldest = 0;
    await follower.reach(await chain.mine());
    await expect.poll(() => follower.notes.at(-1), PATIENT).toBe('Logs are being stored again.');
    expect(await stored(space)).toEqual(places(await chain.logs(A, 1)));
  });

  test('a follower that nobody watches ends when its node keeps lying', async (context) => {
    const chain = await testChain(context);
    await chain.mine();
    const node = await startFaultyProxy(chain.url, { eth_getBlockReceipts: (receipts) => receipts.slice(1) });
    context.onTestFinished(node.close);
    const { done } = startFollower(context, testWorkspace(context).store, { rpc: node.url });
    await expect(done).rejects.toMatchObject({ code: 'bad_receipts' });
  });

  test('near a full budget the logs wait and none is lost, while the follower goes on', async (context) => {
    const chain = await testChain(context);
    const space = testWorkspace(context);
    const mineLarge = () => chain.send([logging(A, [], `0x${randomBytes(20_000).toString('hex')}`)]);
    for (let block = 0; block < 20; block++) await mineLarge();
    const options = { rpc: chain.url, accounts: [A], extras: false, logs: true, startBlock: 1 };
    const { checkpoint } = await sync(space.store, options);
    const kept = await stored(space);
    // Exports count too, and this one does not shrink by a merge.
    await space.ok('export', 'latest', '--output=ballast');
    writeFileSync(space.path('ballast/bytes'), Buffer.alloc(40e6));
    const { used_bytes, merge_headroom_bytes } = await measureCapacity(space.store);
    const budgetBytes = Math.round((used_bytes + merge_headroom_bytes) / 0.84);
    const store = openStore({ ...space.store.connection.settings, budgetBytes });
    context.onTestFinished(store.close);
    const follower = startFollower(context, store, { rpc: chain.url, keepBlocks: 2 });
    for (let block = 0; block < 3; block++) await follower.reach(await mineLarge());
    await expect.poll(() => follower.notes.join(), PATIENT).toMatch(/Logs are not being stored. The disk budget/);
    await expect(stored(space)).rejects.toMatchObject({ code: 'uncovered_logs' });
    expect(await stored(space, 'latest', { fromBlock: 1, toBlock: checkpoint.header.number })).toEqual(kept);

    rmSync(space.path('ballast/bytes'));
    await follower.reach(await mineLarge());
    await expect.poll(() => stored(space).catch(String), PATIENT).toEqual(places(await chain.logs(A, 1)));
  });
});
