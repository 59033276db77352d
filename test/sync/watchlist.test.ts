import { expect, test } from 'vitest';
import { KEPT_SLOTS, MAX_LEARNED_ACCOUNTS, UNUSED_MS, Watchlist } from '../../src/sync/track/watchlist.js';
import { address, word } from '../support/hex.mjs';

const [A, B] = [address(1), address(2)];

test('what a client misses is learned, and forgotten once it is long unused', () => {
  const list = new Watchlist();
  const reads = [{ address: A, slot: word(1) }, { address: A, slot: word(2) }, { address: B }];
  expect(reads.map((need) => list.learn(need, false, 0))).toEqual([true, true, true]);
  expect(list.learn(reads[0], false, 1)).toBe(false);
  expect(list.learn({ address: address(3) }, true, 1)).toBe(false);
  list.learn(reads[1], true, UNUSED_MS);
  list.forgetAccounts(UNUSED_MS + 2);
  list.forgetSlots([A], UNUSED_MS + 2, -1);
  expect([[...list.learned.keys()], list.slotsOf(A)]).toEqual([[A], [word(2)]]);
});

test('a greedy client pushes out only the least recently used, and never what the calls have just read', () => {
  const list = new Watchlist();
  list.use({ address: A, slot: word(0) }, 1);
  for (let n = 1; n < 3 * KEPT_SLOTS; n++) list.learn({ address: A, slot: word(n) }, false, 1 + n);
  expect(list.slotsOf(A)).toHaveLength(2 * KEPT_SLOTS);
  list.forgetSlots([A], 3 * KEPT_SLOTS, 1);
  expect(list.slotsOf(A)).toHaveLength(KEPT_SLOTS + 1);
  expect(list.slotsOf(A)).toEqual(expect.arrayContaining([word(0), word(2 * KEPT_SLOTS - 1)]));

  for (let n = 0; n < 3 * MAX_LEARNED_ACCOUNTS; n++) list.learn({ address: address(100 + n) }, false, 1e6 + n);
  list.forgetAccounts(2e6);
  expect([list.learned.size, list.learned.has(A)]).toEqual([MAX_LEARNED_ACCOUNTS, false]);
});
