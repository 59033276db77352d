import { afterAll, beforeAll, expect, test } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { dropCheckpointRows } from '../../src/catalog/removal.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { storedLayers } from '../../src/checkpoint/layers/layer.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { pruneSource } from '../../src/checkpoint/prune/prune-source.js';
import { pinCheckpoint } from '../../src/checkpoint/read/hold.js';
import { readStatus } from '../../src/checkpoint/read/status.js';
import { readAccount } from '../../src/checkpoint/read/verify.js';
import { address, ModelChain, slots } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

const A = address(1);
const space = workspace();
const { store } = space;
const made = [];

beforeAll(async () => {
  const chain = new ModelChain();
  for (let n = 0; n < 3; n++) await chain.mine({ address: A, balance: 5, code: '0x60', storage: slots(2, n) });
  await chain.ingest(store, [A]);
  for (let n = 0; n < 3; n++) {
    const base = n === 1 ? 'latest' : undefined;
    made.push(await createCheckpoint(store, { bundle: await chain.bundle([A], n), base }));
  }
});
afterAll(() => space.close());

test('an account is shown only as its proof has it', async () => {
  const [checkpoint] = made;
  expect(await readAccount(store, checkpoint, A)).toMatchObject({ balance: '5', code: '0x60' });
  for (const change of [{ balance: '6' }, { nonce: '1' }, { storage_root: made[1].accounts[0].storage_root }]) {
    const altered = { ...checkpoint, accounts: [{ ...checkpoint.accounts[0], ...change }] };
    await expect(readAccount(store, altered, A)).rejects.toMatchObject({ code: 'manifest_mismatch', exitCode: 3 });
  }
});

test('a checkpoint is shown only if its header and accounts agree with its proofs', async () => {
  const { snapshot_id, header } = made[2];
  const replace = (from, to) =>
    store.run(`ALTER TABLE checkpoints UPDATE manifest = replace(manifest, '${from}', '${to}') WHERE number = 2`);
  const forged = `0x${'12'.repeat(32)}`;
  await replace(header.hash, forged);
  expect(await space.fails(3, 'show', snapshot_id)).toContain('disagrees with its proofs on the header');
  await replace(forged, header.hash);
  expect(await space.ok('show', snapshot_id)).toMatchObject({ header });
});

test('status and both prunes read no manifest but the latest, and still spare inherited layers', async () => {
  const [base, pinned, latest] = made.map((checkpoint) => checkpoint.snapshot_id);
  await pinCheckpoint(store, pinned);
  await store.run("ALTER TABLE checkpoints UPDATE manifest = 'unreadable' WHERE number < 2");
  await expect(listCheckpoints(store)).rejects.toThrow('unreadable');

  expect(await readStatus(store, store)).toMatchObject({ checkpoint_count: 3, latest: { snapshot_id: latest } });
  expect(await pruneCheckpoints(store, 1)).toEqual({ kept: [latest, pinned], removed: [base], removed_layers: [] });
  expect(await storedLayers(store)).toEqual(expect.arrayContaining(Object.keys(made[0].layer_rows)));
  expect((await pruneSource(store, 'latest')).oldest_checkpoint).toBe(pinned);
});

test('a list that takes several reads is whole and in order', async () => {
  await dropCheckpointRows(store, [made[0].snapshot_id, made[1].snapshot_id]);
  await store.run(`INSERT INTO checkpoints
    SELECT c.* REPLACE (toString(n) AS snapshot_id, n AS sequence, replaceOne(manifest, c.snapshot_id, toString(n)) AS manifest)
    FROM checkpoints AS c ARRAY JOIN range(2, 35) AS n`);
  const copies = Array.from({ length: 33 }, (_, at) => String(34 - at));
  expect((await listCheckpoints(store)).map(({ snapshot_id }) => snapshot_id)).toEqual([
    ...copies,
    made[2].snapshot_id,
  ]);
});
