import { beforeAll, expect, test } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { blockWriteId } from '../../src/runner/block-rows.js';
import { rewind } from '../../src/runner/rewind.js';
import { address, ModelChain, pageOut } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const A = address(1);
const [chain, rival] = [new ModelChain(), new ModelChain()];
beforeAll(async () => {
  for (let n = 0; n < 12; n++) {
    if (n < 10) await chain.mine({ address: A, storage: [[n, 1]] });
    await rival.mine({ address: A, storage: [[n < 6 ? n : 100 + n, 1]] });
  }
});
const weak = (model) => ({
  ...model.source(),
  finality: 'confirmations:2',
  canonicalHash: async (n) => model.headers[n]?.hash,
});

test('after a rewind the run follows the other fork, and no dead write survives', async (context) => {
  const space = testWorkspace(context);
  await chain.ingest(space.store, [A], { partitionBlocks: 4 });
  expect(await space.ok('rewind', '--to-block', 5)).toMatchObject({ last_block: 5, last_hash: chain.headers[5].hash });
  expect(await pageOut(space.store, await rival.checkpoint(space.store, [A]), A)).toEqual(rival.entries(A));
});

test('a rewind never goes below a published checkpoint', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A]);
  await createCheckpoint(store, { bundle: await chain.bundle([A], 7) });
  await expect(rewind(store, 6)).rejects.toMatchObject({ code: 'below_checkpoint', exitCode: 4 });
  expect(await rewind(store, 7)).toMatchObject({ last_block: 7 });
});

test('a rewind waits for an insert that outlived its writer', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A]);
  const late = 'INSERT INTO state_blocks (range_start, number) SELECT 0, 10 + sleep(1)';
  const pending = store.run(late, {}, { id: blockWriteId(store) });
  await rewind(store, 3);
  await pending;
  expect(await store.rows('SELECT max(number) AS top FROM state_blocks')).toEqual([{ top: 3 }]);
});

test('a reorganization is followed only within the lookback, and never over finalized rows', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A], { source: weak(chain) });
  await expect(rival.ingest(store, [A], { source: weak(rival), reorgLookback: 3 })).rejects.toMatchObject({
    code: 'deep_reorg',
  });
  expect(await rival.ingest(store, [A], { source: weak(rival), reorgLookback: 4 })).toMatchObject({
    last_hash: rival.headers[11].hash,
  });

  const final = store.sibling(`${store.database}_final`);
  await chain.ingest(final, [A]);
  await expect(rival.ingest(final, [A], { source: weak(rival) })).rejects.toMatchObject({ code: 'finalized_reorg' });
});

test('a fork that is too deep, or that undoes a finalized checkpoint, orphans nothing', async (context) => {
  const { store, database } = testWorkspace(context);
  await chain.ingest(store, [A], { source: weak(chain), stopBlock: 9 });
  await createCheckpoint(store, { bundle: await chain.bundle([A], 8) });
  const deep = rival.ingest(store, [A], { source: weak(rival), reorgLookback: 2 });
  await expect(deep).rejects.toMatchObject({ code: 'deep_reorg' });
  expect(await listCheckpoints(store)).toMatchObject([{ orphaned: false }]);

  const published = store.sibling(`${database}_final`);
  await chain.ingest(published, [A]);
  await createCheckpoint(published, { bundle: await chain.bundle([A], 8) });
  const [beside, options] = [store.sibling(`${database}_beside`), { checkpointDatabase: published.database }];
  await chain.ingest(beside, [A], { ...options, source: weak(chain) });
  const undoing = rival.ingest(beside, [A], { ...options, source: weak(rival) });
  await expect(undoing).rejects.toMatchObject({ code: 'finalized_reorg' });
  expect(await listCheckpoints(published)).toMatchObject([{ orphaned: false }]);
});
