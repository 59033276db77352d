import fc from 'fast-check';
import { expect, test } from 'vitest';
import { findCheckpoint } from '../../src/catalog/catalog.js';
import { forgetPacks, HEX_VALUES, readPacks } from '../../src/catalog/packs.js';
import { createCheckpoint } from '../../src/checkpoint/build/create-checkpoint.js';
import { planPack } from '../../src/checkpoint/build/pack.js';
import { MAX_LAYERS, MAX_NAMED_LAYERS } from '../../src/checkpoint/layers/merge-plan.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { provenBundle, verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { writeExport } from '../../src/export/write-export.js';
import { proveSlots } from '../../src/proofs/account-proof.js';
import { NodeSet } from '../../src/proofs/node-set.js';
import { address, ModelChain, pageOut, slots, word } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const accountsOf = (count) => Array.from({ length: count }, (_, at) => address(0x1000 + at));

async function countStatements({ connection }, work) {
  const send = connection.send.bind(connection);
  let count = 0;
  connection.send = (request) => ++count && send(request);
  await work().finally(() => delete connection.send);
  return count;
}

test('a checkpoint stores what changed, and is whole once its base is pruned', async (context) => {
  const { store } = testWorkspace(context);
  const [chain, accounts] = [new ModelChain(), accountsOf(200)];
  await chain.mine(...accounts.map((address) => ({ address, code: '0x6001', storage: slots(2) })));
  await chain.checkpoint(store, accounts);
  const stored = () => store.rows("SELECT countIf(key = '') AS nodes, countIf(key != '') AS others FROM packs");
  const [before] = await stored();
  // The entries, the one list of addresses and the one code.
  expect(before.others).toBe(202);

  await chain.mine({ address: accounts[7], storage: [[0, 9]] });
  const next = await chain.checkpoint(store, accounts, { base: 'latest' });
  const bundle = await chain.bundle(accounts);
  expect(await stored()).toEqual([
    { nodes: before.nodes + bundle.accounts[7].proof.length, others: before.others + 1 },
  ]);

  await pruneCheckpoints(store, 1);
  forgetPacks();
  expect(await findCheckpoint(store, 'latest')).toEqual(next);
  expect(await provenBundle(store, next)).toEqual(bundle);
});

test('a partial account has its newest slots, also when only the top pack is still in memory', async (context) => {
  const { store } = testWorkspace(context);
  const [chain, [whole, partial]] = [new ModelChain(), accountsOf(2)];
  await chain.mine({ address: whole, storage: slots(2) }, { address: partial, storage: slots(2) });
  await chain.ingest(store, [whole]);
  const publishWith = async (keys, base) => {
    const bundle = await chain.bundle([whole, partial]);
    const nodes = new NodeSet((await chain.storageProofs(partial, keys)).flatMap(({ proof }) => proof));
    bundle.accounts[1].slots = proveSlots(bundle.accounts[1], keys, nodes);
    return { bundle, checkpoint: await createCheckpoint(store, { bundle, base }) };
  };
  await publishWith([word(0)]);
  const { bundle, checkpoint } = await publishWith([word(0), word(1)], 'latest');
  expect(checkpoint.packs.proofs).toHaveLength(2);

  forgetPacks();
  await readPacks(store, checkpoint.packs.proofs.slice(1), HEX_VALUES);
  expect(await provenBundle(store, checkpoint)).toEqual(bundle);
});

test('statements do not grow with the accounts, of whatever depth', async (context) => {
  const countFor = async (count) => {
    const { store, path } = testWorkspace(context);
    const [chain, accounts] = [new ModelChain(), accountsOf(count)];
    await chain.mine(...accounts.map((address, at) => ({ address, storage: slots(at % 10 === 0 ? 260 : 2) })));
    await chain.checkpoint(store, accounts);
    await chain.mine(
      ...accounts.map((address) => ({
        address,
        storage: [
          [1, 0],
          [5000, 1],
        ],
      })),
    );
    await chain.ingest(store, accounts);
    const bundle = await chain.bundle(accounts);
    const statements = await countStatements(store, async () => {
      await createCheckpoint(store, { bundle, base: 'latest' });
      await verifyCheckpoint(store, 'latest');
      await writeExport(store, 'latest', path('export'));
    });
    const latest = await findCheckpoint(store, 'latest');
    for (const account of accounts.slice(0, 2))
      expect(await pageOut(store, latest, account)).toEqual(chain.entries(account));
    return statements;
  };
  // The budget and the schema are looked at again as time passes.
  expect(await countFor(50)).toBeLessThan((await countFor(2)) + 12);
});

test('checkpoints and small layers share partitions, and the layers that one names stay few', async (context) => {
  const { store } = testWorkspace(context);
  const [chain, accounts] = [new ModelChain(), accountsOf(MAX_NAMED_LAYERS + 4)];
  const named = [];
  for (const address of accounts) {
    await chain.mine({ address, storage: slots(2) });
  }
  await chain.ingest(store, accounts);
  for (const number of accounts.keys()) {
    const base = number > 0 ? 'latest' : undefined;
    const { layer_rows } = await createCheckpoint(store, { bundle: await chain.bundle(accounts, number), base });
    named.push(Object.keys(layer_rows).length);
  }
  expect(Math.max(...named)).toBe(MAX_NAMED_LAYERS + 1);
  expect(named.at(-1)).toBeLessThan(MAX_NAMED_LAYERS / 2);
  expect((await verifyCheckpoint(store, 'latest')).slot_count).toBe(2 * accounts.length);
  const partitions =
    'SELECT uniqExact(partition_id) AS n FROM system.parts WHERE database = currentDatabase() GROUP BY table';
  expect(new Set((await store.rows(partitions)).map(({ n }) => n))).toEqual(new Set([1]));
});

test('a stack of packs gives each key its newest value, however keys come, change and go', () => {
  const values = fc.dictionary(fc.constantFrom(...'abcdefghijklmnop'), fc.option(fc.nat(3)), { maxKeys: 3 });
  const holds = (steps) => {
    const [packs, wanted] = [new Map(), new Map()];
    let stack = [];
    for (const [id, changes] of steps.entries()) {
      for (const [key, value] of Object.entries(changes)) value === null ? wanted.delete(key) : wanted.set(key, value);
      const { kept, fresh } = planPack(stack, wanted);
      packs.set(`${id}`, fresh);
      stack = [...kept.map((ref) => ref.id), ...(fresh.size > 0 ? [`${id}`] : [])].map((id) => ({
        id,
        pack: packs.get(id),
      }));
      expect(stack.length).toBeLessThanOrEqual(MAX_LAYERS);
      for (const [key, value] of wanted) expect(stack.findLast(({ pack }) => pack.has(key)).pack.get(key)).toBe(value);
    }
  };
  fc.assert(fc.property(fc.array(values, { minLength: 40, maxLength: 60 }), holds), { seed: 1, numRuns: 50 });
});
