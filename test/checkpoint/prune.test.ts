import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { findCheckpoint, listCheckpoints } from '../../src/catalog/catalog.js';
import { countCheckpoints } from '../../src/catalog/entries.js';
import { unpin } from '../../src/catalog/pin.js';
import { dropCheckpointRows } from '../../src/catalog/removal.js';
import { writeManifest } from '../../src/catalog/write-manifest.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { publish } from '../../src/checkpoint/build/publish.js';
import { storedLayers } from '../../src/checkpoint/layers/layer.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { pruneSource } from '../../src/checkpoint/prune/prune-source.js';
import { pinCheckpoint, withLease } from '../../src/checkpoint/read/hold.js';
import { pageOf, readPage } from '../../src/checkpoint/read/page.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { rewind } from '../../src/runner/rewind.js';
import { wantRoom } from '../../src/store/wanted-room.js';
import { address, ModelChain, slots } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const [A, B] = [address(1), address(2)];
const ids = async (store) => (await listCheckpoints(store)).map((checkpoint) => checkpoint.snapshot_id);

/** Independent checkpoints of A at blocks 0 to `count - 1`, whose ids are in `made`. */
async function generations(context, count) {
  const space = testWorkspace(context);
  const chain = new ModelChain();
  const made = [];
  const grow = async () => {
    await chain.mine({ address: A, storage: slots(20, chain.head + 1) }, { address: B, balance: 1 });
    made.push((await chain.checkpoint(space.store, [A])).snapshot_id);
  };
  for (let n = 0; n < count; n++) await grow();
  return { ...space, chain, made, grow };
}

test("a prune keeps pins, leases, the latest and each account's newest, as its plan said", async (context) => {
  const space = await generations(context, 5);
  const { store, chain, made, database } = space;
  const other = store.sibling(`${database}_b`);
  await chain.ingest(other, [B], { checkpointDatabase: database });
  const ofB = (await createCheckpoint(other, { bundle: await chain.bundle([B], 0) })).snapshot_id;
  await pinCheckpoint(store, made[0]);
  await withLease(store, made[1], 'export', async () => {
    const plan = await space.ok('retention-plan', '--keep-latest', 2);
    expect(plan.remove).toEqual([{ snapshot_id: made[2], block: 2 }]);
    expect(await ids(store)).toHaveLength(6);
    const pruned = await space.ok('prune-checkpoints', '--keep-latest', 2);
    expect(pruned).toEqual({
      kept: [made[4], made[3], made[1], ofB, made[0]],
      removed: [made[2]],
      removed_layers: plan.remove_layers,
    });
  });
  expect((await pruneCheckpoints(store, 0)).kept).toEqual([made[4], ofB, made[0]]);
  for (const id of await ids(store)) await verifyCheckpoint(store, id);
});

test('a reader of a pruned checkpoint gets an error, never an empty page', async (context) => {
  const { store, made } = await generations(context, 2);
  const stale = await findCheckpoint(store, made[0]);
  await pruneCheckpoints(store, 1);
  await expect(pageOf(store, stale, { address: A })).rejects.toMatchObject({ code: 'pruned', exitCode: 4 });
});

test("a failed build's layers go, and its manifest is void should it still arrive", async (context) => {
  const { store, made } = await generations(context, 2);
  const failed = await findCheckpoint(store, made[1]);
  const [{ manifest }] = await store.rows('SELECT manifest FROM checkpoints WHERE number = 1');
  await dropCheckpointRows(store, [made[1]]);
  expect((await pruneCheckpoints(store)).removed_layers).toEqual(Object.keys(failed.layer_rows));
  await writeManifest(store, JSON.parse(manifest), {});
  expect(await ids(store)).toEqual([made[0]]);
});

test('an interrupted prune is finished, or taken back, by the next', async (context) => {
  const { store, made } = await generations(context, 3);
  const mark = (id, state) =>
    store.run('INSERT INTO prune_marks VALUES ({number:UInt64}, {id:String}, {state:String}, 1, now())', {
      number: made.indexOf(id),
      id,
      state,
    });
  await mark(made[0], 'retired');
  await mark(made[1], 'marked');
  await expect(pinCheckpoint(store, made[1])).rejects.toMatchObject({ code: 'being_pruned' });
  expect(await pruneCheckpoints(store, 2)).toMatchObject({ kept: [made[2], made[1]], removed: [made[0]] });
  expect(await storedLayers(store)).toHaveLength(2);
  expect((await pinCheckpoint(store, made[1])).snapshot_id).toBe(made[1]);
});

test('in batches, a prune waits until a sixteenth of the checkpoints can go, or a write wants room', async (context) => {
  const { store, made } = await generations(context, 1);
  const copy = (first, count) =>
    store.run(`INSERT INTO checkpoints SELECT c.* REPLACE (lower(hex(MD5(toString(n)))) AS snapshot_id, n AS number)
      FROM (SELECT number AS n FROM numbers(${first}, ${count})) AS copies, (SELECT * FROM checkpoints LIMIT 1) AS c`);
  const prune = async () => (await pruneCheckpoints(store, 48, undefined, { inBatches: true })).removed;
  await copy(1, 49);
  expect(await prune()).toEqual([]);
  expect(await countCheckpoints(store)).toBe(50);
  await copy(50, 1);
  expect(await prune()).toEqual([expect.any(String), expect.any(String), made[0]]);
  await copy(51, 1);
  expect(await prune()).toEqual([]);
  await wantRoom(store.home, 1);
  expect(await prune()).toHaveLength(1);
});

test('the latest checkpoint is the one beneath a highest that is retired but still stored', async (context) => {
  const { store, made } = await generations(context, 2);
  await store.run("INSERT INTO prune_marks VALUES (1, {id:String}, 'retired', 1, now())", { id: made[1] });
  expect((await findCheckpoint(store, 'latest')).snapshot_id).toBe(made[0]);
  await expect(findCheckpoint(store, made[1])).rejects.toMatchObject({ code: 'no_checkpoint' });
});

test('a running build keeps a prune out', async (context) => {
  const space = await generations(context, 2);
  const build = publish(space.store, { bundle: await space.chain.bundle([A]) }, async () => {
    throw new Error(await space.fails(4, 'prune-checkpoints', '--keep-latest', 0));
  });
  await expect(build).rejects.toThrow('is publishing or pruning checkpoints');
  expect(await ids(space.store)).toHaveLength(2);
});

test('a pin that races a prune in another process holds or is refused, and never loses pages', async (context) => {
  const space = await generations(context, 1);
  const { store, chain, made } = space;
  const marked = async (id) =>
    (await store.rows('SELECT 1 FROM prune_marks WHERE snapshot_id = {id:String}', { id })).length > 0;
  const outcomes = new Set();
  for (let round = 0; round < 8; round++) {
    await space.grow();
    const pruning = space.ok('prune-checkpoints', '--keep-latest', 1);
    // Even rounds pin at rising delays from the pruner's start, and odd ones the moment its mark appears.
    if (round % 2 === 0) await sleep(round * 60);
    else while (!(await marked(made[round]))) await sleep(1);
    const pin = await pinCheckpoint(store, made[round]).catch(
      (error) => void expect(error.code).toMatch(/pruned|no_checkpoint/),
    );
    await pruning;
    outcomes.add(pin !== undefined);
    if (!pin) continue;
    expect((await readPage(store, pin.pin_id, { address: A })).storage).toEqual(chain.entries(A, round));
    await unpin(store, pin.pin_id);
  }
  expect(outcomes).toContain(true);
});

test('prune-source keeps the last block, --keep-blocks and what follows each kept checkpoint', async (context) => {
  const space = testWorkspace(context);
  const { store } = space;
  const chain = new ModelChain();
  for (let n = 0; n < 20; n++) await chain.mine({ address: A, storage: [[n, 1]] });
  await chain.ingest(store, [A], { partitionBlocks: 4 });
  const lowest = async () => (await store.rows('SELECT min(number) AS n FROM state_blocks'))[0].n;
  const old = await createCheckpoint(store, { bundle: await chain.bundle([A], 6) });
  await chain.checkpoint(store, [A]);

  const plan = await space.ok('source-retention-plan', 'latest', '--keep-blocks', 0);
  expect([plan.remove, await lowest()]).toEqual([[{ range_start: 0, first_block: 0, last_block: 3 }], 0]);
  expect(await space.ok('prune-source', 'latest', '--keep-blocks', 0)).toEqual(plan);
  await chain.checkpoint(store, [A], { base: old.snapshot_id });
  await expect(chain.checkpoint(store, [A])).rejects.toMatchObject({ code: 'history_gone' });

  await pruneCheckpoints(store, 1);
  await pruneSource(store, 'latest', 9);
  expect(await lowest()).toBe(8);
  await pruneSource(store, 'latest', 0);
  expect(await lowest()).toBe(16);
  await expect(rewind(store, 2)).rejects.toMatchObject({ exitCode: 4 });
  await chain.mine({ address: A, storage: [[0, 0]] });
  expect((await chain.checkpoint(store, [A], { base: 'latest' })).accounts[0].slot_count).toBe(19);
});

test("prune-source refuses a checkpoint that lacks the run's accounts", async (context) => {
  const { store, chain, database } = await generations(context, 1);
  const other = store.sibling(`${database}_b`);
  await chain.ingest(other, [B], { checkpointDatabase: database });
  await expect(pruneSource(other, 'latest', 0)).rejects.toMatchObject({ code: 'not_covered' });
});
