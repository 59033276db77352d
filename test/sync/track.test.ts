import { readFileSync, utimesSync, writeFileSync } from 'node:fs';
import { createPublicClient } from 'viem';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { callNode } from '../../scripts/demo/chain.mjs';
import * as evm from '../../src/index.js';
import { Mailbox } from '../../src/sync/track/mailbox.js';
import { mappingSlot, startBusyChain } from '../support/busy-chain.mjs';
import { hasGeth } from '../support/geth.js';
import { POINTER_CODE, read, STORE_CODE, SUM_CODE, write } from '../support/geth-contracts.mjs';
import { address, word } from '../support/hex.mjs';
import { testWorkspace } from '../support/workspace.js';

const [LARGE, SMALL, OTHER, POINTER, MOVED, MIDDLING, SUM, REDIRECTED] = Array.from({ length: 8 }, (_, n) =>
  address(0xaaa001 + n),
);
const store = (size) => ({
  code: STORE_CODE,
  storage: Array.from({ length: size }, (_, n) => [mappingSlot(n), n + 1]),
});
const balance = (holder) => read(mappingSlot(holder));
const slotOf = (holder) => word(mappingSlot(holder));
const eventually = (check) => vi.waitFor(check, { timeout: 90_000, interval: 100 });

describe.skipIf(!hasGeth)('track, on a node with only the standard methods', () => {
  let chain;
  let node;

  beforeAll(async () => {
    const pointer = { code: POINTER_CODE, storage: [[0, LARGE]] };
    const stores = { [LARGE]: store(30_000), [SMALL]: store(20), [OTHER]: store(5), [MIDDLING]: store(300) };
    const sum = { code: SUM_CODE, storage: [...store(6000).storage, [0, 1800], [1, 5], [1800, 7]] };
    chain = await startBusyChain({
      alloc: { ...stores, [SUM]: sum, [REDIRECTED]: pointer, [POINTER]: pointer, [MOVED]: pointer },
    });
    await chain.geth.mineEmpty();
    node = await chain.node({ debug: false, window: 128 });
  });
  afterAll(() => Promise.all([node?.close(), chain?.geth.close()]));

  function open(context) {
    const space = testWorkspace(context);
    space.env.RPC_URL = node.url;
    const failure = async (...args) => JSON.parse((await space.run([...args, '--json'])).stdout).error;
    return { ...space, failure };
  }

  async function follow(context, space, ...flags) {
    const follower = space.start(['sync', '--serve', '--port', 0, '--every', 1, ...flags]);
    context.onTestFailed(() => console.log(follower.output.stderr));
    const url = await eventually(() => /Serving on (\S+)/.exec(follower.output.stderr)[1]);
    await eventually(async () => expect(Number(await callNode(url, 'eth_blockNumber'))).toBe(await chain.geth.head()));
    return url;
  }

  test('a call is answered and kept, with a large account partial in every way of reading it', async (context) => {
    const { ok, failure, store, path, database } = open(context);
    const first = await ok('track', POINTER, balance(7));
    expect(first).toMatchObject({ data: word(8), accounts: [LARGE, POINTER], partial_accounts: [LARGE] });
    expect(await ok('show', 'latest', '--address', POINTER)).toMatchObject({ storage: 'complete' });
    expect(await ok('show', 'latest', '--address', LARGE)).toMatchObject({
      storage: 'partial',
      slots: { [slotOf(7)]: word(8) },
    });

    const missing = { code: 'untracked_slot', slots: [{ address: LARGE, slot: slotOf(9) }] };
    expect(await failure('call', 'latest', POINTER, balance(9))).toMatchObject(missing);
    expect(await failure('call', 'latest', SMALL, balance(9))).toMatchObject({
      code: 'untracked_account',
      accounts: [SMALL],
    });
    const view = `SELECT * FROM checkpoint_storage(snapshot_id = 'latest', address = '${LARGE}')`;
    await expect(store.rows(view)).rejects.toThrow('untracked_slot');
    const { pin_id } = await ok('pin', 'latest');
    expect(await failure('page', pin_id, '--address', LARGE)).toMatchObject({ code: 'untracked_slot' });
    expect(await failure('export', 'latest', '--format', 'anvil', '--output', 'a.json')).toMatchObject({
      code: 'partial_account',
    });

    await chain.transfer(
      [LARGE],
      [
        [7, 70],
        [9, 90],
      ],
    );
    expect(await ok('sync')).toMatchObject({ partial_accounts: [LARGE] });
    const { changes } = await ok('changes', first.snapshot_id, 'latest');
    expect(changes).toMatchObject([
      { address: LARGE, storage: 'partial', field: 'storage_root' },
      { address: LARGE, storage: 'partial', slot: slotOf(7), from: word(8), to: word(70) },
    ]);
    await ok('verify', 'latest');

    const { state_checksum } = await ok('export', 'latest', '--output', 'export');
    expect(await ok('import-export', 'export', '--database', `${database}_copy`)).toMatchObject({
      state_checksum,
      partial_accounts: [LARGE],
    });
    // A copy has no calls, and keeps the slots that it was given until it is told otherwise.
    const inCopy = (...args) => ok(...args, '--database', `${database}_copy`);
    await chain.transfer([LARGE], [[7, 71]]);
    expect(await inCopy('sync')).toMatchObject({ partial_accounts: [LARGE] });
    expect((await inCopy('call', 'latest', POINTER, balance(7))).data).toBe(word(71));
    await inCopy('untrack', LARGE);
    expect(await inCopy('sync')).toMatchObject({ accounts: [POINTER] });
    const state = await evm.openState(path('export'));
    context.onTestFinished(state.close);
    expect((await state.call({ to: POINTER, data: balance(7) })).data).toBe(word(70));
    await expect(state.storageAt(LARGE, slotOf(9))).rejects.toMatchObject(missing);
    const refusal = await createPublicClient({ transport: state.transport })
      .call({ to: POINTER, data: balance(9) })
      .catch((error) => error);
    expect(refusal.walk().data).toMatchObject({ reason: missing.code, slots: missing.slots });
  });

  test('an export that calls a partial account complete, or lacks a node of its slots, is refused', async (context) => {
    const { ok, path } = open(context);
    await ok('track', LARGE, balance(1));
    await ok('export', 'latest', '--output', 'export');
    const bundle = JSON.parse(readFileSync(path('export', 'proofs.json'), 'utf8'));
    bundle.accounts[0].partial.nodes.pop();
    writeFileSync(path('proofs.json'), JSON.stringify(bundle));
    await expect(evm.readBundleFile(path('proofs.json'))).rejects.toMatchObject({ code: 'bad_storage_proof' });
    const manifest = readFileSync(path('export', 'manifest.json'), 'utf8');
    writeFileSync(path('export', 'manifest.json'), manifest.replace('"partial"', '"complete"'));
    await expect(evm.verifyExport(path('export'))).rejects.toMatchObject({ code: 'manifest_mismatch' });
  });

  test.for([
    ['is refused', { error: { code: -32601, message: 'no such method' } }],
    ['lies', { result: { accessList: [{ address: OTHER, storageKeys: [word(1)] }], gasUsed: '0x1' } }],
  ])('the same is tracked where eth_createAccessList %s', async ([, answer], context) => {
    const own = await chain.node({
      debug: false,
      intercept: ({ method }) => (method === 'eth_createAccessList' ? answer : undefined),
    });
    context.onTestFinished(own.close);
    const { store } = open(context);
    const { checkpoint, results } = await evm.track(store, {
      rpc: own.url,
      calls: [{ to: POINTER, data: balance(3) }],
    });
    expect({ results, ...checkpoint }).toMatchObject({ results: [word(4)], accounts: [LARGE, POINTER], slot_count: 2 });
  });

  test("a call in a file may have decimal numbers, and is refused if it is another chain's", async (context) => {
    const { run, path } = open(context);
    const own = `${Number(await chain.geth.call('eth_chainId'))}`;
    const calls = [own, '0x7777'].map((chainId) => ({ to: SMALL, data: balance(2), gas: '100000', chainId }));
    writeFileSync(path('calls.json'), JSON.stringify(calls));
    const { code, stdout } = await run(['track', '--calls', 'calls.json']);
    expect([code, JSON.parse(stdout).calls]).toMatchObject([
      2,
      [{ data: word(3) }, { error: { code: 'invalid_call' } }],
    ]);
  });

  test('a call that fails is not tracked, and holds up no other', async (context) => {
    const { run, ok, failure, path } = open(context);
    const reverts = write([], 'revert');
    expect(await failure('track', OTHER, reverts)).toMatchObject({ code: 'execution_reverted' });
    writeFileSync(
      path('calls.json'),
      JSON.stringify([
        { to: OTHER, data: reverts },
        { to: SMALL, input: balance(2) },
      ]),
    );
    const { code, stdout } = await run(['track', '--calls', 'calls.json']);
    expect({ code, ...JSON.parse(stdout) }).toMatchObject({
      code: 2,
      accounts: [SMALL],
      calls: [{ error: { code: 'execution_reverted' } }, { data: word(3) }],
    });
    expect(await failure('track', LARGE)).toMatchObject({
      code: 'no_method',
      message: expect.stringContaining('give `track` that call'),
    });
    expect((await ok('sync')).accounts).toEqual([SMALL]);
  });

  test('a call may miss thousands of slots at once, and one that outgrows the limit is reported and stops no other', async (context) => {
    const { store, run, ok, failure } = open(context);
    const calls = [{ to: SUM }, { to: REDIRECTED, data: balance(1) }];
    const { results } = await evm.track(store, { rpc: node.url, calls, extras: false });
    expect(results).toEqual([word(12), word(2)]);
    await chain.geth.mine([
      { to: SUM, data: word(22_000) },
      { to: REDIRECTED, data: word(OTHER) },
    ]);
    const { code, stderr } = await run(['sync', '--no-extras']);
    expect([code, stderr]).toEqual([0, expect.stringContaining(`A tracked call to ${SUM} no longer runs.`)]);
    expect(await failure('call', 'latest', SUM, '0x')).toMatchObject({ code: 'untracked_slot' });
    expect((await ok('call', 'latest', REDIRECTED, balance(1))).data).toBe(word(2));
  });

  test('a list and calls keep their own accounts, and untrack lets go of only what nothing needs', async (context) => {
    const { ok, failure } = open(context);
    expect(await failure('sync')).toMatchObject({ code: 'no_accounts' });
    await ok('sync', '--accounts', `${SMALL},${OTHER}`);
    await ok('track', SMALL, balance(1));
    await ok('track', POINTER, balance(1));
    expect(await failure('sync', '--accounts', SMALL)).toMatchObject({ code: 'unlisted_accounts', accounts: [OTHER] });
    expect(await failure('untrack', LARGE)).toMatchObject({ code: 'still_needed', accounts: [POINTER] });
    expect(await failure('untrack', MOVED)).toMatchObject({ code: 'not_tracked' });
    expect(await ok('untrack', POINTER)).toMatchObject({ forgotten_calls: 1 });
    await ok('untrack', OTHER);
    expect((await ok('sync')).accounts).toEqual([SMALL]);
  });

  test('--require-slots does not cost a listed account that has a slot known only by its hash', async (context) => {
    const { store } = open(context);
    await evm.sync(store, { rpc: node.url, accounts: [OTHER] });
    await expect(evm.track(store, { rpc: node.url, accounts: [POINTER], requireSlots: true })).rejects.toMatchObject({
      accounts: [OTHER],
    });
  });

  test('the accounts of a call do not become named when track dies right after it has published', async (context) => {
    const { store } = open(context);
    const calls = [{ to: SMALL, data: balance(1) }];
    const write = store.writeRecord.bind(store);
    const dying = vi.spyOn(store, 'writeRecord');
    dying.mockImplementation((name, record) =>
      record.calls ? Promise.reject(new Error('dead')) : write(name, record),
    );
    await expect(evm.track(store, { rpc: node.url, calls })).rejects.toThrow('dead');
    dying.mockRestore();
    const { checkpoint } = await evm.sync(store, { rpc: node.url, accounts: [POINTER] });
    expect(checkpoint.accounts).toMatchObject([{ address: POINTER }]);
  });

  test('a call that runs but does not fit its signature is said to be tracked', async (context) => {
    const stderr = await open(context).fails(2, 'track', address(0xbeef), 'name()(string)');
    expect(stderr).toContain(`run \`untrack ${address(0xbeef)}\``);
  });

  test("a follower honours or refuses a request's options, and ignores a request that nobody waits for", async (context) => {
    const space = open(context);
    const { store, database } = space;
    space.env.CH_CHECKPOINT_DATABASE = `${database}_own`;
    await space.ok('track', OTHER);
    const id = await new Mailbox(store).post({ untrack: OTHER });
    utimesSync(space.path('home', 'requests', database, `${id}.request`), 0, 0);
    const url = await follow(context, space);

    const elsewhere = await chain.node({ intercept: ({ method }) => method === 'eth_chainId' && { result: '0x1' } });
    context.onTestFinished(elsewhere.close);
    for (const [options, text] of [
      [{ chain: 'bsc' }, 'is for chain'],
      [{ rpc: elsewhere.url }, 'is for chain'],
      [{ confirmRpc: elsewhere.url }, 'without --confirm-rpc'],
      [{ requireSlots: true }, 'without --require-slots'],
    ])
      await expect(evm.track(store, { accounts: [SMALL], ...options })).rejects.toThrow(text);
    // It holds the checkpoint database too, so a request by that name must not wait for ever.
    const calls = [{ to: SMALL, data: balance(1) }];
    const { checkpoint } = await evm.track(store.sibling(`${database}_own`), { calls, fork: 'osaka' });
    expect(await callNode(url, 'eth_call', calls[0])).toBe(word(2));
    expect(checkpoint).toMatchObject({ accounts: [SMALL, OTHER], fork: 'osaka' });
  });

  test('a follower keeps a call right when it reaches new state, and takes requests', async (context) => {
    const space = open(context);
    await space.ok('track', MOVED, balance(4));
    const url = await follow(context, space);
    const [{ blockNumber }] = await chain.geth.mine([
      { to: MOVED, data: word(MIDDLING) },
      { to: MIDDLING, data: write([[mappingSlot(4), 44]]) },
    ]);
    await eventually(async () => expect(await callNode(url, 'eth_blockNumber')).toBe(blockNumber));
    expect(await callNode(url, 'eth_call', { to: MOVED, data: balance(4) }, blockNumber)).toBe(word(44));
    // It is completed in the background, so that any holder can be read.
    await eventually(async () =>
      expect(await callNode(url, 'eth_call', { to: MOVED, data: balance(200) })).toBe(word(201)),
    );

    const withoutNode = (...args) =>
      space.run([...args, '--json'], { RPC_URL: '' }).then(({ stdout }) => JSON.parse(stdout));
    const replies = await Promise.all([
      withoutNode('track', LARGE),
      withoutNode('track', SMALL, balance(5)),
      withoutNode('track', OTHER),
    ]);
    expect(replies).toMatchObject([
      { error: { code: 'no_method' } },
      { data: word(6) },
      { accounts: expect.arrayContaining([OTHER]) },
    ]);
    const { snapshot_id } = await withoutNode('untrack', MOVED);
    expect((await space.ok('show', snapshot_id)).accounts).toEqual([SMALL, OTHER]);
    await expect(callNode(url, 'eth_getCode', MOVED)).rejects.toThrow('is not in the checkpoint');
  });

  test('a server that learns answers at once, and holds the state from then on', async (context) => {
    const space = open(context);
    const url = await follow(context, space, '--learn');
    expect(await callNode(url, 'eth_call', { to: POINTER, data: balance(11) })).toBe(word(12));
    await eventually(async () =>
      expect(await space.ok('call', 'latest', POINTER, balance(11))).toMatchObject({ data: word(12) }),
    );
    await chain.transfer([LARGE], [[11, 5]]);
    await eventually(async () =>
      expect(await space.ok('call', 'latest', POINTER, balance(11))).toMatchObject({ data: word(5) }),
    );
    expect(await space.ok('show', 'latest', '--address', LARGE)).toMatchObject({ storage: 'partial' });
  });
});
