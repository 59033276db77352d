import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { HISTORY_CONTRACT } from '../../src/chain/rules/system-accounts.js';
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

  test.for([
    ['answers nothing', (response) => response.writeHead(204).end()],
    ['answers with a 400', (response) => response.writeHead(400).end('dataset starts from block 12')],
  ])('hands over to the node at a gap below its head, where it %s', async ([, answer], context) => {
    const space = testWorkspace(context);
    async function* upToGap(lines) {
      for await (const line of lines) if (JSON.parse(line).header.number < 5) yield line;
    }
    const fault = ({ query, lines, response }) => (query.fromBlock < 5 ? upToGap(lines) : Boolean(answer(response)));
    const { url } = await world.portal({}, { fault });
    const { code, stderr } = await space.run([...world.ingest(world.accounts, 'portal', url), '--rpc', world.geth.url]);
    expect([code, stderr]).toEqual([0, expect.stringContaining('gap at block 5')]);
    expect(await space.store.rows('SELECT 1 FROM state_blocks')).toHaveLength(world.last + 1);
  });

  test('gets the key in SQD_PORTAL_API_KEY, which no message shows', async (context) => {
    const space = testWorkspace(context);
    const fault = ({ response }) => {
      const key = response.req.headers['x-api-key'];
      return key !== 'sqd-the-right-one' && Boolean(response.writeHead(403).end(`${key} is not known`));
    };
    const args = world.ingest(
      world.accounts,
      'portal',
      (await world.portal({}, { fault: (given) => fault(given) || undefined })).url,
      2,
    );
    const { code, stderr } = await space.run(args, { SQD_PORTAL_API_KEY: 'sqd-a-wrong-one' });
    expect([code, stderr]).toEqual([5, expect.stringMatching(/\*\*\* is not known.*SQD_PORTAL_API_KEY/)]);
    expect((await space.run(args, { SQD_PORTAL_API_KEY: 'sqd-the-right-one' })).code).toBe(0);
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
