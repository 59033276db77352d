import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { storedLayers } from '../../src/checkpoint/layers/layer.js';
import { importExport } from '../../src/export/import-export.js';
import { writeExport } from '../../src/export/write-export.js';
import { statement } from '../../src/store/statement.js';
import { LEAF, LEAF_BYTES } from '../../src/trie/leaves.js';
import { address, ModelChain, pageOut, slots } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const [A, B] = [address(1), address(2)];

async function exported(context) {
  const space = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: slots(300) }, { address: B, storage: slots(2) });
  const original = await chain.checkpoint(space.store, [A, B, address(3)]);
  await writeExport(space.store, 'latest', space.path('export'));
  return { chain, original, directory: space.path('export'), target: space.store.sibling(`${space.database}_target`) };
}

test('an import has a new id, the same block and checksum, and only the trust that the importer gives it', async (context) => {
  const { chain, original, directory, target } = await exported(context);
  const restored = await importExport(target, directory);
  expect(restored).toMatchObject({
    header: original.header,
    state_checksum: original.state_checksum,
    header_trust: 'export',
    cancun_time: 0,
  });
  expect(restored.snapshot_id).not.toBe(original.snapshot_id);
  expect(await pageOut(target, restored, A)).toEqual(chain.entries(A));
  expect((await importExport(target, directory, { expectedHash: original.header.hash })).header_trust).toBe(
    'expected-hash',
  );
  await expect(importExport(target, directory)).rejects.toMatchObject({ code: 'weaker_trust' });
});

test.for(['the first page', 'the last page', 'manifest.json'])(
  'a change to %s during the import is caught',
  async (file, context) => {
    const { directory, target } = await exported(context);
    const path = join(
      directory,
      file === 'manifest.json'
        ? file
        : `storage/${readdirSync(join(directory, 'storage')).at(file === 'the first page' ? 0 : -1)}`,
    );
    const altered = readFileSync(path, 'latin1').replace(/finalized|.$/s, 'confirmations:1');
    const progress = { note() {}, step: ({ task }) => task === 'Verifying' && writeFileSync(path, altered, 'latin1') };
    await expect(importExport(target, directory, { progress })).rejects.toMatchObject({
      code: 'bad_export',
      exitCode: 3,
    });
    expect([await listCheckpoints(target), await storedLayers(target)]).toEqual([[], []]);
  },
);

test.for([
  ['value', 'state_mismatch'],
  ['slot', 'wrong_slot'],
])('an import whose rows were stored with another %s publishes nothing', async ([field, code], context) => {
  const { directory, target } = await exported(context);
  const send = target.connection.send.bind(target.connection);
  vi.spyOn(target.connection, 'send').mockImplementation((request) => {
    const { query, body } = request;
    if (query === statement('checkpoint/insert-leaves')) body[body.length - LEAF_BYTES + LEAF[field]] ^= 1;
    return send(request);
  });
  await expect(importExport(target, directory)).rejects.toMatchObject({ code });
  expect(await listCheckpoints(target)).toEqual([]);
});
