import { afterAll, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { leafCache } from '../../src/state/leaf-cache.js';
import { address, hashedSlot, ModelChain, slots, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

// Tables stay in the process, so each test has accounts of its own, with values that no other account has.
const accounts = (first, count) => Array.from({ length: count }, (_, at) => address(first + at));
const [SMALL, DEEP, MIXED, DAMAGED] = [
  accounts(0x5100, 8),
  accounts(0x5200, 2),
  accounts(0x5300, 2),
  accounts(0x5400, 4),
];
const ALL = [...SMALL, ...DEEP, ...MIXED, ...DAMAGED];
const isDeep = (account) => [...DEEP, MIXED[0], DAMAGED[0]].includes(account);
const storedValue = (account, slot) => Number(account) * 1000 + slot;

const space = workspace();
const { store } = space;
let older;
let newer;

beforeAll(async () => {
  const chain = new ModelChain();
  const storageOf = (account) => slots(isDeep(account) ? 260 : 3, 0, (slot) => storedValue(account, slot));
  await chain.mine(...ALL.map((account) => ({ address: account, storage: storageOf(account) })));
  const base = await chain.checkpoint(store, ALL);
  await chain.mine(...MIXED.map((account) => ({ address: account, storage: [[0, 7]] })));
  older = await openCheckpointView(store, base);
  newer = await openCheckpointView(store, await chain.checkpoint(store, ALL, { base: base.snapshot_id }));
});
beforeEach(() => {
  leafCache.clear();
  vi.restoreAllMocks();
});
afterAll(() => space.close());

const pairs = (owners, count) => owners.flatMap((account) => [...Array(count).keys()].map((slot) => [account, slot]));
const readAll = (view, wanted) => Promise.all(wanted.map(([account, slot]) => view.storageAt(account, word(slot))));
const stored = (wanted) => wanted.map(([account, slot]) => word(storedValue(account, slot)));

test.for([
  ['small accounts take one statement, for their tables and their slots', pairs(SMALL, 3), 1],
  ['larger ones take one for their tables, and one for their buckets', pairs(DEEP, 4), 2],
])('concurrent reads of %s', async ([, wanted, statements]) => {
  const queries = vi.spyOn(store, 'bytes');
  expect(await readAll(older, wanted)).toEqual(stored(wanted));
  expect(queries).toHaveBeenCalledTimes(statements);
});

test('a burst of reads is spread over statements of about eight buckets or more', async () => {
  await readAll(older, pairs(DEEP, 1));
  leafCache.clear();
  const [queries, wanted] = [vi.spyOn(store, 'bytes'), pairs(DEEP, 260)];
  expect(await readAll(older, wanted)).toEqual(stored(wanted));
  // The two accounts have 32 buckets, and the number of places depends on the cores.
  expect([2, 3, 4]).toContain(queries.mock.calls.length);
});

test('reads of one account at two checkpoints each get their own layers', async () => {
  const wanted = pairs(MIXED, 3);
  expect(await Promise.all([readAll(older, wanted), readAll(newer, wanted)])).toEqual([
    stored(wanted),
    stored(wanted).map((value, at) => (at % 3 === 0 ? word(7) : value)),
  ]);
});

const ROW = 'address = unhex({account:String}) AND hashed_slot = unhex({key:String})';
const rowOf = (account, slot) => ({ account: account.slice(2), key: hashedSlot(word(slot)).slice(2) });

test('a damaged bucket or account fails no other read of its batch', async () => {
  const [deep, altered, doubled] = DAMAGED;
  const alter = `ALTER TABLE layers UPDATE value = hashed_slot WHERE ${ROW}`;
  for (const account of [deep, altered]) await store.run(alter, rowOf(account, 0));
  await store.run(`INSERT INTO layers SELECT * FROM layers WHERE ${ROW}`, rowOf(doubled, 0));
  const wanted = [...pairs([deep], 30), ...pairs(DAMAGED.slice(1), 1)];
  const outcomes = await Promise.allSettled(wanted.map(([account, slot]) => older.storageAt(account, word(slot))));
  const inFirstBucket = (slot) => hashedSlot(word(slot))[2] === hashedSlot(word(0))[2];
  const isDamaged = ([account, slot]) => account !== DAMAGED[3] && inFirstBucket(slot);
  const damaged = { reason: { code: expect.stringMatching(/^damaged_/) } };
  expect(outcomes).toMatchObject(wanted.map((read) => (isDamaged(read) ? damaged : { value: stored([read])[0] })));
});
