import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findCreationBlock } from '../../src/onboard/replay/creation-block.js';
import { openContext } from '../../src/sync/context.js';
import { hasGeth, runScenario, startFinalProxy, startGeth } from '../support/geth.js';
import { STORE_CODE } from '../support/geth-contracts.mjs';
import { startPortal } from '../support/portal-server.js';
import { workspace } from '../support/workspace.js';

const [ALLOCATED, BARE] = ['a1', 'a2'].map((byte) => `0x${byte.repeat(20)}`);
const STATE_READS = ['eth_getCode', 'eth_getTransactionCount', 'eth_getBalance', 'eth_getProof'];
const PRUNED = { error: { code: -32000, message: 'historical state is not available' } };

describe.skipIf(!hasGeth)('findCreationBlock', () => {
  let [prague, shanghai, space] = [];
  async function chainOf(fork) {
    const alloc = { [ALLOCATED]: { code: STORE_CODE }, [BARE]: { balance: 1, storage: [[1, 1]] } };
    const geth = await startGeth({ fork, alloc });
    await geth.mineEmpty(3);
    return { geth, ...(await runScenario(geth)) };
  }
  beforeAll(async () => {
    [prague, shanghai] = await Promise.all([chainOf('prague'), chainOf('shanghai')]);
    space = workspace();
  });
  afterAll(() => Promise.all([prague?.geth.close(), shanghai?.geth.close(), space?.close()]));

  async function finder({ onTestFinished }, { geth }, intercept = (_call) => undefined, options = {}) {
    const proxy = await startFinalProxy(geth.url, { intercept });
    onTestFinished(() => proxy.close());
    const context = await openContext(
      space.store,
      { accounts: [ALLOCATED], rpc: proxy.url, ...options },
      AbortSignal.any([]),
    );
    const { header } = await context.capturer().capture([ALLOCATED]);
    return (address) => findCreationBlock(context, header, address);
  }
  /** A node whose state reads below `horizon` get `answer(method)`. */
  const prunedBelow =
    (horizon, answer = (_method) => PRUNED) =>
    ({ method, params }) =>
      STATE_READS.includes(method) && Number(params.at(-1)) < horizon ? answer(method) : undefined;

  test('an archive gives the block of a deployment, a CREATE2 and a genesis allocation', async (t) => {
    const { named, firstBlock, lastBlock } = prague;
    const found = await Promise.all(
      [named.store, named.reborn, ALLOCATED, BARE, named.absent].map(await finder(t, prague)),
    );
    expect(found).toEqual([firstBlock, firstBlock + 1, 0, 0, lastBlock]);
  });

  test('an account whose delegation was cleared is dated by its first one', async (t) => {
    const { geth, named, lastBlock } = prague;
    expect(await geth.call('eth_getCode', named.undelegated, 'latest')).toBe('0x');
    expect(await (await finder(t, prague))(named.undelegated)).toBe(lastBlock - 3);
  });

  test('a contract that was made twice gets one of its creations', async (t) => {
    const { named, firstBlock, lastBlock } = shanghai;
    expect([firstBlock + 1, lastBlock - 1]).toContain(await (await finder(t, shanghai))(named.reborn));
  });

  test('a pruned node dates only what was created inside its window', async (t) => {
    const { named, firstBlock } = prague;
    const find = await finder(t, prague, prunedBelow(firstBlock));
    expect(await Promise.all([named.store, named.reborn].map(find))).toEqual([undefined, firstBlock + 1]);
  });

  test('an archive without old proofs is believed', async (t) => {
    const { named, firstBlock, lastBlock } = prague;
    const noProofs = prunedBelow(lastBlock, (method) => (method === 'eth_getProof' ? PRUNED : undefined));
    const found = await Promise.all([named.store, named.reborn].map(await finder(t, prague, noProofs)));
    expect(found).toEqual([firstBlock, firstBlock + 1]);
  });

  test('a node that reads pruned state as empty does not pass its horizon off as the creation', async (t) => {
    const empty = (method) =>
      method === 'eth_getProof' ? PRUNED : { result: method === 'eth_getCode' ? '0x' : '0x0' };
    const find = await finder(t, prague, prunedBelow(prague.firstBlock + 2, empty));
    expect(await find(prague.named.store)).toBeUndefined();
  });

  test("the Portal's traces give the last creation that succeeded, with --source portal alone", async (t) => {
    const { named, lastBlock } = prague;
    const creation = (error) => [{ type: 'create', createResultAddress: named.store, error }];
    const traces = { 2: creation(null), 4: creation(null), 6: creation('out of gas') };
    const block = (number) => ({ header: { number, hash: `0x${'11'.repeat(32)}` }, traces: traces[number] });
    const portal = await startPortal({ head: () => lastBlock - 2, block });
    t.onTestFinished(() => portal.close());
    const pruned = prunedBelow(lastBlock);

    const byNode = await finder(t, prague, pruned, { endpoint: portal.url });
    expect(await byNode(named.store)).toBeUndefined();
    expect(portal.times).toEqual([]);

    const find = await finder(t, prague, pruned, { source: 'portal', endpoint: portal.url });
    expect(await Promise.all([named.store, named.other, named.undelegated].map(find))).toEqual([
      4,
      undefined,
      undefined,
    ]);
    expect(portal.queries).toHaveLength(2);
  });
});
