import { cpSync, existsSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { bootstrapReplay } from '../../src/checkpoint/bootstrap.js';
import { findCheckpoint } from '../../src/checkpoint/catalog.js';
import { createCheckpoint } from '../../src/checkpoint/checkpoint.js';
import { storedLayers } from '../../src/checkpoint/layer.js';
import { pinCheckpoint } from '../../src/checkpoint/pin.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune.js';
import { readFloor } from '../../src/runner/history.js';
import { runMetrics } from '../../src/runner/metrics.js';
import { findRun, requireRun, runFilePath } from '../../src/runner/run.js';
import { startServer } from '../../src/serve/server.js';
import { openStore } from '../../src/store/open.js';
import { adoptDatabase } from '../../src/store/owner.js';
import { follow } from '../../src/sync/follower.js';
import { followAndServe } from '../../src/sync/serving.js';
import { sync } from '../../src/sync/sync.js';
import { address, CHAIN, ModelChain, slots, word } from '../support/model-chain.js';
import { startModelNode } from '../support/model-node.js';
import { testWorkspace } from '../support/workspace.js';

const [A, B, C] = [address(0xa0a0a), address(0xb0b0b), address(0xc0c0c)];
const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 100 });

async function setUp(context, traces) {
  const space = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: slots(1), nonce: 1 }, { address: B, nonce: 1 });
  await chain.mine();
  const node = await startModelNode(chain, { traces });
  context.onTestFinished(node.close);
  const run = async (accounts, options = {}, store = space.store) =>
    (await sync(store, { accounts, rpc: node.url, ...options })).checkpoint;
  return { ...space, chain, node, run };
}

async function get(url) {
  const reply = await fetch(url);
  return { status: reply.status, ...(await reply.json()) };
}

async function call(url, method, ...params) {
  const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
  return (await fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body })).json();
}

test('a follower that starts with a shorter list and no node serves meanwhile, and then moves on', async (context) => {
  const { store, node, run } = await setUp(context, false);
  const options = { accounts: [A], rpc: node.url, every: { blocks: 1 } };
  node.state.down = true;
  await expect(follow(store, options)).rejects.toMatchObject({ exitCode: 5 });
  node.state.down = false;
  await run([A, B]);
  const plain = await startServer({ checkpoints: store, port: 0 });
  context.onTestFinished(plain.close);

  await node.mine({ address: A, storage: [[0, 100]] });
  node.state.down = true;
  await expect(run([A])).rejects.toMatchObject({ exitCode: 5 });
  const stop = new AbortController();
  let following;
  const url = await new Promise((onListening, reject) => {
    following = followAndServe(store, { ...options, signal: stop.signal, listen: { port: 0 }, onListening });
    following.catch(reject);
  });
  context.onTestFinished(() => stop.abort());
  expect((await call(url, 'eth_getStorageAt', A, '0x0', 'latest')).result).toBe(word(1));
  node.state.down = false;
  await eventually(async () => expect(await get(`${url}/healthz`)).toMatchObject({ status: 200, block: 2 }));
  expect((await call(url, 'eth_getStorageAt', A, '0x0', 'latest')).result).toBe(word(100));
  stop.abort();
  await following;

  await plain.refresh();
  expect(await get(`${plain.url}/healthz`)).toMatchObject({
    status: 503,
    block: 1,
    problem: expect.stringContaining(`lacks ${B}`),
  });

  node.state.down = true;
  const onStart = async () => {
    Object.assign(node.state, { down: false, chainId: 1 });
    return async () => {};
  };
  await expect(follow(store, { ...options, onStart })).rejects.toMatchObject({
    message: expect.stringContaining('The node serves chain ethereum'),
  });
});

test('a reorganized checkpoint whose run began after it is orphaned, and the next sync onboards again', async (context) => {
  const { store, chain, node, run } = await setUp(context, true);
  const options = { confirmations: 0 };
  await node.mine({ address: A, storage: [[0, 666]] });
  const dead = await run([A], options);
  chain.reorganize(1);
  await node.mine({ address: C, balance: 5 });
  await node.mine();
  await expect(run([A], options)).rejects.toMatchObject({ code: 'orphaned_checkpoint', exitCode: 3 });
  expect((await pruneCheckpoints(store)).removed).toEqual([dead.snapshot_id]);
  expect(await run([A], options)).toMatchObject({ base: null, header: { hash: chain.headers[3].hash } });
});

test('a refetching sync orphans each reorganized checkpoint within the lookback, and goes on from a live one', async (context) => {
  const { store, chain, node, run } = await setUp(context, false);
  const options = { confirmations: 0 };
  const published = [await run([B], options)];
  for (const balance of [1, 2]) {
    await node.mine({ address: B, balance });
    published.push(await run([B], options));
  }
  const orphaned = () =>
    Promise.all(published.map(async ({ snapshot_id }) => (await findCheckpoint(store, snapshot_id)).orphaned));
  chain.reorganize(1);
  for (const balance of [3, 4, 5]) await node.mine({ address: B, balance });
  await expect(run([B], { ...options, reorgLookback: 1 })).rejects.toMatchObject({ code: 'deep_reorg' });
  expect(await orphaned()).toEqual([false, false, false]);
  await expect(run([B], options)).rejects.toMatchObject({ code: 'orphaned_checkpoint' });
  expect(await orphaned()).toEqual([false, true, true]);
  expect((await run([B], options)).base).toBe(published[0].snapshot_id);
});

test('a run is resumed on another host and in a copied home, and a pin does not keep its history', async (context) => {
  const { store, node, run, home, path, database } = await setUp(context, true);
  await run([B], { partitionBlocks: 1 });
  await pinCheckpoint(store, 'latest');
  const first = { ...(await findRun(store)), host: 'earlier-container' };
  await store.writeRecord('run', first);
  writeFileSync(runFilePath(first.state_dir), JSON.stringify(first));
  await node.mine();
  await run([B]);

  cpSync(home, path('copy'), { recursive: true });
  const moved = openStore({ home: path('copy'), server: store.connection.settings.server, database });
  context.onTestFinished(() => moved.connection.close());
  await expect(run([B], {}, moved)).rejects.toMatchObject({ code: 'not_owner' });
  await adoptDatabase(moved);
  await node.mine();
  const stop = new AbortController();
  const options = { accounts: [B], rpc: node.url, keepLatest: 2, keepBlocks: 1, signal: stop.signal };
  await follow(moved, { ...options, onCheckpoint: () => stop.abort() });
  const state_dir = realpathSync(join(moved.home, 'runs', database));
  expect(await requireRun(moved)).toMatchObject({ run_id: first.run_id, state_dir });
  expect(existsSync(runFilePath(first.state_dir))).toBe(true);
  expect(await readFloor(moved)).toMatchObject({ number: 2 });

  rmSync(state_dir, { recursive: true });
  await run([B], {}, moved);
  expect((await requireRun(moved)).run_id).toBe(first.run_id);
});

test('a retired run leaves no private layers and no gauges', async (context) => {
  const { store, chain, run } = await setUp(context, false);
  await bootstrapReplay(store, { chain: CHAIN, accounts: [A], startBlock: 0, stopBlock: 2, source: chain.source() });
  await createCheckpoint(store, { bundle: await chain.bundle([A]) });
  const server = await startServer({ checkpoints: store, port: 0 });
  context.onTestFinished(server.close);
  const own = runMetrics();
  own.observe(store.database, await store.readRecord('activity'));
  const gauge = /^evm_state_run_last_block\{/m;
  const left = async () => ({
    layers: (await storedLayers(store)).some((layer) => layer.startsWith('private-')),
    served: gauge.test(await (await fetch(`${server.url}/metrics`)).text()),
    own: gauge.test(await own.registry.metrics()),
  });
  expect(await left()).toEqual({ layers: true, served: true, own: true });
  await run([A, B], { onRetire: () => own.forget(store.database) });
  expect(await left()).toEqual({ layers: false, served: false, own: false });
});
