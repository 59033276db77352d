import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openStore } from '../../src/migrate/open-store.js';
import { encodeBundle } from '../../src/proofs/bundle.js';
import { hasRoomToDelete, roomIn, withinBudget } from '../../src/store/budget.js';
import { measureCapacity } from '../../src/store/capacity.js';
import { startClickHouseServer } from '../support/clickhouse-server.js';
import { address, ModelChain, slots } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const A = address(1);

function withBudget(context, { store }, budgetBytes) {
  const limited = openStore({ ...store.connection.settings, budgetBytes });
  context.onTestFinished(() => limited.connection.close());
  return limited;
}

test('ingest, checkpoint, export and import each stop with exit 6, and finish once there is room', async (context) => {
  const space = testWorkspace(context);
  const chain = new ModelChain();
  for (let n = 0; n < 8; n++) await chain.mine({ address: A, storage: slots(250, n * 250) });
  await chain.ingest(space.store, [A], { stopBlock: 1, partitionBlocks: 1 });
  const littleMore = async () => {
    // A merge between the measure and the command would make room.
    for (const { table } of (await measureCapacity(space.store)).tables)
      await space.store.run(`OPTIMIZE TABLE ${table} FINAL`);
    const { used_bytes, merge_headroom_bytes } = await measureCapacity(space.store);
    return used_bytes + merge_headroom_bytes + 10_000;
  };
  await expect(chain.ingest(withBudget(context, space, await littleMore()), [A])).rejects.toMatchObject({
    exitCode: 6,
  });
  expect(await chain.ingest(space.store, [A])).toMatchObject({ last_block: 7 });

  writeFileSync(space.path('proofs.json'), JSON.stringify(encodeBundle(await chain.bundle([A]))));
  const commands = [
    ['checkpoint', '--proofs', 'proofs.json'],
    ['export', 'latest', '--output', 'out'],
    ['import-export', 'out'],
  ];
  for (const command of commands) {
    const before = [await space.ok('list'), existsSync(space.path('out'))];
    const budget = (await littleMore()) - (command[0] === 'export' ? 9000 : 0);
    expect(await space.fails(6, ...command, '--budget-bytes', budget)).toContain('--budget-bytes');
    expect([await space.ok('list'), existsSync(space.path('out'))]).toEqual(before);
    await space.ok(...command);
  }

  const report = await space.ok('capacity-report', '--budget-bytes', '1.5 GB');
  expect(report).toMatchObject({ budget_bytes: 1.5e9, exports: [{ path: space.path('out') }] });
  expect(report.tables[0]).toMatchObject({ table: 'layers', rows: 4000 });
  expect(report.used_bytes).toBe(report.database_bytes + report.work_bytes + report.export_bytes);
  rmSync(space.path('out'), { recursive: true });
  expect((await measureCapacity(space.store)).export_bytes).toBe(0);
});

test('a long statement is cancelled when the disk goes over the budget', async (context) => {
  const space = testWorkspace(context);
  await space.store.connection.send({ query: 'CREATE DATABASE {name:Identifier}', params: { name: space.database } });
  const endless = withinBudget(withBudget(context, space, '1MB'), (watched) => {
    mkdirSync(join(space.home, 'work'), { recursive: true });
    writeFileSync(join(space.home, 'work', 'spill'), Buffer.alloc(2e6));
    return watched.run('SELECT sleepEachRow(0.1) FROM system.numbers SETTINGS max_block_size = 1', {}, { long: true });
  });
  await expect(endless).rejects.toMatchObject({ code: 'over_budget' });
  const query =
    "SELECT 1 FROM system.processes WHERE current_database = currentDatabase() AND startsWith(query, 'SELECT sleep')";
  expect(await space.store.rows(query)).toEqual([]);
});

test('object storage, whose free space has no end, has room for a deletion beside replaced parts', async (context) => {
  const disks = `<storage_configuration>
    <disks><objects><type>local_blob_storage</type><path>objects/</path></objects></disks>
  </storage_configuration>`;
  const server = await startClickHouseServer([{ name: 'all', password: 'all', grants: ['GRANT ALL ON *.*'] }], disks);
  context.onTestFinished(server.close);
  const { home } = testWorkspace(context).store;
  const store = openStore({ home, database: 'kept', server: { url: server.url, username: 'all', password: 'all' } });
  context.onTestFinished(() => store.connection.close());
  await server.admin('CREATE DATABASE kept');
  await store.run(
    "CREATE TABLE t ENGINE = MergeTree ORDER BY () SETTINGS disk = 'objects' AS FROM numbers(2) SELECT *",
  );
  await store.run('ALTER TABLE t DELETE WHERE number = 0');
  expect(await server.admin('SELECT disk_name FROM system.parts WHERE NOT active')).toBe('objects');
  expect(await hasRoomToDelete(store, 't')).toBe(true);
});

test('free space limits as the budget does', () => {
  const capacity = {
    budget_bytes: 1e11,
    used_bytes: 0,
    merge_headroom_bytes: 1e9,
    available_bytes: 99e9,
    free_disk_bytes: 2e9,
  };
  expect(roomIn(capacity, 1e8)).toBeLessThan(1e9);
  expect(() => roomIn(capacity, 1e9)).toThrow('has 2,000 MB free');
});

test("capacity-run records a command's peak, passes on its exit code, and stops it over the budget", async (context) => {
  const space = testWorkspace(context);
  const script = `const work = process.env.EVM_STATE_HOME + '/work';
    fs.mkdirSync(work, { recursive: true });
    fs.writeFileSync(work + '/spill', Buffer.alloc(3e6));
    setTimeout(() => { fs.rmSync(work + '/spill'); process.exit(7); }, process.argv[1]);`;
  const sampled = (budget, wait) =>
    space.run([
      'capacity-run',
      '--interval-ms',
      20,
      '--budget-bytes',
      budget,
      '--',
      process.execPath,
      '-e',
      script,
      wait,
    ]);
  const within = await sampled('1GB', 1500);
  expect([within.code, JSON.parse(within.stdout).peak_bytes]).toEqual([7, 3e6]);
  expect((await sampled('1MB', 100_000)).code).toBe(6);
});
