import { expect, test, vi } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { writeExport } from '../../src/export/write-export.js';
import { address, ModelChain, slots } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

/** What happens to files, in order. Every call goes through to the real one. */
const fileEvents = vi.hoisted(() => []);
vi.mock('node:fs/promises', async (original) => {
  const real = await original();
  const open = async (path, flags) => {
    const handle = await real.open(path, flags);
    const sync = handle.sync.bind(handle);
    fileEvents.push(`open ${path}`);
    return Object.assign(handle, { sync: () => sync().then(() => void fileEvents.push(`sync ${path}`)) });
  };
  return { ...real, open };
});

const A = address(1);

async function withOneCheckpoint(context) {
  const space = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: slots(300) });
  const first = await chain.checkpoint(space.store, [A]);
  await chain.mine({ address: A, storage: slots(3, 299), balance: 1 });
  return { ...space, chain, first };
}

test('after each write of a build and a prune, every listed checkpoint verifies', async (context) => {
  const { store, chain } = await withOneCheckpoint(context);
  await chain.ingest(store, [A]);
  const { connection } = store;
  const send = connection.send.bind(connection);
  const [written, failures] = [new Set(), []];
  let turn = Promise.resolve();
  // Writes take turns, so each check sees what a crash at that moment would leave.
  connection.send = (request) => {
    const [, table] = /(?:INSERT INTO|ALTER TABLE) (layers|subtrees|packs|checkpoints)/.exec(request.query) ?? [];
    if (!table) return send(request);
    written.add(`${request.query.includes('ALTER') ? 'drop' : 'insert'} ${table}`);
    const reply = turn.then(() => send(request));
    turn = reply.then(async () => {
      for (const { snapshot_id } of await listCheckpoints(store)) {
        await verifyCheckpoint(store, snapshot_id).catch((error) => failures.push(`after ${table}: ${error.message}`));
      }
    });
    return turn.then(() => reply);
  };
  const second = await createCheckpoint(store, { bundle: await chain.bundle([A]) });
  expect((await pruneCheckpoints(store, 1)).kept).toEqual([second.snapshot_id]);
  expect(failures).toEqual([]);
  expect(written.size).toBe(8);
});

test("an export's files are on disk before its manifest is opened", async (context) => {
  const { store, path } = await withOneCheckpoint(context);
  await writeExport(store, 'latest', path('export'));
  const events = fileEvents.map((event) => event.replace(/ .*\.partial\//, ' '));
  expect(events.slice(0, events.indexOf('open manifest.json'))).toEqual(
    expect.arrayContaining(['sync proofs.json', `sync storage/${A}-000000.bin.gz`, 'sync storage']),
  );
  expect(events).toContain('sync manifest.json');
});

test('a failed continuation leaves its base as it was, and can be run again', async (context) => {
  const { store, chain, first } = await withOneCheckpoint(context);
  await chain.ingest(store, [A]);
  const bundle = await chain.bundle([A]);
  const wrong = { ...bundle, accounts: [{ ...bundle.accounts[0], balance: 2n }] };
  await expect(createCheckpoint(store, { bundle: wrong, base: 'latest' })).rejects.toMatchObject({
    code: 'state_mismatch',
  });
  expect(await listCheckpoints(store)).toEqual([first]);
  expect(await verifyCheckpoint(store, 'latest')).toMatchObject({ slot_count: 300 });
  await createCheckpoint(store, { bundle, base: 'latest' });
  expect(await verifyCheckpoint(store, 'latest')).toMatchObject({ slot_count: 302 });
});
