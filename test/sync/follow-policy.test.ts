import { expect, test } from 'vitest';
import { BudgetError, RefusedError, UnreachableError, VerificationError } from '../../src/chain/errors.js';
import { blocksUntilDue, react, START } from '../../src/sync/follow-policy.js';

const outage = new UnreachableError('rpc_unreachable', 'Down.');
const hopeless = new UnreachableError('no_method', 'Too large.');
const locked = new RefusedError('locked', 'Locked.');
const wrongProof = new VerificationError('bad_account_proof', 'Wrong.');
const mismatch = new VerificationError('state_mismatch', 'Mismatch.');
const orphaned = new VerificationError('orphaned_checkpoint', 'Orphaned.');
const full = new BudgetError('over_budget', 'Full.');

const failed = (error, more = {}) => ({ type: 'failed', error, hasCheckpoint: true, isWatched: false, ...more });
const watched = (error) => failed(error, { isWatched: true });
const jobFailed = (error, jobId = 'a') => ({ type: 'job failed', error, jobId, now: 0 });
const idle = { type: 'stepped', published: false };
const success = { type: 'stepped', published: true };
const published = (now, joined = false) => ({ type: 'published', now, joined });
const pruned = (started, now) => ({ type: 'pruned', started, now });
const madeRoom = { ...pruned(0, 0), madeRoom: true };
const times = (count, event) => Array(count).fill(event);

/** The reaction to the last event, with the state's fields beside it. */
function after(events) {
  const last = events.reduce(({ state }, event) => react(state, event), { state: START });
  return { action: undefined, pauseMs: undefined, note: undefined, ...last, ...last.state };
}

test.for([
  ['a publication is followed by the next step at once', [idle, success], { pauseMs: undefined }],
  ['polls slow down while nothing comes', [idle], { pauseMs: 60 }],
  ['but to no more than a second', times(100, idle), { pauseMs: 1000 }],
  ['the first publication is followed by a prune', [published(5)], { action: 'prune' }],
  ['prunes are ten seconds apart', [pruned(0, 10), published(9999)], { action: undefined }],
  ['a slow prune waits twenty times as long', [pruned(0, 1000), published(19_999)], { action: undefined }],
  ['one failure is no trouble yet', [failed(outage)], { trouble: undefined, note: 'Down. Sync keeps trying.' }],
  ['a second is, and is not announced again', times(2, failed(outage)), { trouble: 'Down.', note: undefined }],
  ['an endpoint that does not answer is trouble', [{ type: 'blocked', cause: 'Silent.' }], { trouble: 'Silent.' }],
  ['a good step ends the trouble', [...times(3, failed(outage)), idle], { trouble: undefined, failures: [] }],
  ['an outage is waited out, at up to 30 s', times(500, failed(outage)), { action: undefined, pauseMs: 30_000 }],
  ['but not without a checkpoint', [failed(outage, { hasCheckpoint: false })], { action: 'stop' }],
  ['a lock is waited for even then', times(50, failed(locked, { hasCheckpoint: false })), { action: undefined }],
  ['an account that no method fits stops it', [failed(hopeless)], { action: 'stop' }],
  ['a wrong proof gets five more tries', times(5, failed(wrongProof)), { action: undefined, pauseMs: 4000 }],
  ['and no sixth', times(6, failed(wrongProof)), { action: 'stop' }],
  ['each kind counts by itself', [...times(9, failed(outage)), failed(wrongProof)], { pauseMs: 250 }],
  ['a mismatch stops it', [failed(mismatch)], { action: 'stop' }],
  ['a full budget calls for a prune', [failed(full)], { action: undefined, needsRoom: true }],
  ['and stops it if that made no room', [failed(full), idle, failed(full)], { action: 'stop' }],
  ['unless it has published since', [failed(full), success, failed(full)], { action: undefined }],
  ['or a prune has made the room that was wanted', [failed(full), madeRoom, failed(full)], { action: undefined }],
  ['but not one that has not', [failed(full), pruned(0, 0), failed(full)], { action: 'stop' }],
  ['a watched follower outlasts a full budget', times(9, watched(full)), { action: undefined, trouble: 'Full.' }],
  ['and a mismatch', times(9, watched(mismatch)), { action: undefined }],
  ['but not an orphaned checkpoint', [watched(orphaned)], { action: 'stop' }],
  ['nor a fault of the program', [watched(new TypeError('Bug.'))], { action: 'stop' }],
  ['a job is tried again after an outage', times(2, jobFailed(outage)), { job: { setbacks: 2, retryAt: 8000 } }],
  ['and fails at the fifth', times(5, jobFailed(outage)), { action: 'fail job', job: START.job }],
  [
    'unless the others failed too',
    [...times(4, jobFailed(outage)), failed(outage), jobFailed(outage)],
    { action: undefined },
  ],
  ['a job that cannot work fails at once', [jobFailed(hopeless)], { action: 'fail job' }],
  ['a job gets one prune', [jobFailed(full)], { action: 'prune' }],
  ['and no second', times(2, jobFailed(full)), { action: 'fail job' }],
  ['unless the first made room', [jobFailed(full), madeRoom, jobFailed(full)], { action: 'prune' }],
  ['the next job gets its own', [jobFailed(full), jobFailed(full, 'b')], { action: 'prune' }],
  ['a join forgets the setbacks', [jobFailed(outage), published(0, true)], { job: START.job }],
])('%s', ([, events, expected]) => {
  expect(after(events)).toMatchObject(expected);
});

test.for([
  ['at the start', [], { blocks: 20 }, 0],
  ['by blocks', [published(1000)], { blocks: 20 }, 20],
  ['before its time', [published(1000)], { milliseconds: 501 }, Infinity],
  ['after its time', [published(1000)], { milliseconds: 500 }, 1],
])('a publication is due %s', ([, events, every, blocks]) => {
  expect(blocksUntilDue(after(events).state ?? START, every, 1500)).toBe(blocks);
});
