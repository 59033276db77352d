import { readdirSync, readFileSync } from 'node:fs';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { provenBundle } from '../../src/checkpoint/read/verify.js';
import { assetPath } from '../../src/disk/assets.js';
import { encodeBundle } from '../../src/proofs/bundle.js';
import { DATABASE } from '../fixtures/chain.js';

export const fixture = (path) => assetPath(`test/fixtures/format-1/${path}`);

/** Makes the store's database as the first release did, with the fixture's rows unless it is to be `empty`. */
export async function loadFormat1(store, { empty = false } = {}) {
  const { connection, database } = store;
  await connection.send({ query: 'CREATE DATABASE {database:Identifier} ENGINE = Atomic', params: { database } });
  for (const query of Object.values(JSON.parse(readFileSync(fixture('schema.json'), 'utf8'))))
    await store.run(query.replaceAll(DATABASE, database));
  for (const file of empty ? [] : readdirSync(fixture('tables'))) {
    const rows = readFileSync(fixture(`tables/${file}`));
    await store.insert(`INSERT INTO ${file.replace('.native', '')} FORMAT Native`, rows);
  }
}

/** Makes a database of version 1 that holds the checkpoints of another. */
export async function copyAsFormat1(from, store) {
  await loadFormat1(store, { empty: true });
  const source = { source: from.database };
  await store.run('INSERT INTO layers SELECT * EXCEPT own FROM {source:Identifier}.layers', source);
  await store.run('INSERT INTO subtrees SELECT * FROM {source:Identifier}.subtrees', source);
  for (const [at, checkpoint] of (await listCheckpoints(from)).toReversed().entries()) {
    const { packs: _packs, orphaned: _orphaned, ...manifest } = checkpoint;
    const { snapshot_id, chain_id, header, accounts, layer_rows } = manifest;
    const row = {
      ...{ snapshot_id, chain_id, number: header.number, hash: header.hash, sequence: at + 1 },
      accounts: accounts.map(({ address }) => address),
      layers: Object.keys(layer_rows),
      manifest: JSON.stringify({ ...manifest, version: 1 }),
      proofs: JSON.stringify(encodeBundle(await provenBundle(from, checkpoint))),
    };
    await store.insert('INSERT INTO checkpoints FORMAT JSONEachRow', Buffer.from(JSON.stringify(row)));
  }
  await store.writeRecord('schema_version', 1);
}
