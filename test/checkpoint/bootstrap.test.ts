import { beforeAll, expect, test } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { bootstrapReplay, compactBootstrap } from '../../src/checkpoint/build/bootstrap.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { storedLayers } from '../../src/checkpoint/layers/layer.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { pruneSource } from '../../src/checkpoint/prune/prune-source.js';
import { readPrunedHistory } from '../../src/runner/pruned-history.js';
import { address, CHAIN, ModelChain, pageOut, slots } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const [A, B] = [address(1), address(2)];
const chain = new ModelChain();
beforeAll(async () => {
  await chain.mine({ address: A, storage: slots(1500), balance: 1 });
  for (let n = 1; n < 30; n++) {
    await chain.mine(
      {
        address: A,
        storage: [
          [n, 0],
          [2000 + n, n],
          [0, n],
        ],
      },
      { address: B, deleted: n % 11 === 0, storage: [[n, 1]], nonce: n },
    );
  }
});

const replay = (store, options = {}) =>
  bootstrapReplay(store, {
    chain: CHAIN,
    accounts: [A, B],
    startBlock: 0,
    stopBlock: 30,
    source: chain.source(),
    ...options,
  });
const prove = async (store, number = 29) => createCheckpoint(store, { bundle: await chain.bundle([A, B], number) });

test('chunks leave no history and no checkpoint, never rewrite the large base, and prove out at the end', async (context) => {
  const { store } = testWorkspace(context);
  await replay(store, { stopBlock: 2, chunkBlocks: 2 });
  const baseOfA = async () => (await readPrunedHistory(store)).folded.accounts[0].layers[0].id;
  const base = await baseOfA();
  expect(await replay(store, { chunkBlocks: 2 })).toMatchObject({
    last_block: 29,
    compacted_block: 29,
    unfinished: false,
  });
  expect(await baseOfA()).toBe(base);
  expect(await store.rows('SELECT 1 FROM state_blocks')).toEqual([]);
  expect(await listCheckpoints(store)).toEqual([]);
  expect((await pruneCheckpoints(store, 0)).removed_layers).toEqual([]);
  await expect(prove(store, 28)).rejects.toMatchObject({ code: 'history_gone' });

  const checkpoint = await prove(store);
  expect(checkpoint.hashed_leaves).toBe(chain.entries(A).length + chain.entries(B).length);
  for (const account of [A, B]) expect(await pageOut(store, checkpoint, account)).toEqual(chain.entries(account));
  expect(await replay(store)).toMatchObject({ blocks_written: 0 });
  await pruneSource(store, 'latest');
  expect(await storedLayers(store)).toEqual(Object.keys(checkpoint.layer_rows));
});

test('a replay that failed in mid-chunk resumes', async (context) => {
  const { store } = testWorkspace(context);
  const broken = chain.source({ order: (numbers) => numbers.filter((number) => number !== 14) });
  await expect(replay(store, { source: broken, chunkBlocks: 10 })).rejects.toMatchObject({ code: 'gap' });
  expect(await replay(store, { chunkBlocks: 10 })).toMatchObject({ blocks_written: 16 });
  expect(await pageOut(store, await prove(store), B)).toEqual(chain.entries(B));
});

test('a checkpoint joins private layers with the blocks after them', async (context) => {
  const space = testWorkspace(context);
  await chain.ingest(space.store, [A, B], { partitionBlocks: 8 });
  expect(await space.ok('compact-bootstrap', '--to-block', 17)).toMatchObject({ compacted_block: 17 });
  const checkpoint = await prove(space.store, 25);
  for (const account of [A, B])
    expect(await pageOut(space.store, checkpoint, account)).toEqual(chain.entries(account, 25));
  await expect(compactBootstrap(space.store)).rejects.toMatchObject({ code: 'past_bootstrap' });
});

test('wrong private state is caught by the final checkpoint', async (context) => {
  const { store } = testWorkspace(context);
  await replay(store, {
    chunkBlocks: 15,
    source: chain.source({
      alter: (lists, number) => number === 0 && lists.balances.splice(0, 1, { address: A, balance: 2n }),
    }),
  });
  await store.run("ALTER TABLE layers UPDATE value = hashed_slot WHERE slot = toFixedString('', 32)");
  await expect(prove(store)).rejects.toThrow(/the storage root is.*the balance is 2/s);
});

test('a bootstrap is refused where it would drop the blocks that continue a checkpoint', async (context) => {
  const { store, database } = testWorkspace(context);
  await chain.ingest(store, [A, B], { stopBlock: 11 });
  await prove(store, 10);
  const later = replay(store.sibling(`${database}_later`), { startBlock: 11, checkpointDatabase: database });
  await expect(later).rejects.toMatchObject({ code: 'past_bootstrap' });
});

test('a failed compaction leaves no private layer', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A, B]);
  await store.run("ALTER TABLE meta ADD CONSTRAINT no_floor CHECK key != 'floor'");
  await expect(compactBootstrap(store)).rejects.toThrow('no_floor');
  expect(await storedLayers(store)).toEqual([]);
});
