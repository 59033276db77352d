import { afterAll, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { leafCache } from '../../src/state/leaf-cache.js';
import { address, hashedSlot, ModelChain, slots, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

// What misses have cost stays in the process, so each test has an account of its own.
const ALL = Array.from({ length: 6 }, (_, at) => address(0x7100 + at));
const [PLAIN, CHANGED, ALTERED, MISNAMED, SHORT, DOUBLED] = ALL;
const SLOTS = [...Array(300).keys()];
const storedValue = (account, slot) => Number(account) * 1000 + slot;
const bucketOfSlot = (slot) => Number(hashedSlot(word(slot)).slice(0, 3));
/** A slot of each of an account's 16 buckets. The last is slot 0, which the tests change or damage. */
const SPREAD = [...new Map(SLOTS.toReversed().map((slot) => [bucketOfSlot(slot), slot])).values()].sort(
  (a, b) => b - a,
);
const OTHERS = SPREAD.slice(0, -1);

const space = workspace();
const { store } = space;
let older;
let newer;

beforeAll(async () => {
  const chain = new ModelChain();
  const storageOf = (account) => slots(SLOTS.length, 0, (slot) => storedValue(account, slot));
  await chain.mine(...ALL.map((account) => ({ address: account, storage: storageOf(account) })));
  const base = await chain.checkpoint(store, ALL);
  await chain.mine({ address: CHANGED, storage: [[0, 7]] });
  older = await openCheckpointView(store, base);
  newer = await openCheckpointView(store, await chain.checkpoint(store, ALL, { base: base.snapshot_id }));
  await Promise.all([older, newer].flatMap((view) => ALL.map((account) => view.trieOf(account).table())));
});
beforeEach(() => {
  leafCache.clear();
  vi.restoreAllMocks();
});
afterAll(() => space.close());

async function expectInTurn(view, account, some) {
  for (const slot of some) expect(await view.storageAt(account, word(slot))).toBe(word(storedValue(account, slot)));
}

const ROW = 'address = unhex({account:String}) AND hashed_slot = unhex({key:String})';
const damage = (account, query) => store.run(query, { account: account.slice(2), key: hashedSlot(word(0)).slice(2) });
const damaged = { code: expect.stringMatching(/^damaged_/) };

test('a small account is read whole at its second miss, for values, proofs and calls alike', async () => {
  const queries = vi.spyOn(store, 'bytes');
  await expectInTurn(older, PLAIN, SPREAD.slice(0, 1));
  expect(older.cachedStorageAt(PLAIN, word(0))).toBeUndefined();
  await expectInTurn(older, PLAIN, SPREAD.slice(1, 2));
  expect(older.cachedStorageAt(PLAIN, word(0))).toBe(word(storedValue(PLAIN, 0)));
  await expectInTurn(older, PLAIN, SLOTS);
  expect(await older.storageAt(PLAIN, word(SLOTS.length))).toBe(word(0));
  expect((await older.storageProof(PLAIN, word(0))).value).toBe(word(storedValue(PLAIN, 0)));
  expect(queries).toHaveBeenCalledTimes(2);
});

test('what was read ahead serves the next checkpoint, but for the buckets that changed', async () => {
  await expectInTurn(older, CHANGED, SPREAD.slice(0, 2));
  const queries = vi.spyOn(store, 'bytes');
  await expectInTurn(newer, CHANGED, OTHERS);
  expect(queries).not.toHaveBeenCalled();
  expect(await newer.storageAt(CHANGED, word(0))).toBe(word(7));
  await expectInTurn(older, CHANGED, [0]);
  expect(queries).toHaveBeenCalledTimes(1);
});

test.for([
  ['an altered value', ALTERED, `ALTER TABLE layers UPDATE value = hashed_slot WHERE ${ROW}`],
  ['a lost row', SHORT, `ALTER TABLE layers DELETE WHERE ${ROW}`],
  ['a doubled row', DOUBLED, `INSERT INTO layers SELECT * FROM layers WHERE ${ROW}`],
])('%s is never served, and fails only the reads of its bucket', async ([, account, query]) => {
  await damage(account, query);
  await expectInTurn(older, account, OTHERS);
  expect(older.cachedStorageAt(account, word(0))).toBeUndefined();
  await expect(older.storageAt(account, word(0))).rejects.toMatchObject(damaged);
  await expect(older.trieOf(account).buckets([bucketOfSlot(0)])).rejects.toMatchObject(damaged);
});

test('a wrong slot is never listed, even after its value has been served', async () => {
  await damage(MISNAMED, `ALTER TABLE layers UPDATE slot = value WHERE ${ROW}`);
  await expectInTurn(older, MISNAMED, SPREAD);
  await expect(older.leaves(MISNAMED, hashedSlot(word(0))).next()).rejects.toMatchObject(damaged);
});
