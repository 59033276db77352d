import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { findCheckpoint, listCheckpoints } from '../../src/catalog/catalog.js';
import { forgetPacks } from '../../src/catalog/packs.js';
import { listPins, unpin } from '../../src/catalog/pin.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { pinCheckpoint, withLease } from '../../src/checkpoint/read/hold.js';
import { pageOf, readPage } from '../../src/checkpoint/read/page.js';
import { leafCache } from '../../src/state/leaf-cache.js';
import { address, hashedSlot, ModelChain, pageOut, slots, word } from '../support/model-chain.js';
import { testWorkspace, workspace } from '../support/workspace.js';

const [A, B] = [address(1), address(2)];
const chain = new ModelChain();
const space = workspace();
const { store } = space;
let older;
let newer;

beforeAll(async () => {
  await chain.mine({ address: A, storage: slots(60) }, { address: B, storage: slots(5) });
  await chain.mine({ address: A, storage: slots(20, 50, () => 7) });
  newer = await chain.checkpoint(store, [A, B]);
  older = await createCheckpoint(store, { bundle: await chain.bundle([A, B], 0) });
});
afterAll(() => space.close());

test('latest is the highest block, not the last publication', async () => {
  expect((await findCheckpoint(store, 'latest')).snapshot_id).toBe(newer.snapshot_id);
  const { checkpoints } = await space.ok('list');
  expect(checkpoints.map((entry) => entry.snapshot_id)).toEqual([newer.snapshot_id, older.snapshot_id]);
  expect(await space.ok('show', older.snapshot_id.slice(0, 10))).toEqual(checkpoints[1]);
  expect(await space.ok('status')).toMatchObject({ last_block: 1, checkpoint_count: 2, latest: checkpoints[0] });
});

test.for([1, 7, 69, 70, 71])('pages of %i slots add up to the storage in trie order', async (limit) => {
  expect(await pageOut(store, newer, A, limit)).toEqual(chain.entries(A));
});

test('a full last page has no cursor', async () => {
  expect((await pageOf(store, newer, { address: A, limit: 70 })).next_cursor).toBeNull();
});

test('a cursor is good only for its checkpoint and account, and only unchanged', async () => {
  const cursor = (await pageOf(store, newer, { address: A, limit: 3 })).next_cursor;
  await expect(pageOf(store, older, { address: A, cursor })).rejects.toMatchObject({
    code: 'foreign_cursor',
    exitCode: 2,
  });
  await expect(pageOf(store, newer, { address: B, cursor })).rejects.toMatchObject({ code: 'foreign_cursor' });
  const altered = `${cursor.slice(0, 80)}${cursor[80] === '0' ? '1' : '0'}${cursor.slice(81)}`;
  for (const bad of [altered, cursor.slice(2), '', "' OR 1"]) {
    await expect(pageOf(store, newer, { address: A, cursor: bad })).rejects.toMatchObject({ code: 'bad_cursor' });
  }
});

test('an untracked account is an error, never empty, in pages and in SQL', async () => {
  await expect(pageOf(store, newer, { address: address(9) })).rejects.toMatchObject({ code: 'untracked_account' });
  const view = (account) =>
    `SELECT * FROM checkpoint_storage(snapshot_id = '${newer.snapshot_id}', address = '${account}') ORDER BY 1`;
  expect((await space.ok('sql', view(A))).data).toEqual(chain.entries(A));
  expect(await space.fails(2, 'sql', view(address(9)))).toContain('No live checkpoint');
});

test('the SQL view takes `latest` and the beginning of an id, and refuses one that names no single checkpoint', async () => {
  const read = (id, from = store) =>
    from.rows('SELECT * FROM checkpoint_storage(snapshot_id = {id:String}, address = {A:String}) ORDER BY 1', {
      id,
      A,
    });
  expect(await read('latest')).toEqual(chain.entries(A));
  const [, older] = await listCheckpoints(store);
  expect(await read(older.snapshot_id.slice(0, 12).toUpperCase())).toEqual(chain.entries(A, older.header.number));
  for (const id of ['', 'newest', '%']) await expect(read(id)).rejects.toThrow('No live checkpoint');

  const twins = store.sibling(`${space.database}_twins`);
  const { snapshot_id } = await chain.checkpoint(twins, [A]);
  await twins.run(
    "INSERT INTO checkpoints SELECT * REPLACE (concat(left(snapshot_id, 31), 'x') AS snapshot_id) FROM checkpoints",
  );
  await expect(read(snapshot_id.slice(0, 31), twins)).rejects.toThrow('Several checkpoints');
});

test('a pin keeps its purpose as text and ends with unpin', async () => {
  const purpose = "it's {a:String}\\'); DROP TABLE pins; --\n\u001b[2J 链";
  const pin = await space.ok('pin', 'latest', '--purpose', purpose);
  expect(await space.ok('pins')).toEqual({
    pins: [{ ...pin, purpose, snapshot_id: newer.snapshot_id, expires_at: null }],
  });
  await space.ok('unpin', pin.pin_id);
  expect(await space.fails(2, 'page', pin.pin_id, '--address', A)).toContain('has no pin');
  expect(await listPins(store)).toEqual([]);
});

test("a reader's lease expires by itself and cannot be unpinned", async () => {
  await withLease(store, 'latest', 'export', async () => {
    const [lease] = await listPins(store);
    expect(Date.parse(lease.expires_at)).toBeGreaterThan(Date.now());
    await expect(unpin(store, lease.pin_id)).rejects.toMatchObject({ exitCode: 4 });
  });
  expect(await listPins(store)).toEqual([]);
});

test('missing rows are an error, never a short page', async (context) => {
  const own = testWorkspace(context).store;
  await chain.checkpoint(own, [A]);
  const { pin_id, snapshot_id } = await pinCheckpoint(own, 'latest');
  await own.run('TRUNCATE TABLE layers');
  const view = `SELECT * FROM checkpoint_storage(snapshot_id = '${snapshot_id}', address = '${A}')`;
  await expect(own.rows(view)).rejects.toThrow('rows are missing');
  leafCache.clear();
  await expect(readPage(own, pin_id, { address: A })).rejects.toMatchObject({ code: 'damaged_layer', exitCode: 3 });
});

describe('a checkpoint that was changed in the database', () => {
  const C = address(0x9a6e);
  const large = new ModelChain();
  const own = space.store.sibling(`${space.database}_changed`);
  let pin;

  beforeAll(async () => {
    await large.mine({ address: C, balance: 12_345, storage: slots(300) });
    await large.checkpoint(own, [C]);
    pin = await pinCheckpoint(own, 'latest');
    for (const table of ['layers', 'packs']) {
      await own.run(`CREATE TABLE sound_${table} AS ${table}`);
      await own.run(`INSERT INTO sound_${table} SELECT * FROM ${table}`);
    }
  });

  /** Fills a table anew from its sound copy, until the test ends. */
  async function alter({ onTestFinished }, table, columns, rest = '') {
    const fill = async (select) => {
      await own.run(`TRUNCATE TABLE ${table}`);
      await own.run(`INSERT INTO ${table} ${select}`);
      forgetPacks();
    };
    onTestFinished(() => fill(`SELECT * FROM sound_${table}`));
    await fill(`SELECT ${columns} FROM sound_${table} AS sound ${rest}`);
  }
  const target = `sound.slot = unhex('${word(7).slice(2)}')`;
  const changed = (column, to) => `* REPLACE (if(${target}, ${to}, sound.${column}) AS ${column})`;
  const other = `toFixedString(unhex('${word(999).slice(2)}'), 32)`;
  const otherKey = `toFixedString(unhex('${hashedSlot(word(7)).slice(2, -8)}00000000'), 32)`;

  test.for([1, 16, 299])('pages of %i slots cross its subtrees while it is sound', async (limit) => {
    const checkpoint = await findCheckpoint(own, 'latest');
    const { storage, next_cursor } = await pageOf(own, checkpoint, { address: C, limit });
    const rest = await pageOf(own, checkpoint, { address: C, limit: 300 - limit, cursor: next_cursor });
    expect([...storage, ...rest.storage]).toEqual(large.entries(C));
    expect(rest.next_cursor).toBeNull();
  });

  test.for([
    ['value', changed('value', other)],
    ['raw slot', changed('slot', other)],
    ['key', changed('hashed_slot', otherKey)],
    ['cleared value', changed('value', "toFixedString('', 32)")],
  ])('gives no page with an altered %s', async ([, columns], context) => {
    await alter(context, 'layers', columns);
    await expect(readPage(own, pin.pin_id, { address: C })).rejects.toMatchObject({ code: 'damaged_storage' });
  });

  test('gives no page with an added row', async (context) => {
    const added = `UNION ALL SELECT ${changed('hashed_slot', otherKey)} FROM sound_layers AS sound WHERE ${target}`;
    await alter(context, 'layers', '*', added);
    await expect(readPage(own, pin.pin_id, { address: C })).rejects.toMatchObject({ exitCode: 3 });
  });

  test('gives no page with an altered slot count', async (context) => {
    await alter(context, 'packs', `* REPLACE (replace(value, '"slot_count":300', '"slot_count":3') AS value)`);
    const reading = pageOf(own, await findCheckpoint(own, 'latest'), { address: C });
    await expect(reading).rejects.toMatchObject({ code: 'manifest_mismatch' });
  });

  test('gives no page with an altered balance', async (context) => {
    await alter(context, 'packs', `* REPLACE (replace(value, '"12345"', '"54321"') AS value)`);
    const message = await space.fails(3, 'page', pin.pin_id, '--address', C, '--database', own.database);
    expect(message).toContain('disagrees with its proofs');
  });
});
