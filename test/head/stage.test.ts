// Checkpoints of a large account that are made from the head's overlays.
import { describe, expect, test, vi } from 'vitest';
import { latestCheckpoint } from '../../src/catalog/catalog.js';
import { statement } from '../../src/store/statement.js';
import { LEAF, LEAF_BYTES } from '../../src/trie/leaves.js';
import { pageOut, slots } from '../support/model-chain.js';
import { startBranchingNode } from './branching-node.js';
import { eventually, TOKEN, testHead } from './support.js';

const SLOTS = 4200;

/** A head that has made two blocks, which are not final yet. */
async function headWithWrites(context) {
  const node = await startBranchingNode([TOKEN]);
  context.onTestFinished(node.close);
  await node.mine({ address: TOKEN, storage: slots(SLOTS) });
  const prepare = async ({ store }) => {
    await node.chain.ingest(store, [TOKEN]);
    await node.chain.checkpoint(store, [TOKEN]);
  };
  const head = await testHead(context, node, { every: { blocks: 2 }, prepare });
  await node.mine({ address: TOKEN, storage: slots(3, 0, () => 0) });
  await head.reach(await node.mine({ address: TOKEN, storage: slots(4, SLOTS - 2, () => 77) }));
  return { node, head, store: head.space.store };
}

describe.concurrent('a checkpoint from the overlays', () => {
  test('hashes no slot again, and passes a full verification', async (context) => {
    const { node, head, store } = await headWithWrites(context);
    node.state.final = 2;
    await eventually(() => head.published.at(-1).number).toBe(2);
    const checkpoint = await latestCheckpoint(store);
    expect(checkpoint.hashed_leaves).toBe(0);
    expect(await pageOut(store, checkpoint, TOKEN)).toEqual(node.chain.entries(TOKEN, 2));
    await head.space.ok('verify', 'latest');
  });

  test('is refused if its layer was stored with another value', async (context) => {
    const { node, head, store } = await headWithWrites(context);
    const send = store.connection.send.bind(store.connection);
    vi.spyOn(store.connection, 'send').mockImplementation((request) => {
      const { query, body } = request;
      if (query === statement('checkpoint/insert-leaves')) body[body.length - LEAF_BYTES + LEAF.value] ^= 1;
      return send(request);
    });
    node.state.final = 2;
    await eventually(() => head.notes.join()).toMatch(/does not match/);
    expect((await latestCheckpoint(store)).header.number).toBe(0);
  });
});
