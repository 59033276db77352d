import { afterAll, beforeAll, expect, test } from 'vitest';
import { findCheckpoint } from '../../src/checkpoint/catalog.js';
import { createCheckpoint } from '../../src/checkpoint/checkpoint.js';
import { pageOf, readPage } from '../../src/checkpoint/page.js';
import { listPins, pinCheckpoint, unpin, withLease } from '../../src/checkpoint/pin.js';
import { address, ModelChain, pageOut, slots } from '../support/model-chain.js';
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
  await expect(readPage(own, pin_id, { address: A })).rejects.toMatchObject({ code: 'damaged_layer', exitCode: 3 });
});
