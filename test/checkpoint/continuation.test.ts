import { expect, test } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { publish } from '../../src/checkpoint/build/publish.js';
import { layersToKeep, MAX_LAYERS, spentLayers, totalRows } from '../../src/checkpoint/layers/merge-plan.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { address, hashedSlot, ModelChain, pageOut, slots, word } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const [A, B, C] = [address(1), address(2), address(3)];

async function based(context, count = 600) {
  const space = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: slots(count), balance: 5 }, { address: B, storage: slots(3) });
  const base = await chain.checkpoint(space.store, [A, B]);
  const proceed = (options = {}) => chain.checkpoint(space.store, [A, B], { base: 'latest', ...options });
  return { ...space, chain, base, proceed };
}

test('a continuation hashes only the touched subtrees and shares the rest; --full hashes all', async (context) => {
  const { store, chain, base, proceed } = await based(context);
  await chain.mine({ address: A, storage: [[7, 0]] });
  const next = await proceed();
  const neighbours = chain.entries(A).filter((entry) => entry.hashed_slot[2] === hashedSlot(word(7))[2]);
  expect(next.hashed_leaves).toBe(neighbours.length);
  expect(next.sources).toMatchObject([{ accounts: [A, B] }]);
  expect(next.accounts.map((account) => account.layers[0].id)).toEqual(
    base.accounts.map((account) => account.layers[0].id),
  );
  expect(await pageOut(store, next, A, 250)).toEqual(chain.entries(A));
  expect(await pageOut(store, base, A)).toEqual(chain.entries(A, 0));
  expect(await proceed({ full: true })).toMatchObject({ hashed_leaves: 602, state_checksum: next.state_checksum });
});

test('a deletion drops inherited slots', async (context) => {
  const { store, chain, proceed } = await based(context);
  await chain.mine({ address: A, deleted: true, storage: [[1, 9]] });
  expect(await pageOut(store, await proceed(), A)).toEqual(chain.entries(A));
});

test('a page reads past a long stretch of cleared slots', async (context) => {
  const { store, chain, proceed } = await based(context);
  await chain.mine({
    address: A,
    storage: chain
      .entries(A)
      .slice(2, 590)
      .map(({ slot }) => [slot, 0]),
  });
  expect(await pageOut(store, await proceed(), A, 5)).toEqual(chain.entries(A));
});

test.for([
  'ALTER TABLE subtrees UPDATE record = reverse(record) WHERE bucket = 9',
  'ALTER TABLE subtrees DELETE WHERE bucket < 4',
  'TRUNCATE TABLE subtrees',
])('after %s, the account is hashed in full and comes out right', async (damage, context) => {
  const { store, chain, proceed } = await based(context);
  await store.run(damage);
  await chain.mine({ address: A, storage: [[1, 77]] });
  expect((await proceed()).hashed_leaves).toBe(600);
  expect(await verifyCheckpoint(store, 'latest')).toMatchObject({ slot_count: 603 });
});

test('subtree hashes forged to hide a missed write never yield a checkpoint', async (context) => {
  const { store, chain, proceed } = await based(context);
  await chain.mine({
    address: A,
    storage: [
      [1, 77],
      [2, 88],
    ],
  });
  const honest = store.sibling(`${store.database}_honest`);
  await chain.checkpoint(honest, [A, B]);
  const [{ layer }] = await store.rows('SELECT DISTINCT layer FROM subtrees');
  await store.run('TRUNCATE TABLE subtrees');
  await store.run(
    'INSERT INTO subtrees SELECT {layer:String}, address, bucket, record FROM {honest:Identifier}.subtrees',
    { layer, honest: honest.database },
  );
  await chain.ingest(store, [A, B], { source: chain.source({ alter: (lists) => lists.storage.pop() }) });
  await expect(proceed()).rejects.toMatchObject({ code: 'state_mismatch' });
});

test('an inherited balance must still equal the proof', async (context) => {
  const { store, chain, proceed } = await based(context, 1);
  await chain.mine({ address: A, balance: 6 });
  await chain.ingest(store, [A, B], { source: chain.source({ alter: (lists) => lists.balances.pop() }) });
  await expect(proceed()).rejects.toThrow('the balance is 5, but the proof has 6');
});

test.for([
  ['balance', 'balances', { address: B, balance: 6n }],
  ['storage root', 'storage', { address: B, slot: word(1), value: word(77) }],
  ['storage root', 'deleted', B],
])('an account whose proof is as before is refused for its %s if %s has it', async ([field, list, entry], context) => {
  const { store, chain, proceed } = await based(context, 1);
  await chain.mine({ address: A, balance: 6 });
  await chain.ingest(store, [A, B], { source: chain.source({ alter: (lists) => lists[list].push(entry) }) });
  await expect(proceed()).rejects.toThrow(`${B}: the ${field} is`);
});

test('an account that no source stages keeps its storage only if the proof agrees', async (context) => {
  const { store, chain, base } = await based(context, 1);
  const unstaged = async () =>
    publish(store, { bundle: await chain.bundle([A, B]), base: 'latest' }, async () => [
      { source: { kind: 'head', accounts: [A, B] }, accounts: [] },
    ]);
  await chain.mine({ address: A, balance: 6 });
  expect((await unstaged()).accounts).toEqual([{ ...base.accounts[0], balance: '6' }, base.accounts[1]]);
  await chain.mine({ address: B, storage: [[1, 77]] });
  await expect(unstaged()).rejects.toThrow(`${B}: the storage root is`);
});

test('--full blames the base for damaged rows of an account that no block has changed', async (context) => {
  const { store, chain, proceed } = await based(context, 1);
  await store.run('ALTER TABLE layers UPDATE value = reverse(value) WHERE true');
  await chain.mine({ address: C, balance: 1 });
  await expect(proceed({ full: true })).rejects.toThrow("The base's stored layers are damaged");
});

test("the interval starts right after the base and links to the base's hash", async (context) => {
  const { store, chain, base } = await based(context, 1);
  const rival = new ModelChain();
  await rival.mine({ address: A, storage: slots(2) });
  await Promise.all([chain.mineEmpty(3), rival.mineEmpty(3)]);
  const from = async (model, name, startBlock) => {
    const source = store.sibling(`${store.database}_${name}`);
    await model.ingest(source, [A, B], { startBlock, checkpointDatabase: store.database });
    return createCheckpoint(source, { bundle: await model.bundle([A, B]), base: base.snapshot_id });
  };
  await expect(from(chain, 'late', 2)).rejects.toMatchObject({ code: 'before_start', exitCode: 4 });
  await expect(from(rival, 'rival', 1)).rejects.toMatchObject({ code: 'unlinked_base', exitCode: 3 });
  const sameBlock = { bundle: await chain.bundle([A, B], 0), base: base.snapshot_id };
  const stranger = store.sibling(`${store.database}_stranger`);
  await rival.ingest(stranger, [A, B], { stopBlock: 1, checkpointDatabase: store.database });
  await expect(createCheckpoint(stranger, sameBlock)).rejects.toMatchObject({ code: 'wrong_header' });
  expect((await from(chain, 'exact', 1)).sources).toMatchObject([{ first_block: 1, last_block: 3 }]);
  await expect(
    createCheckpoint(store, { bundle: await chain.bundle([A, B], 0), base: 'latest' }),
  ).rejects.toMatchObject({ code: 'bad_base' });
});

test('cohorts join at one block, and each claim about them is checked', async (context) => {
  const { store, chain, database } = await based(context, 5);
  await chain.mine({ address: C, storage: slots(4) }, { address: A, storage: [[0, 0]] });
  const [added, overlapping, elsewhere] = ['new', 'overlap', 'elsewhere'].map((name) => `${database}_${name}`);
  await chain.ingest(store, [A, B]);
  await chain.ingest(store.sibling(added), [C], { startBlock: 1, checkpointDatabase: database });
  await chain.ingest(store.sibling(overlapping), [B, C], { checkpointDatabase: database });
  await chain.ingest(store.sibling(elsewhere), [C]);
  const join = async (sources, accounts = [A, B, C]) =>
    createCheckpoint(store, { bundle: await chain.bundle(accounts), base: 'latest', sources });
  const refuses = (attempt, text) =>
    expect(attempt).rejects.toMatchObject({ exitCode: 4, message: expect.stringContaining(text) });

  await refuses(join([{ database }, { database: overlapping }]), `overlap at ${B}`);
  await refuses(join([{ database }]), `no source for ${C}`);
  await refuses(join([{ database: added }], [C]), `no source for ${A}, ${B}`);
  await refuses(join([{ database }, { database: added }], [A, B]), `no proof for ${C}`);
  await refuses(join([{ database }, { database: added, start_block: 0 }]), 'the start block is 0');
  await refuses(join([{ database, accounts: [A] }, { database: added }]), `lacks ${B}`);
  await refuses(join([{ database, module_hash: 'ab' }, { database: added }]), 'the module hash is ab');
  await refuses(join([{ database }, { database: elsewhere }]), `publishes to ${elsewhere}`);
  expect(await listCheckpoints(store)).toHaveLength(1);

  const joined = await join([
    { database, start_block: 1, final_blocks_only: true },
    { database: added, accounts: [C] },
  ]);
  expect(joined.sources).toMatchObject([
    { database, accounts: [A, B], start_block: 0, first_block: 1 },
    { database: added, accounts: [C], start_block: 1, first_block: 1 },
  ]);
  for (const account of [A, B, C]) expect(await pageOut(store, joined, account)).toEqual(chain.entries(account));
});

test('over many deltas the layers stay few, and each row is rewritten few times', () => {
  let stack = [{ id: 'base', rows: 1_000_000 }];
  let rewritten = 0;
  for (let step = 0; step < 20_000; step++) {
    stack.push({ id: `delta ${step}`, rows: 100 });
    const keep = layersToKeep(stack, new Set());
    const rows = totalRows(stack.slice(keep));
    if (keep < stack.length) stack = [...stack.slice(0, keep), { id: `merged ${step}`, rows }];
    rewritten += rows;
    expect(stack.length).toBeLessThanOrEqual(MAX_LAYERS);
  }
  expect(rewritten / (20_000 * 100)).toBeLessThan(20);
});

test('a small account gives up a layer that is mostly dead', () => {
  const stack = [
    { id: 'old', rows: 10 },
    { id: 'new', rows: 1 },
  ];
  expect(layersToKeep(stack, spentLayers([stack], { old: 1_000_000, new: 1 }))).toBe(0);
  expect(layersToKeep(stack, spentLayers([stack], { old: 20, new: 1 }))).toBe(2);
});
