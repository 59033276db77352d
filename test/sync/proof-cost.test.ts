import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { provenBundle } from '../../src/checkpoint/read/verify.js';
import { captureProofs, follow, openRpc, sync } from '../../src/index.js';
import { verifyBundle } from '../../src/proofs/bundle.js';
import { mappingSlot, startBusyChain } from '../support/busy-chain.mjs';
import { hasGeth } from '../support/geth.js';
import { STORE_CODE } from '../support/geth-contracts.mjs';
import { address } from '../support/hex.mjs';
import { testWorkspace } from '../support/workspace.js';

const STORES = Array.from({ length: 121 }, (_, n) => address(0x10000 + n));
const [IDLE, ...accounts] = STORES;

describe.skipIf(!hasGeth)('what proofs cost', () => {
  let chain;
  let value = 100;
  const change = (changed) => chain.transfer(changed, [[0, ++value]]);
  beforeAll(async () => {
    const storage = (n) => [0, 1, 2, 3, 4].map((at) => [mappingSlot(at && 5 * n + at), at + 1]);
    const alloc = Object.fromEntries(STORES.map((store, n) => [store, { code: STORE_CODE, storage: storage(n) }]));
    chain = await startBusyChain({ alloc });
    await chain.geth.mineEmpty(2);
  });
  afterAll(() => chain?.geth.close());

  async function setUp(context, limits = {}) {
    const space = testWorkspace(context);
    const node = await chain.node(limits);
    context.onTestFinished(node.close);
    /** The calls of each method since it was last asked. */
    const spent = () => {
      const calls = node.calls.splice(0);
      const count = (method) => calls.filter((called) => called === method).length;
      return { proofs: count('eth_getProof'), codes: count('eth_getCode') };
    };
    return { ...space, node, spent };
  }

  /** The proofs and extras of a capture that has nothing to build on. */
  async function expectAsFresh({ header, accounts: proven, extras }, withExtras = true) {
    const options = { accounts: proven.map((one) => one.address), block: header.number, confirmations: 0 };
    const fresh = await captureProofs(openRpc(chain.geth.url), { ...options, extras: withExtras });
    expect({ proven, extras }).toEqual({ proven: fresh.accounts, extras: fresh.extras });
  }

  test.for([
    ['120 accounts of which 2 change, with traces', accounts, true, 20],
    ['120 accounts of which 2 change, without traces', accounts, false, 25],
    ['an unchanged account', [IDLE], true, 10],
  ])('a checkpoint of %s takes few, once or following', async ([, listed, debug, most], context) => {
    const { store, node, spent } = await setUp(context, { debug });
    const options = { accounts: listed, rpc: node.url };
    await sync(store, options);
    // One for each account, another for about half of them, and the extras.
    expect(spent().proofs).toBeLessThan(1.7 * listed.length + 70);

    const costs = [];
    const advance = () => change([accounts[value % 60], accounts[60 + (value % 60)]]);
    await advance();
    await sync(store, options);
    costs.push(spent());
    await advance();
    const stop = new AbortController();
    const onCheckpoint = () => (costs.push(spent()) < 3 ? advance() : stop.abort());
    const last = await follow(store, { ...options, every: { blocks: 1 }, signal: stop.signal, onCheckpoint });
    expect(costs.map(({ codes }) => codes)).toEqual([0, 0, 0]);
    expect(Math.max(...costs.map(({ proofs }) => proofs))).toBeLessThanOrEqual(most);
    expect(last.sources).toMatchObject([{ kind: debug ? 'run' : 'proofs' }]);
    await expectAsFresh(await provenBundle(store, last));
  });

  test('onboarding does without samples on a node that takes few slots in a call', async (context) => {
    const intercept = ({ method, params }) =>
      method === 'eth_getProof' && params[1].length > 4 ? { error: { code: -32602, message: 'too many' } } : undefined;
    const { store, node } = await setUp(context, { intercept });
    const { checkpoint } = await sync(store, { accounts: accounts.slice(0, 3), rpc: node.url, extras: false });
    expect(checkpoint.accounts.map(({ slot_count }) => slot_count)).toEqual([5, 5, 5]);
  });

  describe('of a list that outlasts the proof window', () => {
    /** A node that gives `most` proofs of a block. Then the block leaves its window, and the next changes `changed`. */
    function narrow(most, changed) {
      const [served, mined] = [new Map(), new Map()];
      const intercept = async ({ method, params: [, , block] }) => {
        if (method !== 'eth_getProof') return;
        served.set(block, (served.get(block) ?? 0) + 1);
        if (served.get(block) <= most) return;
        if (!mined.has(block)) mined.set(block, change(changed));
        await mined.get(block);
        return { error: { code: -32000, message: 'missing trie node' } };
      };
      return { debug: false, intercept };
    }

    test('sync onboards it, and advances it when all has changed', async (context) => {
      const { store, node } = await setUp(context, narrow(50, [accounts[0]]));
      const notes = [];
      const options = { accounts, rpc: node.url, progress: { step() {}, note: (text) => notes.push(text) } };
      await expectAsFresh(await provenBundle(store, (await sync(store, options)).checkpoint));
      expect(notes.join()).toMatch(/left the node's proof window with \d+ of 120 accounts proven/);
      await change(accounts);
      await expectAsFresh(await provenBundle(store, (await sync(store, options)).checkpoint));
    });

    test('capture-proofs goes on at newer blocks, unless the block is named', async (context) => {
      const { ok, fails, path, node } = await setUp(context, narrow(40, [accounts[0]]));
      const command = ['capture-proofs', '--accounts', accounts.join(), '--rpc', node.url, '--output', 'proofs.json'];
      const message = await fails(5, ...command, '--block', await chain.geth.head());
      expect(message).toMatch(/more proofs are needed for 120 accounts.*Leave out --block/);
      await ok(...command);
      await expectAsFresh(verifyBundle(JSON.parse(readFileSync(path('proofs.json'), 'utf8')), 'The bundle'));
    });

    test('where the chain is faster, it stops with the arithmetic and a size that works', async (context) => {
      const { node } = await setUp(context, narrow(12, accounts));
      const [rpc, head] = [openRpc(node.url), await chain.geth.head()];
      const { code, message } = await captureProofs(rpc, { accounts, extras: false }).catch((error) => error);
      expect(code).toBe('too_few_proofs');
      expect(message).toMatch(/Up to \d+ more proofs.* [\d.,]+ proofs a second.* window for [\d.]+ s/);
      // Asking for the whole list even once would take ten windows.
      expect((await chain.geth.head()) - head).toBeLessThan(10);
      const part = accounts.slice(0, Number(/parts of (\d+) accounts/.exec(message)[1]));
      await expectAsFresh(await captureProofs(rpc, { accounts: part, extras: false }), false);
    });
  });
});
