import { cpSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { readSubtreeTables } from '../../src/checkpoint/layers/subtree-table.js';
import {
  createCheckpoint,
  importExport,
  listCheckpoints,
  listPins,
  openState,
  openStore,
  pruneCheckpoints,
  readBundleFile,
  readPage,
  verifyCheckpoint,
  verifyExport,
} from '../../src/index.js';
import { adoptDatabase } from '../../src/store/owner.js';
import { ensureSchema } from '../../src/store/schema.js';
import { ACCOUNTS, BLOCKS, DATABASE, EXTRA, fixtureChain, LARGE, storedEntries } from '../fixtures/chain.js';
import { fixture, loadFormat1 } from '../support/format-1.js';
import { pageOut, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

const space = workspace();
const store = space.store.sibling(DATABASE);
let chain;
let base;
let delta;

beforeAll(async () => {
  chain = await fixtureChain();
  await loadFormat1(store);
  cpSync(fixture('run'), space.path('home', 'runs', DATABASE), { recursive: true });
  // The home that made it upgrades first, and so migrates it.
  const { home, ...settings } = store.connection.settings;
  const owner = openStore({ ...settings, home: space.path('owner'), database: DATABASE });
  await adoptDatabase(owner);
  await listPins(owner).finally(() => owner.close());
  [delta, base] = await listCheckpoints(store);
});
afterAll(async () => {
  await store.connection.send({ query: `DROP DATABASE IF EXISTS ${DATABASE}` });
  await space.close();
});

async function expectState(from, checkpoint, number) {
  expect((await verifyCheckpoint(from, checkpoint.snapshot_id)).header.hash).toBe(chain.headers[number].hash);
  for (const account of ACCOUNTS) {
    expect(await pageOut(from, checkpoint, account, 250)).toEqual(storedEntries(chain, account, number));
  }
}

test('a base and a delta of format 1 verify and page, with their subtrees, pin and SQL view', async () => {
  await expectState(store, base, BLOCKS.base);
  await expectState(store, delta, BLOCKS.delta);
  const [large] = delta.accounts;
  expect(large).toMatchObject({ depth: 1, unknown_slot_count: 1, layers: { length: 2 } });
  expect((await readSubtreeTables(store, [large])).has(LARGE)).toBe(true);

  const pins = await listPins(store);
  expect(pins).toMatchObject([{ snapshot_id: base.snapshot_id, purpose: 'audit', expires_at: null }]);
  const page = await readPage(store, pins[0].pin_id, { address: LARGE });
  expect(page.storage).toEqual(storedEntries(chain, LARGE, BLOCKS.base));

  const view = `checkpoint_storage(snapshot_id = '${delta.snapshot_id}', address = '${LARGE}')`;
  expect(await store.rows(`SELECT * FROM ${view} ORDER BY 1`)).toEqual(storedEntries(chain, LARGE, BLOCKS.delta));
});

test.for(['database', 'export'])('the %s of format 1 serves proven slots and extras', async (kind) => {
  const target = kind === 'export' ? fixture('export') : delta.snapshot_id;
  const state = await openState(target, { ...store.connection.settings, database: DATABASE });
  try {
    expect(await state.storageAt(LARGE, 2)).toBe(word(2n ** 255n));
    expect(await state.storageAt(LARGE, 7)).toBe(word(8));
    expect(await state.storageAt(EXTRA, 1)).toBe(word(2));
    expect(await state.account(EXTRA)).toMatchObject({ balance: 5n, code: '0x00' });
  } finally {
    await state.close();
  }
});

test('an export of format 1 verifies and imports', async () => {
  const expectedHash = chain.headers[BLOCKS.delta].hash;
  expect((await verifyExport(fixture('export'), { expectedHash })).state_checksum).toBe(delta.state_checksum);
  await expectState(space.store, await importExport(space.store, fixture('export')), BLOCKS.delta);
});

test('a run of format 1 is adopted, continues its checkpoint from the stored subtrees, and is pruned', async () => {
  const resume = (options) => chain.ingest(store, ACCOUNTS, { startBlock: BLOCKS.base + 1, ...options });
  await expect(resume()).rejects.toMatchObject({ code: 'not_owner' });
  expect(await resume({ adopt: true })).toMatchObject({ blocks_written: BLOCKS.next - BLOCKS.stored });

  const bundle = await readBundleFile(fixture('next-proofs.json'));
  const next = await createCheckpoint(store, { bundle, base: 'latest' });
  expect(next.sources).toMatchObject([{ run_id: delta.sources[0].run_id }]);
  expect(next.hashed_leaves).toBeLessThan(next.accounts[0].slot_count / 2);
  expect(await pruneCheckpoints(store, 1)).toMatchObject({
    kept: [next.snapshot_id, base.snapshot_id],
    removed: [delta.snapshot_id],
  });
  await expectState(store, next, BLOCKS.next);
});

test('a new database has the columns and keys of one that has been migrated from format 1', async () => {
  await Promise.all([ensureSchema(space.store), ensureSchema(store)]);
  const query = 'SELECT table, name, type FROM system.columns WHERE database = currentDatabase() ORDER BY 1, position';
  const keys =
    'SELECT name, partition_key, sorting_key FROM system.tables WHERE database = currentDatabase() ORDER BY 1';
  for (const each of [query, keys]) expect(await space.store.rows(each)).toEqual(await store.rows(each));
});
