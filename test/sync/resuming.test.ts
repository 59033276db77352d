import { cpSync, existsSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { findCheckpoint } from '../../src/catalog/catalog.js';
import { bootstrapReplay } from '../../src/checkpoint/build/bootstrap.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { storedLayers } from '../../src/checkpoint/layers/layer.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { pinCheckpoint } from '../../src/checkpoint/read/hold.js';
import { followAndServe } from '../../src/library/follow-and-serve.js';
import { startServer } from '../../src/library/start-server.js';
import { openStore } from '../../src/migrate/open-store.js';
import { runMetrics } from '../../src/runner/metrics.js';
import { readPrunedHistory } from '../../src/runner/pruned-history.js';
import { findRun, requireRun, runFilePath } from '../../src/runner/run.js';
import { adoptDatabase } from '../../src/store/owner.js';
import { follow } from '../../src/sync/follower.js';
import { sync } from '../../src/sync/sync.js';
import { startHttpServer } from '../support/loopback.mjs';
import { address, CHAIN, ModelChain } from '../support/model-chain.js';
import { startModelNode } from '../support/model-node.js';
import { workspace } from '../support/workspace.js';

const [A, B, C] = [address(0xa0a0a), address(0xb0b0b), address(0xc0c0c)];
const NOBODY = address(0xd0d0d);
const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 100 });

/** One chain and one database for a group of tests, each of which goes on from the one before. */
async function setUp(traces) {
  const space = workspace();
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: [[0, 1]], balance: 1, nonce: 1 }, { address: B, nonce: 1 });
  await chain.mine();
  const node = await startModelNode(chain, { accounts: [A, B, NOBODY], traces });
  afterAll(() => Promise.all([space.close(), node.close()]));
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

describe('on a node without traces', async () => {
  const { store, database, chain, node, run } = await setUp(false);
  const options = { accounts: [A], rpc: node.url, every: { blocks: 1 } };

  test('a retired run leaves no private layers and no gauges', async (context) => {
    await bootstrapReplay(store, { chain: CHAIN, accounts: [A], startBlock: 0, stopBlock: 2, source: chain.source() });
    await createCheckpoint(store, { bundle: await chain.bundle([A]) });
    const server = await startServer({ checkpoints: store, port: 0 });
    context.onTestFinished(server.close);
    const own = runMetrics();
    own.observe(database, await store.readRecord('activity'));
    const gauge = /^evm_state_run_last_block\{/m;
    const left = async () => ({
      layers: (await storedLayers(store)).some((layer) => layer.startsWith('private-')),
      served: gauge.test(await (await fetch(`${server.url}/metrics`)).text()),
      own: gauge.test(await own.registry.metrics()),
    });
    expect(await left()).toEqual({ layers: true, served: true, own: true });
    await run([A, B], { onRetire: () => own.forget(database) });
    expect(await left()).toEqual({ layers: false, served: false, own: false });
  });

  test('only a follower with a checkpoint waits for a node that is down, and it checks the chain later', async () => {
    node.state.down = true;
    await expect(follow(store.sibling(`${database}_new`), options)).rejects.toMatchObject({ exitCode: 5 });
    await expect(run([A])).rejects.toMatchObject({ exitCode: 5 });
    const onStart = async () => {
      Object.assign(node.state, { down: false, chainId: 1 });
      return async () => {};
    };
    await expect(follow(store, { ...options, onStart })).rejects.toThrow('The node serves chain ethereum');
    node.state.chainId = CHAIN.id;
  });

  test('a follower does not wait for a node that refuses its key', async (context) => {
    const denying = await startHttpServer((_, response) => response.writeHead(401).end());
    context.onTestFinished(denying.close);
    await expect(follow(store, { ...options, rpc: denying.url })).rejects.toMatchObject({ code: 'rpc_denied' });
  });

  test('a sync that is refused for leaving an account out changes nothing', async () => {
    const record = { version: 1, added: [B], job: null, replay_databases: [] };
    await store.writeRecord('sync', record);
    await expect(run([B])).rejects.toMatchObject({ code: 'unlisted_accounts', message: expect.stringContaining(A) });
    expect(await store.readRecord('sync')).toEqual(record);
    await store.writeRecord('sync', { ...record, added: [] });
  });

  test("after a shorter list, a sync's server moves on, and so does a separate one", async (context) => {
    const plain = await startServer({ checkpoints: store, port: 0 });
    context.onTestFinished(plain.close);
    await node.mine({ address: A, balance: 2 });
    node.state.down = true;
    const stop = new AbortController();
    context.onTestFinished(() => stop.abort());
    let following;
    const url = await new Promise((onListening, reject) => {
      following = followAndServe(store, { ...options, signal: stop.signal, listen: { port: 0 }, onListening });
      following.catch(reject);
    });
    expect((await call(url, 'eth_getBalance', A, 'latest')).result).toBe('0x1');
    node.state.down = false;
    await eventually(async () => expect(await get(`${url}/healthz`)).toMatchObject({ status: 200, block: 2 }));
    expect((await call(url, 'eth_getBalance', A, 'latest')).result).toBe('0x2');
    stop.abort();
    await following;
    await plain.refresh();
    expect(await get(`${plain.url}/healthz`)).toMatchObject({ status: 200, block: 2 });
    expect((await call(plain.url, 'eth_getBalance', A, 'latest')).result).toBe('0x2');
    expect((await call(plain.url, 'eth_getBalance', B, 'latest')).error.data.reason).toBe('untracked_account');
  });

  test('each reorganized checkpoint within the lookback is orphaned, and a live one is the latest again', async () => {
    const live = await findCheckpoint(store, 'latest');
    const unfinalized = { confirmations: 0 };
    let last;
    for (const balance of [3, 4]) {
      await node.mine({ address: A, balance });
      last = await run([A], unfinalized);
    }
    chain.reorganize(live.header.number);
    for (const balance of [5, 6, 7]) await node.mine({ address: A, balance });
    await expect(run([A], { ...unfinalized, reorgLookback: 1 })).rejects.toMatchObject({ code: 'deep_reorg' });
    expect((await findCheckpoint(store, 'latest')).snapshot_id).toBe(last.snapshot_id);
    await expect(run([A], unfinalized)).rejects.toMatchObject({ code: 'orphaned_checkpoint' });
    expect((await findCheckpoint(store, 'latest')).snapshot_id).toBe(live.snapshot_id);
  });
});

describe.for([false, true])('on a chain that is not built in (traces: %s)', async (traces) => {
  const { node, run } = await setUp(traces);

  test('an address without an account is pointed out', async () => {
    const notes = [];
    await run([B, NOBODY], { progress: { step() {}, note: (text) => notes.push(text) } });
    expect(notes).toContainEqual(expect.stringContaining(`No account exists at ${NOBODY} on chain 1337`));
  });

  test('a corrected Cancun time is applied, and lasts without the flag', async () => {
    for (const options of [{ cancunTime: 7 }, {}]) {
      await node.mine();
      expect((await run([B], options)).cancun_time).toBe(7);
    }
  });
});

describe('on a node with traces', async () => {
  const { store, database, home, path, chain, node, run } = await setUp(true);

  test('a reorganized checkpoint whose run began after it is orphaned, and the next sync onboards again', async () => {
    const options = { confirmations: 0, partitionBlocks: 1 };
    const dead = await run([B], options);
    chain.reorganize(0);
    await node.mine({ address: C, balance: 5 });
    await node.mine();
    await expect(run([B], options)).rejects.toMatchObject({ code: 'orphaned_checkpoint', exitCode: 3 });
    expect((await pruneCheckpoints(store)).removed).toEqual([dead.snapshot_id]);
    expect(await run([B], options)).toMatchObject({ base: null, header: { hash: chain.headers[2].hash } });
  });

  test('a run is resumed on another host and in a copied home, and a pin does not keep its history', async (context) => {
    await pinCheckpoint(store, 'latest');
    const first = { ...(await findRun(store)), host: 'earlier-container' };
    await store.writeRecord('run', first);
    writeFileSync(runFilePath(first.state_dir), JSON.stringify(first));
    cpSync(home, path('copy'), { recursive: true });
    const moved = openStore({ home: path('copy'), server: store.connection.settings.server, database });
    context.onTestFinished(() => moved.connection.close());
    await expect(run([B], {}, moved)).rejects.toMatchObject({ code: 'not_owner' });
    await adoptDatabase(moved);
    await node.mine();
    await node.mine();
    const stop = new AbortController();
    const options = { accounts: [B], rpc: node.url, keepLatest: 1, keepBlocks: 1, signal: stop.signal };
    await follow(moved, { ...options, onCheckpoint: () => stop.abort() });
    const state_dir = realpathSync(join(moved.home, 'runs', database));
    expect(await requireRun(moved)).toMatchObject({ run_id: first.run_id, state_dir });
    expect(existsSync(runFilePath(first.state_dir))).toBe(true);
    expect(await readPrunedHistory(moved)).toMatchObject({ number: 3 });

    rmSync(state_dir, { recursive: true });
    await run([B], {}, moved);
    expect((await requireRun(moved)).run_id).toBe(first.run_id);
  });
});

describe('a list that is replaced whole', async () => {
  const { store, node, run } = await setUp(false);

  test('is followed by a separate server, though its checkpoint has no base', async (context) => {
    await run([A]);
    const server = await startServer({ checkpoints: store, port: 0 });
    context.onTestFinished(server.close);
    await node.mine({ address: B, balance: 9 });
    expect(await run([B], { dropUnlisted: true })).toMatchObject({ base: null });
    await server.refresh();
    expect((await call(server.url, 'eth_getBalance', B, 'latest')).result).toBe('0x9');
  });
});
