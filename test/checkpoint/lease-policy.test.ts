import { expect, test } from 'vitest';
import { leasesToEnd } from '../../src/checkpoint/prune/lease-policy.js';

/** Newest first, each with a layer of its own name. `f` stays in any case. */
const IDS = [...'fedcba'];
const OWN = Object.fromEntries(IDS.map((id) => [id, 30]));

/** The margin is 50 bytes, or half of what is wanted. */
function ending({ free, wanted = undefined, history = 0, leased = 'abcde', shared = '', row = 0 }) {
  const kept = IDS.map((id) => ({ snapshot_id: id, layers: shared.includes(id) ? [id, 'shared'] : [id] }));
  const layers = new Map(Object.entries({ ...OWN, shared: 100 }));
  return leasesToEnd({ free, limit: 1000, wanted, history }, kept, new Set(leased), { layers, row }).join('');
}

test.for([
  ['none end while nothing has been refused', { free: 0 }, ''],
  ['an overdrawn budget ends the oldest, with a margin', { free: -1 }, 'ab'],
  ['and more, the more it is overdrawn', { free: -41 }, 'abcd'],
  ['a refused write gets its room and the margin', { free: 90, wanted: 100 }, 'ab'],
  ['room that was only just enough is not', { free: 100, wanted: 100 }, 'ab'],
  ['half the margin is', { free: 125, wanted: 100 }, ''],
  ['a large write gets half as much again', { free: 200, wanted: 200 }, 'abcd'],
  ['what retention or a pin keeps is passed over', { free: -1, leased: 'bde' }, 'bd'],
  ['even if the rest is too little', { free: -100, leased: 'bde' }, 'bde'],
  ['a shared layer is freed by the last checkpoint that names it', { free: -70, shared: 'ab' }, 'ab'],
  ['and by no earlier one', { free: -11, shared: 'ad' }, 'abc'],
  ['nor at all, if one that stays names it', { free: -70, shared: 'af' }, 'abcd'],
  ["a checkpoint's own row counts", { free: -1, row: 30 }, 'a'],
  ['none end if all of them could not help', { free: -601 }, ''],
  ['unless they may be keeping block history', { free: -601, history: 500 }, 'abcde'],
])('%s', ([, given, expected]) => {
  expect(ending(given)).toBe(expected);
});
