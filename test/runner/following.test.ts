import { once } from 'node:events';
import { createServer } from 'node:net';
import { expect, test, vi } from 'vitest';
import { callNode, deployToken, sendTransfers, startAnvil } from '../../scripts/demo/chain.mjs';
import { openStore } from '../../src/migrate/open-store.js';
import { Meter } from '../../src/runner/activity.js';
import { highestBlock } from '../../src/runner/history.js';
import { engineStatus, stopEngine } from '../../src/store/engine/engine.js';
import { address, ModelChain } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const A = address(1);

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

test('a killed database is waited out, and the rows stay one chain', async (context) => {
  const { home } = testWorkspace(context);
  const store = openStore({ home });
  context.onTestFinished(() => store.connection.close().then(() => stopEngine(home)));
  const chain = new ModelChain();
  await chain.mineEmpty(30);
  const notes = [];
  let killed = false;
  const blocks = async function* (request) {
    for await (const block of chain.source().blocks(request)) {
      if (block.number === 15 && !killed) killed = process.kill((await engineStatus(home)).pid, 'SIGKILL');
      yield block;
    }
  };
  const progress = { step() {}, note: (text) => notes.push(text) };
  await chain.ingest(store, [A], {
    source: { ...chain.source(), blocks },
    partitionBlocks: 5,
    stopBlock: 30,
    progress,
  });
  expect(notes).toEqual([expect.stringContaining('The run waits for it')]);
  expect(await store.rows('SELECT count() AS rows, max(number) AS top FROM state_blocks FINAL')).toEqual([
    { rows: 30, top: 29 },
  ]);
});

test('a run that is behind writes large batches, and one at the head writes each block without waiting for more', async (context) => {
  const { store } = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mineEmpty(203);
  const batches = [];
  const blocks = async function* (request) {
    request.onHead(199);
    for await (const block of chain.source().blocks(request)) {
      if (block.number >= 200) await vi.waitFor(() => expect(batches.at(-1).last).toBe(block.number - 1), 30_000);
      yield block;
    }
  };
  const onBatch = ({ last_block }, size) => batches.push({ last: last_block, size });
  await chain.ingest(store, [A], { source: { ...chain.source(), blocks }, onBatch });
  expect(batches.map(({ size }) => size)).toEqual([200, 1, 1, 1]);
});

test('a command that fails before its first block binds the database to nothing', async (context) => {
  const { store } = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine();
  await expect(chain.ingest(store, [address(2)], { startBlock: 5 })).rejects.toMatchObject({ code: 'source_ended' });
  expect(await chain.ingest(store, [A])).toMatchObject({ last_block: 0 });
});

test('rate, lag and time left follow from recent batches', () => {
  const meter = new Meter('rpc', 100, 1100);
  meter.head = 5000;
  const now = Date.now();
  for (const second of [10, 20, 30, 40]) meter.measure({ number: 100, timestamp: 0 }, now + second * 1000);
  const activity = meter.measure({ number: 499, timestamp: 7 }, now + 50_000);
  expect(activity).toMatchObject({ lag_blocks: 4501, blocks_per_second: 9.98, seconds_left: 61 });
});

test('--metrics-port serves the position for Prometheus', async (context) => {
  const space = testWorkspace(context);
  const node = await startAnvil();
  context.onTestFinished(node.close);
  await callNode(node.url, 'anvil_mine', 3);
  const port = await freePort();
  const rpc = ['--source', 'rpc', '--rpc', node.url, '--chain', 31337, '--cancun-time', 0];
  space.start(['ingest', '--accounts', A, '--start-block', 1, ...rpc, '--metrics-port', port]);
  await vi.waitFor(async () => {
    const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    expect(metrics).toContain(`evm_state_run_last_block{database="${space.database}"} 3`);
  }, 60_000);
});

test('with confirmations a reorganization is rolled back, but not silently past a checkpoint', async (context) => {
  const space = testWorkspace(context);
  const node = await startAnvil();
  context.onTestFinished(node.close);
  const token = await deployToken(node.url);
  const common = ['--accounts', token.address, '--rpc', node.url, '--confirmations', 1];
  const ingest = ['ingest', ...common, '--start-block', 1, '--source', 'rpc', '--chain', 31337, '--cancun-time', 0];
  const head = async () => Number(await callNode(node.url, 'eth_blockNumber'));
  const reorganize = async (depth, seed) => {
    await callNode(node.url, 'anvil_rollback', depth);
    await sendTransfers(node.url, token, 12 * (depth + 1), seed);
  };
  const publish = async (name, ...flags) => {
    await space.ok('capture-proofs', ...common, '--output', name);
    return space.ok('checkpoint', '--proofs', name, ...flags);
  };
  await sendTransfers(node.url, token, 60);
  const follower = space.start(ingest);
  const catchesUp = async () => {
    const { number, hash } = await callNode(
      node.url,
      'eth_getBlockByNumber',
      `0x${((await head()) - 1).toString(16)}`,
      false,
    );
    await vi.waitFor(
      async () => expect(await highestBlock(space.store)).toMatchObject({ number: Number(number), hash }),
      60_000,
    );
  };
  await catchesUp();
  await reorganize(3, 2);
  await catchesUp();
  const early = await publish('early.json');
  expect(early).toMatchObject({ finality: 'confirmations:1', sources: [{ final_blocks_only: false }] });

  await sendTransfers(node.url, token, 48, 3);
  await catchesUp();
  const doomed = await publish('doomed.json', '--base', 'latest');
  await reorganize(3, 4);
  const { code, stderr } = await follower.done;
  expect([code, stderr]).toEqual([3, expect.stringContaining(`${doomed.snapshot_id}. That is marked orphaned`)]);
  expect((await space.ok('show', 'latest')).snapshot_id).toBe(early.snapshot_id);
  expect(await space.ok('show', doomed.snapshot_id)).toMatchObject({ orphaned: true });

  await space.ok(...ingest, '--stop-block', await head());
  await publish('later.json', '--base', 'latest');
  expect(await space.fails(4, 'checkpoint', '--proofs', 'later.json', '--base', doomed.snapshot_id)).toContain(
    'another fork',
  );
});

test('BSC refuses --confirmations', async (context) => {
  const flags = [
    '--accounts',
    A,
    '--start-block',
    1,
    '--source',
    'rpc',
    '--rpc',
    'http://127.0.0.1:1',
    '--confirmations',
    3,
  ];
  expect(await testWorkspace(context).fails(2, 'ingest', ...flags)).toContain('finalizes');
});

test("without a head, lag and time left follow from the blocks' times", () => {
  const meter = new Meter('firehose', 0, undefined);
  const now = Date.now();
  meter.measure({ number: 0, timestamp: now / 1000 - 1000 }, now);
  const activity = meter.measure({ number: 200, timestamp: now / 1000 - 890 }, now + 10_000);
  expect(activity).toMatchObject({ lag_blocks: null, lag_seconds: 900, seconds_left: 90 });
});
