import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { HISTORY_CONTRACT } from '../../src/sources/system-accounts.js';
import { expectGethState, hasGeth, runScenario, startFinalProxy, startGeth } from '../support/geth.js';
import { gethDataset, startPortal } from '../support/portal-server.js';
import { testWorkspace } from '../support/workspace.js';

function useScenario(fork) {
  const world = {};
  beforeAll(async () => {
    world.geth = await startGeth({ fork });
    Object.assign(world, await runScenario(world.geth));
    world.last = await world.geth.finalize();
  });
  afterAll(() => world.geth?.close());

  const naming = (accounts) => ['--accounts', accounts.join(',')];
  return Object.assign(world, {
    async portal(overrides = {}, options = {}) {
      const portal = await startPortal({ ...gethDataset(world.geth), ...overrides }, options);
      onTestFinished(portal.close);
      return portal;
    },
    ingest: (accounts, source, endpoint, stop = world.last + 1) => [
      ...['ingest', ...naming(accounts), '--start-block', 0, '--stop-block', stop],
      ...['--source', source, '--endpoint', endpoint, ...world.geth.chainArgs],
    ],
    capture: (accounts) => ['capture-proofs', ...naming(accounts), '--rpc', world.geth.url, '--output', 'proofs.json'],
  });
}
const CHECKPOINT = ['checkpoint', '--proofs', 'proofs.json'];

describe.skipIf(!hasGeth)('a Portal fed from geth on Prague rules', () => {
  const world = useScenario('prague');

  test("gives geth's proven state, the history contract's too", async (context) => {
    const space = testWorkspace(context);
    const accounts = [...world.accounts, HISTORY_CONTRACT];
    await space.ok(...world.ingest(accounts, 'portal', (await world.portal()).url));
    await space.ok(...world.capture(accounts));
    await space.ok(...CHECKPOINT);
    const { store, undelegated } = world.named;
    await expectGethState(space, world.geth, [store, undelegated, HISTORY_CONTRACT]);
  });

  test('gives that state when the source changes in the run, and the node covers a lagging head', async (context) => {
    const space = testWorkspace(context);
    const { accounts, geth } = world;
    const portal = await world.portal({ head: () => 9 });
    await space.ok(...world.ingest(accounts, 'portal', portal.url, 3));
    await space.ok(...world.ingest(accounts, 'rpc', geth.url, 7));
    await space.ok(...world.ingest(accounts, 'portal', portal.url), '--rpc', geth.url);
    expect(portal.queries.map(({ fromBlock, toBlock }) => [fromBlock, toBlock])).toEqual([
      [0, 2],
      [7, 9],
    ]);
    await space.ok(...world.capture(accounts));
    await space.ok(...CHECKPOINT);
    await expectGethState(space, geth, [world.named.store, world.named.delegated]);
  });

  test('is waited for where the node cannot trace', async (context) => {
    const space = testWorkspace(context);
    let refused = false;
    const node = await startFinalProxy(world.geth.url, {
      intercept({ method }) {
        if (!method.startsWith('debug_')) return undefined;
        refused = true;
        return { error: { code: -32601, message: 'no such method' } };
      },
    });
    onTestFinished(node.close);
    const portal = await world.portal({ head: () => (refused ? world.last : 3) });
    const result = await space.ok(...world.ingest(world.accounts, 'portal', portal.url), '--rpc', node.url);
    expect(result.last_block).toBe(world.last);
    expect(refused).toBe(true);
  });

  test('that links a block to another parent stops the run with exit 3', async (context) => {
    const space = testWorkspace(context);
    const { block } = gethDataset(world.geth);
    const relinked = async (number) => {
      const { header, stateDiffs } = await block(number);
      return { header: number === 5 ? { ...header, parentHash: header.stateRoot } : header, stateDiffs };
    };
    const portal = await world.portal({ block: relinked });
    expect(await space.fails(3, ...world.ingest(world.accounts, 'portal', portal.url))).toContain('block 5');
  });
});

describe.skipIf(!hasGeth)('a Portal fed from geth on Shanghai rules', () => {
  const world = useScenario('shanghai');

  test('misses a deletion before a re-creation, which ends in exit 3 and no checkpoint', async (context) => {
    const space = testWorkspace(context);
    const accounts = [world.named.reborn, world.named.store];
    await space.ok(...world.ingest(accounts, 'portal', (await world.portal()).url));
    await space.ok(...world.capture(accounts));
    const message = await space.fails(3, ...CHECKPOINT);
    expect(message).toContain(world.named.reborn);
    expect(message).not.toContain(world.named.store);
    expect(message).toMatch(/deletion/);
    expect((await space.ok('list')).checkpoints).toEqual([]);
  });

  test("gives geth's state where the node covers the deletions", async (context) => {
    const space = testWorkspace(context);
    const { accounts, geth, named } = world;
    await space.ok(...world.ingest(accounts, 'portal', (await world.portal({ head: () => 4 })).url), '--rpc', geth.url);
    await space.ok(...world.capture(accounts));
    await space.ok(...CHECKPOINT);
    await expectGethState(space, geth, [named.reborn, named.doomed]);
  });
});
