import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import * as evm from '../../src/index.js';
import { measureCapacity } from '../../src/store/capacity.js';
import { withLock } from '../../src/store/lock.js';
import { adoptDatabase, takeOwnership } from '../../src/store/owner.js';
import { ACCOUNTS, BLOCKS, fixtureChain, LARGE, storedEntries } from '../fixtures/chain.js';
import { startClickHouseServer } from '../support/clickhouse-server.js';
import { fixture, loadFormat1 } from '../support/format-1.js';
import { pageOut } from '../support/model-chain.js';
import { testWorkspace, workspace } from '../support/workspace.js';

const chain = await fixtureChain();
const versionOf = (store) => store.readRecord('schema_version');

async function owned(context) {
  const space = testWorkspace(context);
  await loadFormat1(space.store);
  await takeOwnership(space.store);
  // The run publishes to the fixture's own name.
  await space.store.writeRecord('run', null);
  return space;
}

async function expectWhole(store) {
  const checkpoints = await evm.listCheckpoints(store);
  expect(checkpoints.map(({ header }) => header.number)).toEqual([BLOCKS.delta, BLOCKS.base]);
  for (const checkpoint of checkpoints) {
    for (const account of ACCOUNTS)
      expect(await pageOut(store, checkpoint, account)).toEqual(
        storedEntries(chain, account, checkpoint.header.number),
      );
  }
  expect(
    await store.rows("SELECT name FROM system.tables WHERE database = currentDatabase() AND match(name, 'v1|rename')"),
  ).toEqual([]);
}

test('commands that meet an old database together migrate it once, and its export is as before', async (context) => {
  const { store, run, ok, path } = await owned(context);
  const results = await Promise.all([run(['list']), run(['status']), run(['pins'])]);
  expect(results.map(({ code }) => code)).toEqual([0, 0, 0]);
  expect(results.filter(({ stderr }) => stderr.includes('from version 1 to 2'))).toHaveLength(1);
  await expectWhole(store);
  await ok('export', 'latest', '--output', 'export');
  for (const file of ['manifest.json', 'proofs.json'])
    expect(JSON.parse(readFileSync(path('export', file), 'utf8'))).toEqual(
      JSON.parse(readFileSync(fixture(`export/${file}`), 'utf8')),
    );
});

test('the SQL view takes `latest` in the first command after an upgrade', async (context) => {
  const { ok } = await owned(context);
  const { data } = await ok(
    'sql',
    `SELECT * FROM checkpoint_storage(snapshot_id = 'latest', address = '${LARGE}') ORDER BY 1`,
  );
  expect(data).toEqual(storedEntries(chain, LARGE, BLOCKS.delta));
});

test('a large layer, a private one, an orphan and a retired checkpoint stay what they were', async (context) => {
  const { store } = await owned(context);
  const [base, delta] = await store.rows('SELECT snapshot_id, number FROM checkpoints ORDER BY number');
  await store.run('INSERT INTO orphans VALUES ({snapshot_id:String})', delta);
  await store.run("INSERT INTO prune_marks VALUES (0, {snapshot_id:String}, 'retired', 1, now())", base);
  await store.run(`INSERT INTO layers (layer, address, hashed_slot, value)
    SELECT 'private-' || toString(number < 7), toFixedString('a', 20), SHA256(toString(number)), SHA256('') FROM numbers(60007)`);
  const rows =
    'SELECT layer, count() AS rows, toString(sum(cityHash64(hashed_slot, value))) FROM layers GROUP BY 1 ORDER BY 1';
  const before = await store.rows(rows);
  expect(await evm.listCheckpoints(store)).toMatchObject([{ snapshot_id: delta.snapshot_id, orphaned: true }]);
  expect(await store.rows(rows)).toEqual(before);
  expect(await store.rows('SELECT DISTINCT own FROM layers ORDER BY 1')).toEqual([{ own: '' }, { own: 'private-0' }]);
});

test('a database that the first release had only begun to create is finished', async (context) => {
  const { store } = testWorkspace(context);
  await loadFormat1(store, { empty: true });
  const checkpoint = await chain.checkpoint(store, ACCOUNTS);
  expect(await pageOut(store, checkpoint, LARGE)).toEqual(chain.entries(LARGE));
});

test('nothing changes while the budget is too small, or a writer is at work', async (context) => {
  const { store, fails, ok } = await owned(context);
  const { used_bytes, merge_headroom_bytes } = await measureCapacity(store);
  const full = used_bytes + merge_headroom_bytes;
  expect(await fails(6, 'list', '--budget-bytes', full + 1000)).toContain('--budget-bytes');
  const refusal = await withLock(store.asItIs(), 'writer', () => fails(4, 'list'));
  expect(refusal).toMatch(/must be migrated first.* is writing blocks to/);
  expect(await versionOf(store)).toBe(1);
  await ok('list', '--budget-bytes', full + 1_000_000);
  await expectWhole(store);
});

test('a budget that lets a migration begin lets it end', async (context) => {
  const { store, fails, ok } = await owned(context);
  await store.run(`INSERT INTO layers (layer, hashed_slot, value, slot)
    SELECT 'large' || toString(number % 2), randomFixedString(32), randomFixedString(32), randomFixedString(32)
    FROM numbers(120000)`);
  const { used_bytes, merge_headroom_bytes } = await measureCapacity(store);
  const full = used_bytes + merge_headroom_bytes;
  const [, needed] = /needs ([\d.]+) MB/.exec(await fails(6, 'list', '--budget-bytes', full + 7_000_000));
  expect(await versionOf(store)).toBe(1);
  await ok('list', '--budget-bytes', full + Math.ceil(needed) * 1e6);
  await expectWhole(store);
});

test('a checkpoint that disagrees with its proofs stops the migration until it is given up', async (context) => {
  const { store, fails, ok } = await owned(context);
  await store.run(
    `ALTER TABLE checkpoints UPDATE manifest = replace(manifest, '"balance":"3"', '"balance":"4"') WHERE 1`,
  );
  const message = await fails(3, 'list');
  expect(message).toContain('disagrees with its proofs');
  await ok('sql', /evm-state sql --database \S+ "(.+)"/.exec(message)[1]);
  expect((await evm.verifyCheckpoint(store, 'latest')).header.number).toBe(BLOCKS.base);
});

test('storage that disagrees with its proofs is reported, and never served', async (context) => {
  const { store, fails } = await owned(context);
  await store.run("ALTER TABLE layers UPDATE value = hashed_slot WHERE slot = toFixedString('', 32) AND slot_known");
  expect(await fails(3, 'list')).toMatch(/is migrated.*held damage.*does not match its proofs/);
  await expect(pageOut(store, await evm.findCheckpoint(store, 'latest'), LARGE)).rejects.toMatchObject({ exitCode: 3 });
});

describe('on a server', () => {
  const manual = readFileSync(assetPath('docs/reference/server.md'), 'utf8');
  const grantsOf = (name) => manual.match(new RegExp(`^GRANT .+(?= TO ${name};$)`, 'gm'));
  const space = workspace();
  let server;

  beforeAll(async () => {
    const users = {
      writer: grantsOf('evm_writer'),
      reader: grantsOf('evm_reader'),
      // The first release dropped tables only in the databases of its replays.
      first: grantsOf('evm_writer').filter((grant) => !/DROP.* ON evm_state\*/.test(grant)),
    };
    server = await startClickHouseServer(
      Object.entries(users).map(([name, grants]) => ({ name, password: name, grants })),
    );
  });
  afterAll(() => Promise.all([server?.close(), space.close()]));

  function login(username, home) {
    const store = evm.openStore({ home: space.path(home), server: { url: server.url, username, password: username } });
    onTestFinished(() => store.close());
    return store;
  }

  test('a reader and a writer with too few grants are told the step, after which all read', async () => {
    const [first, writer, reader] = [login('first', 'owner'), login('writer', 'owner'), login('reader', 'reader')];
    await loadFormat1(first);
    await expect(evm.listCheckpoints(first)).rejects.toThrow(/must be migrated first.*`db adopt`/);
    await adoptDatabase(first);
    await expect(evm.listCheckpoints(first)).rejects.toMatchObject({
      code: 'older_schema',
      message: expect.stringMatching(/GRANT .*DROP TABLE, DROP VIEW ON `evm_state`\.\* TO/),
    });
    await expect(evm.listCheckpoints(reader)).rejects.toMatchObject({
      code: 'older_schema',
      exitCode: 4,
      message: expect.stringContaining('evm-state status --database evm_state'),
    });
    expect(await versionOf(reader)).toBe(1);
    await expectWhole(writer);
    await expectWhole(reader);
  });
});
