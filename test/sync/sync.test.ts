import { rmSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { ingest, openSource, sync } from '../../src/index.js';
import { findRun } from '../../src/runner/run.js';
import { withLock } from '../../src/store/lock.js';
import { follow } from '../../src/sync/follower.js';
import { withChainSync } from '../../src/sync/with-chain-sync.js';
import { startBusyChain } from '../support/busy-chain.mjs';
import { gethAccount, hasGeth } from '../support/geth.js';
import { initCode, STORE_CODE } from '../support/geth-contracts.mjs';
import { testWorkspace } from '../support/workspace.js';

describe.skipIf(!hasGeth)('sync on a real geth', () => {
  let chain;
  let token;
  let pool;
  beforeAll(async () => {
    chain = await startBusyChain();
    [token, pool] = await chain.deploy(120, 8);
    await chain.transfer(
      [token],
      [
        [3, 0],
        [500, 7],
      ],
    );
  });
  afterAll(() => chain?.geth.close());

  async function setUp(context, limits) {
    const space = testWorkspace(context);
    const node = await chain.node(limits);
    context.onTestFinished(node.close);
    const notes = [];
    const progress = { step() {}, note: (text) => notes.push(text) };
    const run = async (accounts, options = {}, store = space.store) => {
      const { checkpoint, onboarded } = await sync(store, { accounts, rpc: node.url, progress, ...options });
      for (const account of checkpoint.accounts) {
        const { code: _, ...expected } = await gethAccount(chain.geth, account.address, checkpoint.header.number);
        expect(account).toMatchObject(expected);
      }
      return { ...checkpoint, onboarded, kinds: checkpoint.sources.map(({ kind }) => kind) };
    };
    return { ...space, node, notes, sync: run };
  }
  const databases = (store) =>
    store.rows('SELECT name FROM system.databases WHERE startsWith(name, currentDatabase())');

  test('accounts and a node are all that the command needs, and it says which method it took and why', async (context) => {
    const { node, run, ok } = await setUp(context, { debug: false });
    const { code, stdout, stderr } = await run(['sync', '--accounts', token, '--rpc', node.url]);
    expect(code, stderr).toBe(0);
    expect(stderr).toMatch(new RegExp(`Onboarding ${token} by proofs: about \\d+ slots`));
    const first = JSON.parse(stdout);
    expect(first).toMatchObject({ accounts: [token], header_trust: 'provider', sources: [{ kind: 'proofs' }] });
    expect((await ok('sync', '--accounts', token, '--rpc', node.url)).snapshot_id).toBe(first.snapshot_id);
  });

  test('the three methods give one state checksum, and each can be a base', async (context) => {
    const { store, sync } = await setUp(context);
    const stores = ['proofs', 'range', 'replay'].map((method) => [
      method,
      store.sibling(`${store.database}_${method}`),
    ]);
    const all = (options) =>
      Promise.all(stores.map(([bootstrap, own]) => sync([token, pool], { bootstrap, ...options }, own)));
    const first = await all();
    expect(first.map(({ kinds }) => kinds)).toEqual([['proofs'], ['range'], ['run']]);
    expect(new Set(first.map(({ state_checksum }) => state_checksum)).size).toBe(1);
    await chain.transfer(
      [token, pool],
      [
        [1, 0],
        [2, 99],
        [600, 1],
      ],
    );
    const second = await all();
    expect(second.map(({ base, kinds }) => [base, kinds])).toEqual(
      first.map(({ snapshot_id }) => [snapshot_id, ['run']]),
    );
    expect(new Set(second.map(({ state_checksum }) => state_checksum)).size).toBe(1);
  });

  test('without traces, and after a gap that traces no longer cover, it refetches trie nodes', async (context) => {
    const { sync, node, store } = await setUp(context, { debug: false, window: 3 });
    await sync([token]);
    await chain.transfer(
      [token],
      [
        [4, 0],
        [5, 55],
        [700, 1],
      ],
    );
    expect(await sync([token])).toMatchObject({ kinds: ['proofs'], onboarded: [], hashed_leaves: expect.any(Number) });
    expect(await findRun(store)).toBeUndefined();
    node.limits.debug = true;
    await chain.transfer([token], [[6, 66]]);
    expect((await sync([token])).kinds).toEqual(['run']);
    for (let n = 0; n < 6; n++) await chain.transfer([token], [[7, n + 1]]);
    const healed = await sync([token]);
    expect(healed.kinds).toEqual(['proofs']);
    expect((await findRun(store)).start_block).toBe(healed.header.number + 1);
  });

  test('traces that miss a write are replaced by a refetch', async (context) => {
    const { sync, node, notes } = await setUp(context);
    await sync([pool]);
    const [{ transactionHash }] = await chain.transfer([pool], [[3, 333]]);
    node.limits.intercept = ({ method }) =>
      method === 'debug_traceBlockByHash'
        ? { result: [{ txHash: transactionHash, result: { pre: {}, post: {} } }] }
        : undefined;
    expect((await sync([pool])).kinds).toEqual(['proofs']);
    expect(notes.join()).toContain('do not add up');
  });

  test('a longer list onboards only the new account and leaves one run; a shorter one lets it go', async (context) => {
    const { sync, store, notes } = await setUp(context);
    const first = await sync([token]);
    await chain.transfer([token, pool], [[0, 5]]);
    const both = await sync([token, pool], { bootstrap: 'replay', chunkBlocks: 3 });
    expect(both).toMatchObject({ base: first.snapshot_id, onboarded: [{ address: pool, method: 'replay' }] });
    expect(await findRun(store)).toMatchObject({ accounts: [token, pool].sort(), start_block: both.header.number + 1 });
    expect(await databases(store)).toHaveLength(1);
    await chain.transfer([token, pool], [[0, 6]]);
    await expect(sync([pool])).rejects.toMatchObject({ code: 'unlisted_accounts', exitCode: 4 });
    expect((await sync([pool], { dropUnlisted: true })).accounts).toHaveLength(1);
    expect(notes.at(-1)).toContain(`No longer tracking ${token}`);
    expect((await findRun(store)).accounts).toEqual([pool]);
  });

  test('--require-slots onboards again what is known only by hash, or says why it cannot', async (context) => {
    const { sync, node } = await setUp(context, { debug: false });
    expect((await sync([pool])).accounts[0].unknown_slot_count).toBeGreaterThan(0);
    await expect(sync([pool], { requireSlots: true })).rejects.toMatchObject({
      exitCode: 5,
      message: expect.stringContaining('--source'),
    });
    node.limits.debug = true;
    expect((await sync([pool], { requireSlots: true })).accounts[0].unknown_slot_count).toBe(0);
  });

  test('--require-slots takes another method for an account that gains its first slot meanwhile', async (context) => {
    const { sync, node } = await setUp(context);
    const [empty] = (await chain.geth.mine([{ data: initCode(STORE_CODE) }])).map((receipt) => receipt.contractAddress);
    let written;
    node.limits.intercept = async ({ method }) => {
      if (method !== 'eth_getProof') return;
      written ??= chain.transfer([empty], [[1, 1]]);
      await written;
    };
    expect((await sync([empty], { requireSlots: true })).accounts).toMatchObject([
      { slot_count: 1, unknown_slot_count: 0 },
    ]);
  });

  test('a replay from too late a block exits 3, and an earlier start then works', async (context) => {
    const { sync, store } = await setUp(context);
    await expect(sync([pool], { bootstrap: 'replay', startBlock: 3 })).rejects.toMatchObject({ exitCode: 3 });
    expect(await listCheckpoints(store)).toEqual([]);
    await sync([pool], { bootstrap: 'replay', startBlock: 1 });
  });

  test('a replay starts again when its database is gone, as it is on another replica', async (context) => {
    const { sync, store } = await setUp(context);
    await expect(sync([pool], { bootstrap: 'replay', startBlock: 3 })).rejects.toMatchObject({ exitCode: 3 });
    const [name] = (await store.readRecord('sync')).replay_databases;
    await store.run('DROP DATABASE {name:Identifier}', { name });
    expect(await sync([pool], { bootstrap: 'replay', startBlock: 1 })).toMatchObject({
      onboarded: [{ address: pool }],
    });
  });

  test('a run that has no checkpoint is never replaced, and another chain is refused', async (context) => {
    const { sync, store, node } = await setUp(context);
    const source = await openSource({ name: 'rpc', rpc: node.url }, chain.geth.chain);
    await ingest(store, { chain: chain.geth.chain, accounts: [pool], startBlock: 1, stopBlock: 3, source });
    await expect(sync([token])).rejects.toMatchObject({ code: 'unpublished_run', exitCode: 4 });
    await expect(sync([token], { chain: 'bsc' })).rejects.toMatchObject({ code: 'wrong_chain' });
    expect(await store.rows('SELECT 1 FROM state_blocks')).toHaveLength(2);
  });

  test('a checkpoint without a run is not given as the state of another chain or fork', async (context) => {
    const { sync, node } = await setUp(context, { debug: false });
    const { header } = await sync([pool]);
    node.limits.intercept = ({ method }) => (method === 'eth_chainId' ? { result: '0x1' } : undefined);
    await expect(sync([pool])).rejects.toMatchObject({ code: 'wrong_chain' });

    const twin = await startBusyChain();
    context.onTestFinished(() => twin.geth.close());
    await twin.geth.mineEmpty(header.number);
    const rival = await twin.node({ debug: false });
    context.onTestFinished(rival.close);
    await expect(sync([pool], { rpc: rival.url })).rejects.toMatchObject({ code: 'wrong_header', exitCode: 3 });
  });

  test('it goes on after a kill that left a run half retired or half recorded', async (context) => {
    const { sync, store } = await setUp(context);
    await sync([pool]);
    rmSync(`${(await findRun(store)).state_dir}/run.json`);
    await sync([pool]);
    await store.writeRecord('run', null);
    await chain.transfer([pool], [[0, 7]]);
    await sync([token], { dropUnlisted: true });
    expect((await findRun(store)).accounts).toEqual([token]);
  });

  test('an added account advances though its publication was not followed by a new run', async (context) => {
    const { sync, store, node } = await setUp(context);
    await sync([token]);
    await withChainSync(
      store,
      { accounts: [token, pool], rpc: node.url, source: 'rpc' },
      'follow',
      async (chainSync) => {
        const onboarding = chainSync.onboarding(chainSync.roster.wanted);
        await onboarding.prepare();
        await chainSync.publishNext(onboarding);
        await onboarding.close(true);
        await chain.transfer([pool], [[0, 8]]);
        expect((await chainSync.publishNext()).header.number).toBe(await chain.geth.head());
      },
    );
  });

  test('a follower keeps the replay of a job that waits, and drops one that a kill left', async (context) => {
    const { store, node } = await setUp(context);
    const replay_databases = [`${store.database}_replay_0`];
    async function leftAfterOneCheckpoint(job) {
      await store.writeRecord('sync', { version: 1, added: [], job, replay_databases });
      const stop = new AbortController();
      await follow(store, {
        accounts: [pool],
        dropUnlisted: true,
        rpc: node.url,
        signal: stop.signal,
        onCheckpoint: () => stop.abort(),
      });
      return (await store.readRecord('sync')).replay_databases;
    }
    await sync(store, { accounts: [token], rpc: node.url });
    expect(await leftAfterOneCheckpoint({ state: 'running', accounts: [token] })).toEqual(replay_databases);
    expect(await leftAfterOneCheckpoint(null)).toEqual([]);
  });

  test('a second sync into the same checkpoint database is refused', async (context) => {
    const { store, node, run, database } = await setUp(context);
    await withChainSync(store, { accounts: [pool], rpc: node.url }, 'once', async () => {
      const databases = ['--database', `${database}_other`, '--checkpoint-database', database];
      const { code, stderr } = await run(['sync', '--accounts', token, '--rpc', node.url, ...databases]);
      expect([code, stderr]).toEqual([4, expect.stringContaining(`syncing the database ${database}.`)]);
    });
  });

  test('a checkpoint that is orphaned between two publications is reported', async (context) => {
    const { store, node } = await setUp(context);
    const options = { accounts: [pool], rpc: node.url, confirmations: 0 };
    const { header } = (await sync(store, options)).checkpoint;
    await chain.geth.mineEmpty(1);
    await withChainSync(store, options, 'follow', async (chainSync) => {
      await chainSync.publishNext();
      await chain.geth.call('debug_setHead', `0x${header.number.toString(16)}`);
      for (const value of [1, 2]) await chain.transfer([pool], [[0, value]]);
      await vi.waitFor(async () => expect((await listCheckpoints(store))[0].orphaned).toBe(true), { timeout: 20_000 });
      await vi.waitFor(() => withLock(store, 'writer', async () => {}), { timeout: 20_000 });
      await expect(chainSync.publishNext()).rejects.toMatchObject({ code: 'orphaned_checkpoint' });
    });
  });

  test('with --config, one failing chain does not stop the other', async (context) => {
    const { node, run, path, database } = await setUp(context);
    const chains = [
      { database: `${database}_down`, accounts: [pool], rpc: 'http://127.0.0.1:1/SECRET-KEY' },
      {
        database,
        accounts: [pool],
        rpc: node.url,
        confirm_rpc: `${node.url.replace('127.0.0.1', 'localhost')}/second`,
      },
    ];
    writeFileSync(path('chains.json'), JSON.stringify({ chains }));
    const { code, stdout, stderr } = await run(['sync', '--config', 'chains.json']);
    expect([code, JSON.parse(stdout)]).toMatchObject([
      5,
      { chains: [{ exit_code: 5 }, { accounts: [pool], header_trust: 'two-providers' }] },
    ]);
    expect(stdout + stderr).not.toContain('SECRET-KEY');
  });
});
