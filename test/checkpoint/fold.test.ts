import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { KIND } from '../../src/chain/block-state.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { insertBlocks } from '../support/insert-blocks.js';
import { address, ModelChain, pageOut, slots, word } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const [A, B, C] = [address(1), address(2), address(3)];

test('the greatest block wins, whatever the order of insertion', async (context) => {
  const { store } = testWorkspace(context);
  const chain = new ModelChain();
  for (let n = 1; n <= 4; n++)
    await chain.mine({ address: A, storage: [[7, n]], balance: n, nonce: n === 2 ? 9 : undefined });
  await chain.ingest(store, [A], { stopBlock: 1 });
  for (const n of [3, 2, 1])
    await insertBlocks(store, [chain.blockState(n, [A])], { rangeStart: 0, source: 'files', finality: 'finalized' });
  const checkpoint = await chain.checkpoint(store, [A]);
  expect(await pageOut(store, checkpoint, A)).toMatchObject([{ slot: word(7), value: word(4) }]);
  expect(checkpoint.accounts[0]).toMatchObject({ balance: '4', nonce: '9' });
});

test('zero clears a slot, a deletion clears all earlier ones, and clearing code clears none', async (context) => {
  const { store } = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine(...[A, B, C].map((address) => ({ address, storage: slots(5), code: '0x60', nonce: 1, balance: 5 })));
  await chain.mine({
    address: A,
    storage: [
      [0, 0],
      [1, 2n ** 255n],
      [2, 256],
    ],
    code: '0x',
  });
  await chain.mine({ address: B, deleted: true, storage: [[3, 33]], nonce: 1 }, { address: C, deleted: true });
  await chain.mine({ address: B, storage: [[9, 99]] });
  const checkpoint = await chain.checkpoint(store, [A, B, C, address(4)]);
  for (const account of [A, B, C]) expect(await pageOut(store, checkpoint, account)).toEqual(chain.entries(account));
  expect(checkpoint.accounts.map(({ exists, slot_count }) => [exists, slot_count])).toEqual([
    [true, 4],
    [true, 2],
    [false, 0],
    [false, 0],
  ]);
});

test('a fold of more changes than one read or one sort takes gives the proven state', async (context) => {
  const { store } = testWorkspace(context);
  const chain = new ModelChain();
  const write = (round) => slots(600, 0, (slot) => (slot + round) % 7);
  await chain.mine({ address: A, storage: write(0) }, { address: B, storage: write(0) });
  await chain.mine({ address: A, storage: write(1) }, { address: B, deleted: true, storage: slots(9) });
  await chain.ingest(store, [A, B]);
  // The same blocks stored again are read again, which makes a long fold of a short chain.
  await store.run('SYSTEM STOP MERGES state_blocks');
  const settings = { optimize_on_insert: 0 };
  await store.run(
    'INSERT INTO state_blocks SELECT state_blocks.* FROM state_blocks, numbers(120) AS copies',
    {},
    { settings },
  );
  expect(await store.rows('SELECT count() AS rows FROM state_blocks')).toEqual([{ rows: 242 }]);
  const checkpoint = await createCheckpoint(store, { bundle: await chain.bundle([A, B]) });
  for (const account of [A, B]) expect(await pageOut(store, checkpoint, account)).toEqual(chain.entries(account));
});

test('blocks above the proven one are left out', async (context) => {
  const { store } = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: slots(3), balance: 1 });
  await chain.mine({ address: A, deleted: true });
  await chain.ingest(store, [A]);
  const checkpoint = await createCheckpoint(store, { bundle: await chain.bundle([A], 0) });
  expect(await pageOut(store, checkpoint, A)).toEqual(chain.entries(A, 0));
});

const LIES = {
  'storage root': (lists) => lists.storage.pop(),
  balance: (lists) => lists.balances.splice(0, 1, { address: A, balance: 6n }),
  nonce: (lists) => lists.nonces.splice(0, 1, { address: A, nonce: 2n ** 40n }),
  'code hash': (lists) => lists.codes.splice(0, 1, { address: A, code: '0x61' }),
};

async function lyingRun(context, sourceOptions) {
  const space = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: slots(3), balance: 5, nonce: 1, code: '0x60' });
  await chain.ingest(space.store, [A], { source: chain.source(sourceOptions) });
  return { ...space, chain };
}

test.for(Object.keys(LIES))('a source that is wrong about the %s publishes nothing', async (field, context) => {
  const { store, chain, path, database } = await lyingRun(context, { alter: LIES[field] });
  const failure = chain.checkpoint(store, [A], { workDir: path('work') });
  await expect(failure).rejects.toMatchObject({
    exitCode: 3,
    message: expect.stringContaining(`${A}: the ${field} is`),
  });
  expect(await listCheckpoints(store)).toEqual([]);
  expect(JSON.parse(readFileSync(path('work', `${database}.mismatches.json`), 'utf8'))).toMatchObject([{ address: A }]);
});

test("a field that the source cannot vouch for is the proof's", async (context) => {
  const partial = await lyingRun(context, { alter: LIES.balance, complete: KIND.storage | KIND.deletion });
  expect((await partial.chain.checkpoint(partial.store, [A])).accounts[0].balance).toBe('5');
  const alter = (lists) => {
    LIES.balance(lists);
    lists.unobserved = [{ address: A, kinds: KIND.balance }];
  };
  const doubted = await lyingRun(context, { alter });
  expect((await doubted.chain.checkpoint(doubted.store, [A])).accounts[0].balance).toBe('5');
});

test('a balance from before the replay is unknown, not zero', async (context) => {
  const { store } = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, balance: 77 });
  await chain.mine({ address: A, storage: slots(2), nonce: 1 });
  await chain.ingest(store, [A], { startBlock: 1 });
  expect((await createCheckpoint(store, { bundle: await chain.bundle([A]) })).accounts[0].balance).toBe('77');
});

test('proofs of another fork, chain, block or account list are refused', async (context) => {
  const { store, chain } = await lyingRun(context, {});
  const other = new ModelChain();
  await other.mine({ address: A, storage: slots(3), balance: 5, nonce: 1, code: '0x60' }, { address: B, balance: 1 });
  await chain.mine();
  const attempt = (bundle) => expect(createCheckpoint(store, { bundle })).rejects;
  await attempt(await other.bundle([A])).toMatchObject({ code: 'wrong_header', exitCode: 3 });
  await attempt({ ...(await chain.bundle([A], 0)), chainId: 56 }).toThrow('the proofs are of chain bsc');
  await attempt(await chain.bundle([A], 1)).toMatchObject({ code: 'missing_blocks' });
  await attempt(await chain.bundle([A, B], 0)).toMatchObject({ code: 'no_source', exitCode: 4 });
  await attempt(await chain.bundle([B], 0)).toMatchObject({ code: 'no_proof', exitCode: 4 });
});

test('a layer is hashed as the database stored it', async (context) => {
  const { store, chain } = await lyingRun(context, {});
  // A table that ignores part of every insert stands for a database that loses rows.
  await store.run('RENAME TABLE layers TO kept');
  await store.run('CREATE TABLE layers AS kept ENGINE = ReplacingMergeTree PARTITION BY own ORDER BY address');
  await expect(chain.checkpoint(store, [A])).rejects.toMatchObject({ exitCode: 3 });
  expect(await listCheckpoints(store)).toEqual([]);
});

test.for([
  ['a value', "ALTER TABLE layers UPDATE value = reverse(value) WHERE slot = toFixedString('', 32)", 'state_mismatch'],
  ['a slot', "ALTER TABLE layers UPDATE slot = value WHERE slot = toFixedString('', 32)", 'wrong_slot'],
  ['the rows', "ALTER TABLE layers DELETE WHERE slot = toFixedString('', 32)", 'damaged_layer'],
  ['a subtree hash', 'ALTER TABLE subtrees UPDATE record = reverse(record) WHERE bucket = 3', 'damaged_subtrees'],
  [
    'the manifest',
    `ALTER TABLE packs UPDATE value = replace(value, '"balance":"5"', '"balance":"6"') WHERE 1`,
    'manifest_mismatch',
  ],
  ['a trie node', "ALTER TABLE packs UPDATE value = reverse(value) WHERE key = ''", 'bad_account_proof'],
  ['the trie nodes', "ALTER TABLE packs DELETE WHERE key = ''", 'damaged_layer'],
  ['the entries', 'ALTER TABLE packs DELETE WHERE length(key) = 42', 'damaged_layer'],
])('verify finds a change to %s', async ([, damage, code], context) => {
  const { store } = testWorkspace(context);
  const chain = new ModelChain();
  await chain.mine({ address: A, storage: slots(300), balance: 5 });
  await chain.checkpoint(store, [A]);
  expect(await verifyCheckpoint(store, 'latest')).toMatchObject({ slot_count: 300 });
  await store.run(damage);
  await expect(verifyCheckpoint(store, 'latest')).rejects.toMatchObject({ code, exitCode: 3 });
});
