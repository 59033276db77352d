import { expect, test } from 'vitest';
import { pollPause } from '../../src/net/rpc/new-heads.js';
import { mayKeepAnchor, obstacle, retryPause, troubleOf, wantsCheckpoint } from '../../src/sync/head/head-policy.js';

const NOW = 10_000;
const MIB = 2 ** 20;
const KEEPING_UP = { served: 100, announced: 101, final: 98, anchorBytes: 0, isFull: false };
const failing = (ms) => ({ failure: { since: NOW - ms, message: 'It fails.' } });

test.for([
  // Its standing; whether it must wait; its trouble; whether it wants a checkpoint, and may keep its anchor.
  ['keeping up', {}, false, undefined, false, true],
  ['at the edge of the window', { announced: 222, final: 220 }, false, undefined, false, true],
  ['past the window', { announced: 223, final: 221 }, true, /123 blocks behind/, true, true],
  ['far behind a chain that is not final', { announced: 2149 }, true, /2049 blocks behind/, true, true],
  ['full', { isFull: true }, true, /waits at block 100/, true, false],
  ['failing briefly', failing(2000), false, undefined, false, false],
  ['failing for long', failing(2001), false, /It fails/, true, false],
  ['on a heavy anchor', { anchorBytes: 17 * MIB }, false, undefined, false, false],
  ['on an anchor of twice the limit', { anchorBytes: 33 * MIB }, false, undefined, true, false],
])('a head that is %s', ([, change, waits, trouble, wants, keeps]) => {
  const standing = { ...KEEPING_UP, ...change };
  expect(obstacle(standing) !== undefined).toBe(waits);
  expect(troubleOf(standing, NOW)).toEqual(trouble && expect.stringMatching(trouble));
  expect([wantsCheckpoint(standing, NOW), mayKeepAnchor(standing, 0)]).toEqual([wants, keeps]);
});

test('an anchor is kept for a quarter of an hour', () => {
  expect([900_000, 900_001].map((ms) => mayKeepAnchor(KEEPING_UP, ms))).toEqual([true, false]);
});

test('retries slow down to one a second', () => {
  expect([0, 400, 60_000].map(retryPause)).toEqual([25, 200, 1000]);
});

test.for([
  ['before any gap is known', [], 0, 20],
  ['just after a block', [480, 480, 480], 4, 380],
  ['when the next block is due', [480, 480, 480], 400, 30],
  ['after one odd gap', [480, 9000, 480], 400, 30],
  ['on a slow chain', [12_000], 0, 1000],
  ['on a chain that has stopped', [480], 60_000, 1000],
])('the pause between polls %s', ([, gaps, since, pause]) => {
  expect(pollPause(gaps, since)).toBe(pause);
});
