import { once } from 'node:events';
import { expect, test, vi } from 'vitest';
import { findCheckpoint, listCheckpoints } from '../../src/catalog/catalog.js';
import { endLeases, listPins, unpin } from '../../src/catalog/pin.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { hold, pinCheckpoint } from '../../src/checkpoint/read/hold.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { writeExport } from '../../src/export/write-export.js';
import { openState } from '../../src/library/open-state.js';
import { openStore } from '../../src/migrate/open-store.js';
import { measureCapacity } from '../../src/store/capacity.js';
import { follow } from '../../src/sync/follower.js';
import { quantity, testServer } from '../serve/client.js';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { startModelNode } from '../support/model-node.js';
import { testWorkspace } from '../support/workspace.js';

const A = address(0x1ea5e);
const COUNT = 8;

/** Checkpoints that share no layer. A server of another home has leased each, and read none of their storage. */
async function leasedCheckpoints(context) {
  const space = testWorkspace(context);
  const { store, database } = space;
  const chain = new ModelChain();
  const open = (options) => {
    const opened = openStore({ server: store.connection.settings.server, database, ...options });
    context.onTestFinished(() => opened.connection.close());
    return opened;
  };
  const elsewhere = open({ home: space.path('other') });
  const server = await testServer(context, { checkpoints: elsewhere });
  const made = [];
  for (let block = 0; block < COUNT; block++) {
    await chain.mine({ address: A, nonce: 1, storage: block === 0 ? slots(200) : [[0, 1000 + block]] });
    made.push((await chain.checkpoint(store, [A])).snapshot_id);
    await server.refresh();
    await server.call('eth_getBalance', A, quantity(block));
  }
  /** The writer's store, under the budget of which this share is free now. */
  const storeWith = async (share) => {
    const { used_bytes, merge_headroom_bytes } = await measureCapacity(store);
    const budgetBytes = Math.round((used_bytes + merge_headroom_bytes) / (1 - share));
    return open({ home: space.home, budgetBytes });
  };
  const kept = async () => (await listCheckpoints(store)).map(({ snapshot_id }) => snapshot_id);
  return { ...space, chain, server, elsewhere, made, storeWith, kept };
}

test('a follower ends the oldest leases at a full budget and goes on, and their readers are told', async (context) => {
  const { store, chain, server, elsewhere, made, storeWith, kept, path } = await leasedCheckpoints(context);
  await pinCheckpoint(store, made[0]);
  const fixed = await testServer(context, { checkpoints: elsewhere, id: made[1] });
  const state = await openState(made[1], {
    home: path('other'),
    server: store.connection.settings.server,
    database: store.database,
  });
  context.onTestFinished(() => state.close());
  const node = await startModelNode(chain, { accounts: [A], traces: true });
  context.onTestFinished(() => node.close());
  await chain.mine();
  // The run stops at nine tenths.
  const tight = await storeWith(0.02);

  const stop = new AbortController();
  const progress = { step() {}, note: vi.fn() };
  const onCheckpoint = ({ header }) => (header.number < COUNT + 2 ? void node.mine() : stop.abort());
  const options = { accounts: [A], rpc: node.url, every: { blocks: 1 }, keepLatest: 2, extras: false };
  const newest = await follow(tight, { ...options, signal: stop.signal, progress, onCheckpoint });
  expect(newest.header.number).toBe(COUNT + 2);
  expect(progress.note).toHaveBeenCalledWith(expect.stringContaining('have ended early'));

  const left = await kept();
  const ended = made.filter((id) => !left.includes(id));
  expect(ended).toEqual(made.slice(1, 1 + ended.length));
  expect(ended.length).toBeLessThan(COUNT - 2);
  expect(await server.call('eth_getStorageAt', A, '0x0', '0x0')).toBe(word(1));
  expect(await server.call('eth_getStorageAt', A, '0x0', quantity(COUNT - 2))).toBe(word(1000 + COUNT - 2));

  const told = { code: -32000, message: expect.stringContaining(made[1]), data: { reason: 'lease_ended' } };
  for (const block of ['0x1', chain.headers[1].hash]) {
    expect(await server.refusal('eth_getStorageAt', A, '0x0', block)).toMatchObject(told);
  }
  const changes = await server.get(`/v1/changes?from=${made[1].slice(0, 12)}`);
  expect(changes).toMatchObject({ status: 409, json: { error: { code: 'lease_ended' } } });
  await fixed.refresh();
  expect(await fixed.refusal('eth_getBalance', A, 'latest')).toMatchObject(told);
  expect((await fixed.get('/healthz')).status).toBe(503);
  await expect(state.storageAt(A, word(0))).rejects.toMatchObject({ code: 'lease_ended', exitCode: 4 });
});

test('a single checkpoint ends no lease, and the prune that it advises makes its room', async (context) => {
  const { store, chain, made, storeWith, kept, ...space } = await leasedCheckpoints(context);
  expect(await pruneCheckpoints(store)).toEqual({ kept: made.toReversed(), removed: [], removed_layers: [] });
  await chain.mine({ address: A, storage: slots(200, 200) });
  await chain.ingest(store, [A]);
  // There is room to begin the build, and none for its layer.
  const tight = await storeWith(0.005);
  const budget = tight.connection.settings.budgetBytes;
  const publish = async () => createCheckpoint(tight, { bundle: await chain.bundle([A]) });
  await expect(publish()).rejects.toThrow(`\`prune-checkpoints --budget-bytes ${budget}\``);
  expect(await kept()).toHaveLength(COUNT);

  expect(await space.ok('prune-checkpoints', '--budget-bytes', budget)).toMatchObject({
    ended_leases: expect.arrayContaining([made[0]]),
    made_room: true,
  });
  // No build knows its size, so a large one may be refused again. Each prune then makes more room than the last.
  const isRefused = () =>
    publish().then(
      () => false,
      (error) => error.code === 'over_budget' || Promise.reject(error),
    );
  while (await isRefused()) expect(await pruneCheckpoints(tight)).toMatchObject({ made_room: true });
  expect(await kept()).toContain(made.at(-3));
});

test('no renewal brings an ended lease back, and a running verify or export names it', async (context) => {
  const { store, path } = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: slots(20) });
  const { snapshot_id: id } = await chain.checkpoint(store, [A]);
  await chain.checkpoint(store, [A]);
  const lease = await hold(store, await findCheckpoint(store, id), { purpose: 'test', seconds: 60 });
  const pin = await pinCheckpoint(store, id);
  await endLeases(store, [id]);
  await lease.extend(600);
  expect(await listPins(store)).toEqual([pin]);
  await unpin(store, pin.pin_id);

  // Both readers stop before their first read of slots, and go on once the checkpoint is gone.
  const gate = new EventTarget();
  const waiting = vi.fn(() => once(gate, 'open'));
  const slow = store.until(new AbortController().signal);
  slow.bytes = async (query, ...rest) => {
    if (query.includes('hashed_slot')) await waiting();
    return store.bytes(query, ...rest);
  };
  const outcomes = Promise.allSettled([verifyCheckpoint(slow, id), writeExport(slow, id, path('out'))]);
  await vi.waitFor(() => expect(waiting).toHaveBeenCalledTimes(2), { timeout: 20_000 });
  await endLeases(store, [id]);
  expect((await pruneCheckpoints(store, 1)).removed).toEqual([id]);
  gate.dispatchEvent(new Event('open'));
  expect(await outcomes).toMatchObject([{ reason: { code: 'lease_ended' } }, { reason: { code: 'lease_ended' } }]);
});
