import { beforeAll, expect, test } from 'vitest';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { insertBlocks } from '../support/insert-blocks.js';
import { address, ModelChain, slots } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const A = address(1);
const [chain, rival] = [new ModelChain(), new ModelChain()];
beforeAll(async () => {
  for (let n = 0; n < 10; n++) {
    await (n % 2 ? chain.mine() : chain.mine({ address: A, storage: slots(200, n), code: `0x${'60'.repeat(300)}` }));
    await (n % 2
      ? rival.mine()
      : rival.mine({ address: A, storage: slots(200, n < 4 ? n : 99), code: `0x${'60'.repeat(300)}` }));
  }
});

const numbers = async (store) =>
  (await store.rows('SELECT DISTINCT number FROM state_blocks ORDER BY 1')).map((row) => row.number);
const ordered = (order) => ({ source: chain.source({ order: () => order }) });
const plant = (store, from, number) =>
  insertBlocks(store, [from.blockState(number, [A])], { rangeStart: 0, source: 'files', finality: 'finalized' });

test('each block is one complete row, empty ones too, and a batch stays in its partition', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A], { partitionBlocks: 4 });
  const rows = await store.rows(
    'SELECT range_start, length(storage) AS slots, length(codes) AS codes FROM state_blocks ORDER BY number',
  );
  expect(rows).toEqual(
    chain.blocks.map((_, n) => ({ range_start: n - (n % 4), slots: n % 2 ? 0 : 200, codes: n % 2 ? 0 : 1 })),
  );
});

test('a repeated command resumes, and a finished range never opens the source', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A], { stopBlock: 4 });
  expect(await chain.ingest(store, [A], { stopBlock: 8 })).toMatchObject({ last_block: 7, blocks_written: 4 });
  const source = { ...chain.source(), blocks: () => expect.unreachable() };
  const result = await chain.ingest(store, [A], { stopBlock: 8, source });
  expect(result).toMatchObject({ last_block: 7, last_hash: chain.headers[7].hash, blocks_written: 0 });
});

test('a duplicate delivery changes nothing', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A], ordered([0, 1, 1, 2, 0, 3]));
  expect(await store.rows('SELECT count() AS rows FROM state_blocks')).toEqual([{ rows: 4 }]);
  await plant(store, chain, 2);
  expect((await chain.checkpoint(store, [A])).header.number).toBe(9);
});

test('a gap stops the run and keeps the blocks before it', async (context) => {
  const { store } = testWorkspace(context);
  await expect(chain.ingest(store, [A], ordered([0, 1, 3]))).rejects.toMatchObject({ code: 'gap', exitCode: 3 });
  expect(await numbers(store)).toEqual([0, 1]);
});

test('a source that ends before the stop block is an error', async (context) => {
  const { store } = testWorkspace(context);
  await expect(chain.ingest(store, [A], { stopBlock: 12 })).rejects.toThrow('ended before block 10');
});

test('a block of another fork stops the run, whether it follows or repeats', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A], { stopBlock: 6 });
  await expect(rival.ingest(store, [A])).rejects.toMatchObject({
    code: 'fork',
    message: expect.stringContaining('rewind'),
  });
  await expect(rival.ingest(store, [A], { source: rival.source({ order: () => [5] }) })).rejects.toMatchObject({
    code: 'fork',
  });
  expect(await numbers(store)).toEqual([0, 1, 2, 3, 4, 5]);
});

test('a hole in the table blocks a checkpoint, and the next run fills it', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A], { partitionBlocks: 2 });
  await store.run('ALTER TABLE state_blocks DROP PARTITION 4');
  await expect(createCheckpoint(store, { bundle: await chain.bundle([A]) })).rejects.toThrow('lacks block 4');
  expect((await chain.checkpoint(store, [A])).header.number).toBe(9);
});

test('two stored hashes at one height are a fork', async (context) => {
  const { store } = testWorkspace(context);
  await chain.ingest(store, [A], { stopBlock: 5 });
  await plant(store, rival, 4);
  await expect(chain.ingest(store, [A])).rejects.toThrow('block 4 is stored as both');
});
