// Writes today's stored formats into a new folder: node scripts/fixtures.mjs test/fixtures/format-N
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createViteServer } from 'vitest/node';

const [output] = process.argv.slice(2);
if (!output) throw new Error('Name the folder to create.');
mkdirSync(output);

// The chain is TypeScript that the tests share, so it and the sources are loaded as the tests load them.
const vite = await createViteServer({
  configFile: false,
  optimizeDeps: { noDiscovery: true },
  server: { middlewareMode: true, ws: false, watch: null },
});
const load = (path) => vite.ssrLoadModule(`/${path}.ts`);
const { ACCOUNTS, BLOCKS, DATABASE, EXTRA, fixtureChain, storedEntries } = await load('test/fixtures/chain');
const { createCheckpoint, openStore, pinCheckpoint, writeExport } = await load('src/index');
const { toBytes, toWord, ZERO_HASH } = await load('src/chain/hex');
const { writeLayer } = await load('src/checkpoint/layers/layer-writer');
const { publish } = await load('src/checkpoint/build/publish');
const { encodeBundle } = await load('src/proofs/bundle');
const { stopEngine } = await load('src/store/engine/engine');

const chain = await fixtureChain();
const save = (name, value) => writeFileSync(join(output, name), `${JSON.stringify(value, null, 2)}\n`);

async function bundleAt(number) {
  const [account] = (await chain.bundle([EXTRA], number)).accounts;
  const [slot] = await chain.storageProofs(EXTRA, [toWord(1n)], number);
  return { ...(await chain.bundle(ACCOUNTS, number)), extras: [{ account, slots: new Map([[slot.key, slot]]) }] };
}

/** Stages the base as a crawl does, which may learn a slot's hash and not the slot. */
async function stageBase({ store, newLayer }) {
  const layer = newLayer();
  const leaf = ({ hashed_slot, value, slot }) =>
    Buffer.concat([...[hashed_slot, value, slot ?? ZERO_HASH].map(toBytes), Uint8Array.of(slot ? 1 : 0)]);
  const shares = await writeLayer(store, layer, async (add) => {
    for (const address of ACCOUNTS) {
      await add(address, Buffer.concat(storedEntries(chain, address, BLOCKS.base).map(leaf)));
    }
  });
  const staged = (address) => ({ address, inherits: false, layer: shares.get(address), observed: {}, suspects: [] });
  return [{ source: { kind: 'proofs', hashes: 0, requests: 0, accounts: ACCOUNTS }, accounts: ACCOUNTS.map(staged) }];
}

/** Saves the state directory, and records a place that is not this machine. */
async function saveRun(store) {
  const run = await store.readRecord('run');
  const owner = { host: 'writer.example', home: '/var/lib/evm-state' };
  const moved = { ...run, host: owner.host, state_dir: `${owner.home}/runs/${DATABASE}` };
  cpSync(run.state_dir, join(output, 'run'), { recursive: true });
  save('run/run.json', moved);
  await store.writeRecord('run', moved);
  await store.writeRecord('owner', owner);
  await store.run('OPTIMIZE TABLE meta FINAL');
}

async function saveTables(store) {
  const tables = await store.rows(`SELECT name, engine, create_table_query FROM system.tables
    WHERE database = currentDatabase() ORDER BY engine = 'View', name = 'checkpoint_storage', name`);
  save('schema.json', Object.fromEntries(tables.map((table) => [table.name, table.create_table_query])));
  mkdirSync(join(output, 'tables'));
  for (const { name } of tables.filter(({ engine }) => engine !== 'View')) {
    const rows = await store.bytes('SELECT * FROM {name:Identifier} FORMAT Native', { name });
    if (rows.length > 0) writeFileSync(join(output, 'tables', `${name}.native`), rows);
  }
}

const home = mkdtempSync(join(tmpdir(), 'evm-state-fixtures-'));
const store = openStore({ home, database: DATABASE });
try {
  const base = await publish(store, { bundle: await bundleAt(BLOCKS.base) }, stageBase);
  await pinCheckpoint(store, base.snapshot_id, 'audit');
  await chain.ingest(store, ACCOUNTS, { startBlock: BLOCKS.base + 1, stopBlock: BLOCKS.stored + 1 });
  await createCheckpoint(store, { bundle: await bundleAt(BLOCKS.delta), base: 'latest' });
  await writeExport(store, 'latest', join(output, 'export'));
  save('next-proofs.json', encodeBundle(await bundleAt(BLOCKS.next)));
  await saveRun(store);
  await saveTables(store);
} finally {
  await store.connection.close();
  await stopEngine(home);
  await vite.close();
  rmSync(home, { recursive: true, force: true });
}
