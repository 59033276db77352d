import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { expect, inject, test } from 'vitest';
import { findCheckpoint, listCheckpoints } from '../../src/catalog/catalog.js';
import { listPins } from '../../src/catalog/pin.js';
import { ZERO_HASH } from '../../src/chain/hex.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { ReadLeases } from '../../src/checkpoint/read/read-leases.js';
import { openTarget } from '../../src/library/target.js';
import { openStore } from '../../src/migrate/open-store.js';
import { RequestScope } from '../../src/serve/methods/scope.js';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';
import { envelope, eventsOf, quantity, send, testServer } from './client.js';

const [A, B] = [address(0xa0a), address(0xb0b)];
const PATIENT = { timeout: 20_000, interval: 20 };

/** A chain whose block n writes n + 1 to slot 0 of A and B, with checkpoints of A on demand. */
function growing(context) {
  const space = testWorkspace(context);
  const chain = new ModelChain();
  let base: string | undefined;
  const mine = (storage = []) =>
    chain.mine(...[A, B].map((address) => ({ address, storage: [[0, chain.head + 2], ...storage] })));
  const grow = async (storage = []) => {
    await mine(storage);
    base = (await chain.checkpoint(space.store, [A], { base })).snapshot_id;
    return base;
  };
  /** Publishes B alone, from a run of its own. */
  const publishB = async (number, from = chain) => {
    const other = space.store.sibling(`${space.database}_${from === chain ? 'b' : 'c'}`);
    await from.ingest(other, [B], { checkpointDatabase: space.database });
    return createCheckpoint(other, { bundle: await from.bundle([B], number) });
  };
  const kept = async () => (await listCheckpoints(space.store)).map((checkpoint) => checkpoint.snapshot_id);
  return { ...space, chain, mine, grow, publishB, kept };
}

test.concurrent('finds a first checkpoint by its block before it has looked by itself', async (context) => {
  const { store, grow } = growing(context);
  const { provider, close } = await openTarget({ checkpoints: store, leaseMs: 60_000, pollMs: 3_600_000 }, {});
  context.onTestFinished(close);
  await expect(provider.at(0)).rejects.toMatchObject({ code: 'no_checkpoint' });
  const id = await grow();
  const [kept, unknown] = await Promise.allSettled([provider.at(0), provider.at(9)]);
  expect(kept).toMatchObject({ value: { snapshotId: id } });
  expect(unknown).toMatchObject({ reason: { code: 'unknown_block' } });
});

test.concurrent('releases a lease that is still being taken when it closes', async (context) => {
  const { store, grow } = growing(context);
  const leases = new ReadLeases(store, 60_000);
  const taking = leases.take(await findCheckpoint(store, await grow()));
  await Promise.all([leases.close(), taking]);
  expect(await listPins(store)).toEqual([]);
});

test.concurrent('starts empty, follows by itself, and keeps exactly the checkpoints that were read', async (context) => {
  const { store, chain, grow, kept } = growing(context);
  const server = await testServer(context, { checkpoints: store });
  expect(await server.refusal('eth_blockNumber')).toMatchObject({ code: -32002, data: { reason: 'no_checkpoint' } });
  expect((await server.get('/healthz')).status).toBe(503);
  expect((await server.get('/v1/status')).json).toMatchObject({ serving: null, runs: [], checkpoints: [] });

  const read = await grow();
  await context.expect.poll(async () => (await server.get('/healthz')).json.block, PATIENT).toBe(0);
  expect(await server.call('eth_blockNumber')).toBe('0x0');
  const fixed = await testServer(context, { checkpoints: store, id: read.slice(0, 10) });
  await grow();
  await server.refresh();
  const newest = await grow();
  await Promise.all([server.refresh(), fixed.refresh()]);
  expect(await fixed.call('eth_blockNumber')).toBe('0x0');
  await fixed.close();

  await pruneCheckpoints(store, 1);
  expect(await kept()).toEqual([newest, read]);
  const { hash } = chain.headers[0];
  for (const block of ['0x0', 'earliest', hash, { blockHash: hash }, { blockNumber: '0x0' }]) {
    expect(await server.call('eth_getStorageAt', A, '0x0', block)).toBe(word(1));
  }
  expect(await server.call('eth_getStorageAt', A, '0x0')).toBe(word(3));
  await server.refresh();
  expect(await server.refusal('eth_getStorageAt', A, '0x0', '0x1')).toMatchObject({
    data: { reason: 'unknown_block' },
  });
  const lease = (await listPins(store)).find((pin) => pin.snapshot_id === read);
  expect(Date.parse(lease.expires_at) - Date.parse(lease.created_at)).toBeGreaterThanOrEqual(3_600_000);

  await server.close();
  expect(await listPins(store)).toEqual([]);
});

test.concurrent('a lease runs out after the last read, but not that of the served checkpoint', async (context) => {
  const { store, grow } = growing(context);
  const first = await grow();
  const server = await testServer(context, { checkpoints: store, leaseMs: 1000 });
  await server.call('eth_getBalance', A, '0x0');
  const second = await grow();
  await server.refresh();
  const leased = async () => (await listPins(store)).map((pin) => pin.snapshot_id).sort();
  await context.expect.poll(leased, PATIENT).toEqual([second]);
  await server.call('eth_getBalance', A, '0x0');
  await context.expect.poll(leased, PATIENT).toEqual([first, second].sort());
});

test.concurrent('never moves down or to fewer accounts, and joins the checkpoints of one block', async (context) => {
  const { store, chain, mine, grow, publishB } = growing(context);
  await mine();
  const served = await grow();
  const server = await testServer(context, { checkpoints: store });
  await createCheckpoint(store, { bundle: await chain.bundle([A], 0) });
  await publishB(1);
  await mine();
  await publishB(2);
  await server.refresh();
  expect((await server.get('/healthz')).json.snapshot_id).toBe(served);
  expect((await server.get('/v1/status')).json.checkpoint_count).toBe(4);
  for (const account of [A, B]) expect(await server.call('eth_getStorageAt', account, '0x0', '0x1')).toBe(word(2));
  expect(await server.call('eth_getStorageAt', B, '0x0', '0x2')).toBe(word(3));
  expect(await server.refusal('eth_getBalance', A, '0x2')).toMatchObject({ data: { reason: 'untracked_account' } });
});

test.concurrent('an orphaned checkpoint is reached only by its hash, and rival blocks only by theirs', async (context) => {
  const { store, chain, grow, publishB } = growing(context);
  await grow();
  const orphan = await grow();
  const server = await testServer(context, { checkpoints: store });
  const rival = new ModelChain();
  await rival.mine({ address: B, storage: [[0, 99]] });
  await publishB(0, rival);
  await store.run('INSERT INTO orphans SELECT {orphan:String}', { orphan });
  await server.refresh();

  const reason = async (block) => (await server.refusal('eth_getStorageAt', A, '0x0', block)).data.reason;
  const blockHash = chain.headers[1].hash;
  expect(await reason('latest')).toBe('orphaned');
  expect(await reason('0x1')).toBe('unknown_block');
  expect(await reason({ blockHash, requireCanonical: true })).toBe('unknown_block');
  expect(await server.call('eth_getStorageAt', A, '0x0', blockHash)).toBe(word(2));
  expect(await reason('0x0')).toBe('ambiguous_block');
  expect(await server.call('eth_getStorageAt', B, '0x0', rival.headers[0].hash)).toBe(word(99));
  expect((await server.get('/healthz')).status).toBe(503);
});

test('a batch sees one latest, though the server moves under it', async () => {
  let number = 0;
  const latest = () => ({ view: { header: { number: number++ } }, finality: 'confirmations:3' });
  const session = new RequestScope({ chainId: 1, latest, at: undefined });
  expect([await session.view(), await session.view('latest')].map((view) => view.header.number)).toEqual([0, 0]);
  await expect(session.view('finalized')).rejects.toMatchObject({ code: 'not_finalized' });
});

test.concurrent('warm reads outlast a database outage, and following resumes after it', async (context) => {
  const { home, database, grow } = growing(context);
  await grow();
  const engine = new URL(inject('clickhouse').url);
  const sockets = new Set();
  let down = false;
  const relay = createServer((socket) => {
    if (down) return void socket.destroy();
    const onward = connect(Number(engine.port), engine.hostname);
    for (const end of [socket, onward]) sockets.add(end.on('error', () => {}));
    socket.pipe(onward).pipe(socket);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${relay.address().port}`;
  const store = openStore({ home, database, server: { ...inject('clickhouse'), url } });
  context.onTestFinished(() => store.connection.close().then(() => void relay.close()));
  const server = await testServer(context, { checkpoints: store });
  const batch = ['latest', '0x0'].map((block, id) => envelope(['eth_getStorageAt', A, '0x0', block], id));
  const results = async () => (await send(server.url, { body: batch })).json.map((reply) => reply.result);
  expect(await results()).toEqual([word(1), word(1)]);

  down = true;
  for (const socket of sockets) socket.destroy();
  await context.expect.poll(async () => (await server.get('/healthz')).status, PATIENT).toBe(503);
  expect(await results()).toEqual([word(1), word(1)]);
  expect((await server.get('/metrics')).text).toContain('evm_state_serve_healthy 0');
  await grow();
  down = false;
  await context.expect
    .poll(async () => (await server.get('/healthz')).json, PATIENT)
    .toMatchObject({ ok: true, block: 1 });
  expect(await results()).toEqual([word(2), word(1)]);
});

test.concurrent('the stream of changes keeps a copy current, and resumes from an event id', async (context) => {
  const { store, chain, grow } = growing(context);
  const first = await grow(slots(5, 1));
  const server = await testServer(context, { checkpoints: store });
  const open = async (query = '', headers = {}) =>
    eventsOf(await fetch(`${server.url}/v1/changes${query}`, { headers }));
  const entries = (number) => new Map(chain.entries(A, number).map(({ slot, value }) => [slot, value]));
  /** Applies one step to `copy`, and returns its last event. */
  const step = async (events, copy) => {
    const { value: begin } = await events.next();
    expect(begin).toMatchObject({ event: 'begin' });
    for (let count = 0; ; ) {
      const { value } = await events.next();
      if (value.event === 'checkpoint') {
        expect(value.data.change_count).toBe(count);
        return value;
      }
      expect(value).not.toHaveProperty('id');
      count += value.data.changes.length;
      for (const { slot, to } of value.data.changes.filter(({ kind }) => kind === 'slot')) {
        if (to === ZERO_HASH) copy.delete(slot);
        else copy.set(slot, to);
      }
    }
  };

  const live = await open();
  expect((await live.next()).value).toMatchObject({ event: 'start', id: first });
  const copy = entries(0);
  for (const storage of [[[1, 0], ...slots(1100, 10)], [[2, 77]]]) {
    const id = await grow(storage);
    expect(await step(live, copy)).toMatchObject({ id, data: { header: { number: chain.head } } });
    expect(copy).toEqual(entries(chain.head));
  }
  await live.return();

  for (const resumed of [await open(`?from=${first}`), await open('?from=latest', { 'last-event-id': first })]) {
    const behind = entries(0);
    expect((await resumed.next()).value.id).toBe(first);
    expect(quantity((await step(resumed, behind)).data.header.number)).toBe('0x2');
    expect(behind).toEqual(copy);
    await resumed.return();
  }
  expect((await server.get(`/v1/changes?from=${'0'.repeat(32)}`)).status).toBe(404);
  await context.expect.poll(async () => (await server.get('/metrics')).text, PATIENT).toContain('serve_streams 0');
});
