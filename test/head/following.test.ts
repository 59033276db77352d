// The head on a model node: which block a request gets, what is fetched and kept, and how it takes trouble.
import { describe, expect, test } from 'vitest';
import { latestCheckpoint } from '../../src/catalog/catalog.js';
import { listPins } from '../../src/catalog/pin.js';
import { storedBlocks } from '../../src/runner/history.js';
import { pageOut, slots, word } from '../support/model-chain.js';
import { startRpcServer } from '../support/rpc-server.js';
import { eventually, OTHER, setting, TOKEN, testHead, testNode, watchChanges } from './support.js';

async function mineAll(node, ...values) {
  const headers = [];
  for (const value of values) headers.push(await node.mine(setting(value)));
  return headers;
}
const problemOf = (head) => eventually(async () => (await head.health()).problem);
const publishes = (head, { hash }) => eventually(() => head.published.at(-1).hash).toBe(hash);
const numbersOf = (events, name) => events.filter(({ event }) => event === name).map(({ data }) => data.header.number);

describe.concurrent('the head', () => {
  test('gives each block by tag, number and hash, and waits for the coming one', async (context) => {
    // With traces, the database's run would also wait for moves.
    const node = await testNode(context, { traces: false });
    const head = await testHead(context, node);
    const [one, two, three] = await mineAll(node, 11, 12, 13);
    node.state.final = 1;
    await head.reach(three);
    await head.reach(one, 'finalized');
    const asked = ['latest', 'pending', 'finalized', 'safe', '0x0', '0x2', two.hash, { blockHash: two.hash }, '0x9'];
    expect(await Promise.all(asked.map(head.valueAt))).toEqual([13, 13, 11, 11, 1, 12, 12, 12, 'unknown_block']);

    const waiting = head.blocks.listenerCount('move');
    const read = (block) => ['eth_getStorageAt', TOKEN, '0x0', block];
    // A batch runs 32 calls at a time, so its last starts only once block 4 has come.
    const batch = head.batch(read('latest'), ...Array(32).fill(read('0x4')), read('latest'));
    const never = head.valueAt(word(404));
    await head.valueAt('latest');
    await node.mine(setting(14));
    expect((await batch).map(({ result }) => Number(result))).toEqual([13, ...Array(32).fill(14), 13]);
    expect(await never).toBe('unknown_block');
    expect(head.blocks.listenerCount('move')).toBe(waiting);
  });

  test.for([true, false])('fetches nothing again for a checkpoint (traces: %s)', async (traces, context) => {
    const node = await testNode(context, { traces });
    // The probe for traces needs a block after the genesis.
    node.state.final = (await node.mine()).number;
    const head = await testHead(context, node, { every: { blocks: 4 } });
    const blocks = await mineAll(node, 11, 12, 13, 14, 15, 16, 17, 18, 19);
    await head.reach(node.head);
    for (const number of [5, 9]) {
      node.calls.length = 0;
      node.state.final = number;
      await publishes(head, blocks[number - 2]);
      expect(node.calls.filter(({ method }) => /Proof|Code|debug_/.test(method))).toEqual([]);
    }
    const { store } = head.space;
    expect(await pageOut(store, await latestCheckpoint(store), TOKEN)).toEqual(node.chain.entries(TOKEN, 9));
    if (!traces) return;
    const stored = await storedBlocks(store, 1, 99);
    expect(stored.map(({ hash }) => hash)).toEqual(blocks.slice(0, 8).map(({ hash }) => hash));
  });

  test('without traces, asks once for the leaves that were written lately, named or not', async (context) => {
    const node = await testNode(context, { traces: false });
    const [named, unnamed] = [40n, 2n ** 200n];
    const writing = (value) => ({ address: TOKEN, storage: [named, unnamed].map((slot) => [slot, value]) });
    node.state.final = (await node.mine({ address: TOKEN, storage: slots(100) }, writing(1))).number;
    const head = await testHead(context, node);
    await head.reach(await node.mine(writing(2)));
    node.calls.length = 0;
    await head.reach(await node.mine(writing(3)));
    const withKeys = node.calls.filter(({ method, params }) => method === 'eth_getProof' && params[1].length > 0);
    expect(withKeys.map(({ params }) => params[1].length)).toEqual([2]);
    // This guess lacks a slot, so the block is refetched.
    await head.reach(await node.mine(writing(4), setting(5)));
    const values = [named, unnamed, 0].map((slot) => head.call('eth_getStorageAt', TOKEN, word(slot), 'latest'));
    expect((await Promise.all(values)).map(Number)).toEqual([4, 4, 5]);
  });

  test('stays within its budget while finality stalls, and goes on afterwards', async (context) => {
    const node = await testNode(context);
    const budgetBytes = 100_000;
    const head = await testHead(context, node, { budgetBytes });
    for (let value = 1; value <= 30; value++) await node.mine({ address: TOKEN, storage: slots(40, 0, () => value) });
    await problemOf(head).toMatch(/fill the head's memory/);
    const { block, lag_blocks } = await head.health();
    expect(block).toBeLessThan(25);
    expect(lag_blocks).toBe(30 - block);
    expect(head.blocks.bytes).toBeLessThan(1.2 * budgetBytes);
    expect(await head.valueAt('0x1')).toBe(1);

    node.state.final = 28;
    await head.reach(node.head);
    await problemOf(head).toBeNull();
    expect(head.blocks.bytes).toBeLessThan(budgetBytes);
    expect([await head.valueAt('0x2'), await head.valueAt('latest')]).toEqual(['lease_ended', 30]);
  });

  test('lets go of an anchor when its blocks have expired, and of all when it stops', async (context) => {
    const node = await testNode(context);
    const head = await testHead(context, node, { leaseMs: 300 });
    const anchors = async () => (await listPins(head.space.store)).filter(({ purpose }) => purpose === 'head');
    const [first] = await anchors();
    await head.reach((await mineAll(node, 11, 12, 13)).at(-1));
    node.state.final = 2;
    // Other accounts need another anchor.
    const { snapshot_id } = await head.space.ok('track', OTHER, `--rpc=${node.url}`);
    expect(await head.call('eth_getStorageAt', OTHER, '0x2', 'latest')).toBe(word(3));
    await eventually(anchors).toMatchObject([{ snapshot_id }]);
    expect(first.snapshot_id).not.toBe(snapshot_id);
    expect(await head.valueAt('0x1')).toBe('unknown_block');

    await head.space.ok('untrack', OTHER);
    expect((await head.refusal('eth_getBalance', OTHER, 'latest')).data.reason).toBe('untracked_account');
    expect(await head.valueAt('latest')).toBe(13);
    await head.stop();
    expect(await listPins(head.space.store)).toEqual([]);
  });

  test('gives its lag in health and metrics, also while the node hangs', async (context) => {
    const node = await testNode(context);
    const head = await testHead(context, node);
    // The first checkpoint is the node's newest block, so nothing waits.
    await eventually(head.health).toMatchObject({ ok: true, lag_blocks: 0, lag_ms: 0 });
    let release;
    const hold = (pattern) => {
      const held = new Promise((resolve) => (release = resolve));
      node.state.intercept = (method) => (pattern.test(method) ? held : undefined);
    };
    hold(/eth_getProof/);
    await mineAll(node, 11, 12);
    await eventually(async () => (await head.health()).lag_ms).toBeGreaterThan(100);
    expect(await head.health()).toMatchObject({ block: 0, lag_blocks: 2 });
    expect((await head.get('/metrics')).text).toMatch(
      /^evm_state_serve_lag_blocks 2$.*^evm_state_serve_lag_ms \d{3}/ms,
    );
    release();
    await head.reach(node.head);
    const { lag_ms } = await head.health();
    expect(await head.health()).toMatchObject({ ok: true, lag_blocks: 0, lag_ms });

    hold(/./);
    await problemOf(head).toMatch(/The node does not answer\./);
    expect((await head.health()).lag_ms).toBeGreaterThan(2000);
    release();
    await eventually(head.health).toMatchObject({ ok: true, lag_ms: 0 });
  });

  test('serves only the blocks that a second provider has', async (context) => {
    const node = await testNode(context);
    let top = 1;
    const second = await startRpcServer({
      eth_chainId: () => '0x539',
      async eth_getBlockByNumber(tag, full) {
        const { result } = await node.answer({ method: 'eth_getBlockByNumber', params: [tag, full] });
        return Number(result?.number) <= top ? result : null;
      },
    });
    context.onTestFinished(second.close);
    const head = await testHead(context, node, { confirmRpc: second.url });
    const [one, two] = await mineAll(node, 11, 12);
    await head.reach(one);
    expect(await head.valueAt(two.hash)).toBe('unknown_block');
    expect(await head.valueAt('latest')).toBe(11);
    top = 2;
    await head.reach(two);
  });

  test('tells a stream of each block of its accounts, and of a reorganization', async (context) => {
    const node = await testNode(context);
    const head = await testHead(context, node, { accounts: [TOKEN, OTHER] });
    const events = await watchChanges(context, head.url, `?address=${TOKEN}`);
    const dead = await node.mine(setting(11), { address: OTHER, balance: 5 });
    await eventually(() => events.at(-1)?.id).toBe(dead.hash);
    await node.reorganize(0, [{ address: TOKEN, storage: [[1, 7]] }], [{ address: OTHER, balance: 6 }]);
    await eventually(() => events.at(-1).id).toBe(node.head.hash);
    expect(events.map(({ event }) => event).join()).toBe(
      'start,begin,changes,checkpoint,reorg,begin,changes,checkpoint,begin,checkpoint',
    );
    expect(events[4].data).toMatchObject({ from: { header: { hash: dead.hash } }, to: { header: { number: 1 } } });
    const undone = events[6].data.changes.filter(({ kind }) => kind === 'slot');
    expect(Object.fromEntries(undone.map(({ slot, to }) => [Number(slot), Number(to)]))).toEqual({ 0: 1, 1: 7 });
    expect(JSON.stringify(events)).not.toContain(OTHER);

    const resumed = await watchChanges(context, head.url, `?from=${dead.hash}`);
    await eventually(() => numbersOf(resumed, 'checkpoint')).toEqual([1, 2]);
    expect(resumed[1].event).toBe('reorg');
  });

  test('with confirmations, follows a reorganization above the checkpoint, also one in an outage', async (context) => {
    const node = await testNode(context);
    await mineAll(node, 11);
    const head = await testHead(context, node, { confirmations: 1 });
    const [, dead] = await mineAll(node, 12, 13, 14);
    await head.reach(node.head);
    expect(await head.valueAt('finalized')).toBe('not_finalized');
    await head.reach(await node.reorganize(1, [setting(22)], [setting(23)], [setting(24)], [setting(25)]));
    expect([await head.valueAt('0x3'), await head.valueAt(dead.hash)]).toEqual([23, 'block_replaced']);

    // The head cannot make these blocks, so it learns of the fork only from the next checkpoint.
    node.setDown(true);
    const old = node.chain.headers[3];
    await node.reorganize(2, ...[33, 34, 35, 36, 37, 38].map((value) => [setting(value)]));
    node.state.window = 2;
    node.setDown(false);
    await head.reach(node.head);
    const values = await Promise.all(['0x2', '0x3', old.hash, 'latest'].map(head.valueAt));
    expect(values).toEqual([22, 'unknown_block', 'block_replaced', 38]);
  });

  test('with confirmations, serves nothing of a branch that took the checkpoint with it', async (context) => {
    const node = await testNode(context);
    await mineAll(node, 11, 12, 13);
    const head = await testHead(context, node, { confirmations: 1 });
    const dead = await node.mine(setting(14));
    await head.reach(dead);
    const events = await watchChanges(context, head.url);
    await node.reorganize(1, ...[22, 23, 24, 25].map((value) => [setting(value)]));
    await eventually(() => head.valueAt(dead.hash)).toBe('block_replaced');
    await eventually(() => head.failure()?.code).toBe('orphaned_checkpoint');
    expect((await head.health()).ok).toBe(false);
    expect(numbersOf(events, 'checkpoint')).toEqual([]);
  });

  test('does not follow a node that replaces the finalized block of a checkpoint', async (context) => {
    const node = await testNode(context);
    await mineAll(node, 11, 12);
    node.state.final = 2;
    const head = await testHead(context, node);
    await head.reach(await node.mine(setting(13)));
    await node.reorganize(1, ...[22, 23, 24].map((value) => [setting(value)]));
    node.state.final = 3;
    await problemOf(head).toMatch(/block 2/);
    expect([13, 12, 'orphaned']).toContain(await head.valueAt('latest'));
    expect(await head.valueAt(node.head.hash)).toBe('unknown_block');
    expect(head.published).toHaveLength(1);
  });

  test('never mixes two branches when a node replaces a finalized block above the checkpoint', async (context) => {
    const node = await testNode(context, { traces: false });
    const head = await testHead(context, node);
    const [, dead] = await mineAll(node, 11, 12, 13);
    node.state.final = 2;
    await head.reach(dead, 'finalized');
    await node.reorganize(1, ...[22, 23, 24, 25].map((value) => [setting(value)]));
    node.state.final = 4;
    await eventually(() => head.notes.join()).toMatch(/another block 2 than the one that was taken to be final/);
    await head.reach(node.head);
    const values = await Promise.all(['0x1', '0x2', dead.hash, 'finalized'].map(head.valueAt));
    expect(values).toEqual([11, 'unknown_block', 'block_replaced', 24]);
  });
});
