import { appendFileSync, copyFileSync, cpSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { openStore } from '../../src/migrate/open-store.js';
import { address, CHAIN, ModelChain } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const [A, B] = [address(1), address(2)];
const chain = new ModelChain();
beforeAll(async () => {
  await chain.mine({ address: A, storage: [[1, 1]] });
  await chain.mineEmpty(5);
});

async function started(context) {
  const space = testWorkspace(context);
  await chain.ingest(space.store, [A], { stopBlock: 3 });
  return { ...space, stateDir: join(space.home, 'runs', space.database) };
}
const refused = (promise, message) =>
  expect(promise).rejects.toMatchObject({ exitCode: 4, message: expect.stringMatching(message) });

test('a different account list, chain, start block, package or destination is refused by name', async (context) => {
  const { store, stateDir, path } = await started(context);
  await refused(chain.ingest(store, [B]), new RegExp(`account list adds ${B}; the account list lacks ${A}`));
  await refused(chain.ingest(store, [A], { chain: { ...CHAIN, id: 5 } }), /the chain is 5, but the run's is 1337/);
  await refused(chain.ingest(store, [A], { chain: { ...CHAIN, cancunTime: null } }), /Cancun time is never/);
  await refused(chain.ingest(store, [A], { startBlock: 1 }), /the start block is 1, but the run's is 0/);
  await refused(chain.ingest(store, [A], { checkpointDatabase: 'other' }), /checkpoint database is other/);
  await refused(chain.ingest(store, [B], { adopt: true }), /account list/);
  copyFileSync(join(stateDir, 'package.spkg'), path('other.spkg'));
  appendFileSync(path('other.spkg'), Buffer.from([0x4a, 1, 0x78]));
  await refused(chain.ingest(store, [A], { packagePath: path('other.spkg') }), /the package checksum is/);
  expect(await chain.ingest(store, [A])).toMatchObject({ last_block: 5, blocks_written: 3 });
});

test('a run keeps using its frozen package', async (context) => {
  const { store, stateDir, path } = await started(context);
  const custom = Buffer.concat([readFileSync(join(stateDir, 'package.spkg')), Buffer.from([0x4a, 1, 0x78])]);
  writeFileSync(path('custom.spkg'), custom);
  const other = store.sibling(`${store.database}_custom`);
  await chain.ingest(other, [A], { packagePath: path('custom.spkg'), stopBlock: 2 });
  rmSync(path('custom.spkg'));
  let used;
  const blocks = (request) => {
    used = request.packageBytes;
    return chain.source().blocks(request);
  };
  await chain.ingest(other, [A], { source: { ...chain.source(), blocks } });
  expect(custom.equals(used)).toBe(true);
});

test('a run that lost its frozen package is adopted with the shipped one, if the mapper is the same', async (context) => {
  const { store, stateDir } = await started(context);
  const record = { ...(await store.readRecord('run')), package_checksum: 'of an earlier release' };
  rmSync(stateDir, { recursive: true });
  await store.writeRecord('run', { ...record, module_hash: 'of another mapper' });
  await refused(chain.ingest(store, [A], { adopt: true }), /the package checksum is/);
  await store.writeRecord('run', record);
  await chain.ingest(store, [A], { adopt: true, stopBlock: 4 });
  expect(await chain.ingest(store, [A])).toMatchObject({ last_block: 5, blocks_written: 2 });
});

test('a replaced database is refused, by ingest and by checkpoint', async (context) => {
  const { store } = await started(context);
  const record = await store.readRecord('run');
  await store.run('DROP DATABASE {name:Identifier} SYNC', { name: store.database });
  await refused(chain.ingest(store, [A]), /was replaced/);
  await store.writeRecord('run', record);
  await refused(createCheckpoint(store, { bundle: await chain.bundle([A], 2) }), /was replaced/);
});

test('a copied state directory is refused until it is adopted, and then the original is', async (context) => {
  const { store, stateDir, path } = await started(context);
  cpSync(stateDir, path('copy'), { recursive: true });
  await refused(chain.ingest(store, [A], { stateDir: path('copy') }), /copied.*state directory is .*copy.*--adopt/);
  await chain.ingest(store, [A], { stateDir: path('copy'), adopt: true, stopBlock: 4 });
  await refused(chain.ingest(store, [A]), /state directory/);
  expect(await chain.ingest(store, [A], { stateDir: path('copy') })).toMatchObject({ last_block: 5 });
});

test('a run from another host name is refused until it is adopted', async (context) => {
  const { store, stateDir } = await started(context);
  const record = { ...(await store.readRecord('run')), host: 'old-host' };
  await store.writeRecord('run', record);
  writeFileSync(join(stateDir, 'run.json'), JSON.stringify(record));
  await refused(chain.ingest(store, [A]), /the run's is old-host/);
  expect(await chain.ingest(store, [A], { adopt: true })).toMatchObject({ last_block: 5 });
});

test("another run's state directory is refused", async (context) => {
  const { store, stateDir } = await started(context);
  await refused(
    chain.ingest(store.sibling(`${store.database}_2`), [A], { stateDir }),
    /belongs to a run in the database/,
  );
});

test('only the owning home writes or publishes, until another adopts the run', async (context) => {
  const { store, home, path } = await started(context);
  renameSync(home, path('moved'));
  const moved = openStore({ ...store.connection.settings, home: path('moved') });
  context.onTestFinished(() => moved.connection.close());
  await refused(chain.ingest(moved, [A]), /is owned by the EVM_STATE_HOME/);
  await chain.ingest(moved, [A], { adopt: true });
  await refused(createCheckpoint(store, { bundle: await chain.bundle([A]) }), /is owned by/);
  expect((await chain.checkpoint(moved, [A])).header.number).toBe(5);
});

test('a database with a newer schema, or with tables of another program, is refused', async (context) => {
  const space = await started(context);
  await space.store.writeRecord('schema_version', 3);
  await refused(chain.ingest(space.store, [A]), /schema version 3/);
  expect(await space.fails(4, 'list')).toContain('Upgrade evm-state');
  const foreign = space.store.sibling(`${space.database}_foreign`);
  await space.store.run('CREATE DATABASE {name:Identifier}', { name: foreign.database });
  await foreign.run('CREATE TABLE checkpoints (n UInt8) ENGINE = Memory');
  await refused(chain.ingest(foreign, [A]), /tables that evm-state did not make/);
});
