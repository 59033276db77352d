import { beforeEach, expect, test, vi } from 'vitest';
import { BudgetError, UnreachableError, VerificationError } from '../../src/chain/errors.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { Follower } from '../../src/sync/follower.js';
import { address } from '../support/hex.mjs';

vi.mock('node:timers/promises', () => ({ setTimeout: async () => {} }));
vi.mock('../../src/checkpoint/prune/prune.js', () => ({ pruneCheckpoints: vi.fn(async () => ({ removed: [] })) }));
vi.mock('../../src/store/budget.js', () => ({ wantMoreRoom: async () => {} }));
vi.mock('../../src/catalog/catalog.js', () => ({
  followersCheckpoints: async () => new Set(),
  latestCheckpoint: async () => ({ header: { number: 0 } }),
}));
vi.mock('../../src/sync/track/errands.js', () => ({
  Errands: class {
    async step() {}
  },
}));
beforeEach(() => void vi.clearAllMocks());

const [A, B] = [address(1), address(2)];
const outage = new UnreachableError('rpc_unreachable', 'Down.');
const missing = new VerificationError('missing_blocks', 'Missing.');
const full = new BudgetError('over_budget', 'Full.');

/**
 * Follows a chainSync whose publications fail as scripted: `alone` without the job's account, and `joined` with it.
 * It stops once the job has ended, or without a job at the first publication.
 */
function scripted({ alone = [], joined = undefined }) {
  const stop = new AbortController();
  const record = { added: [], job: joined ? { state: 'running', accounts: [B] } : null };
  const chainSync = {
    context: {
      store: { home: '/nonexistent', database: 'scripted' },
      signal: stop.signal,
      progress: { step() {}, note() {} },
      assertNode: async () => {},
      finalHeight: async () => 0,
    },
    memory: {
      record,
      async update(change) {
        Object.assign(record, change(record));
        stop.abort();
      },
    },
    advancer: { hasRun: false },
    calls: { reached: () => [] },
    latest: { header: { number: 0 } },
    roster: { wanted: [A] },
    published: [A],
    onboarding: (accounts) =>
      accounts.every((account) => chainSync.published.includes(account))
        ? undefined
        : { accounts, prepare: async () => {}, close: async () => {} },
    async publishNext(onboarding) {
      const error = (onboarding ? joined : alone).shift();
      if (error) throw error;
      if (onboarding) chainSync.published = [A, B];
      if (!joined) stop.abort();
      return chainSync.latest;
    },
    tidy: async () => {},
  };
  return { record, ended: new Follower(chainSync, { signal: stop.signal }).run() };
}

test('each kind of failure has its own count of retries', async () => {
  const alone = [...Array(6).fill(outage), ...Array(5).fill(missing)];
  await scripted({ alone }).ended;
  expect(alone).toEqual([]);
  await expect(scripted({ alone: Array(6).fill(missing) }).ended).rejects.toBe(missing);
});

test('a job that meets a full budget is tried again after a prune, and fails alone if that made no room', async () => {
  const once = scripted({ joined: [full] });
  await once.ended;
  expect(once.record.job.state).toBe('done');
  // One follows the first publication in any case.
  expect(pruneCheckpoints).toHaveBeenCalledTimes(2);
  const twice = scripted({ joined: [full, full] });
  await twice.ended;
  expect(twice.record.job).toMatchObject({ state: 'failed', error: 'Full.' });
});

test('a failure that the other accounts meet too stops the follower, and leaves the job to a restart', async () => {
  const orphaned = new VerificationError('orphaned_checkpoint', 'Orphaned.');
  const { record, ended } = scripted({ alone: [orphaned], joined: [orphaned] });
  await expect(ended).rejects.toBe(orphaned);
  expect(record.job.state).toBe('running');
});
