// The onboarding that a follower prepares beside its publications.
import { without } from '../chain/accounts.js';
import type { Onboarding } from '../onboard/onboarding.js';
import { Background } from './background.js';
import type { ChainSync } from './chain-sync.js';
import { finishJob } from './jobs.js';

export interface Pending {
  onboarding: Onboarding;
  forJob: boolean;
  preparing: Background;
}

export function prepareInBackground(onboarding: Onboarding, forJob: boolean): Pending {
  return { onboarding, forJob, preparing: new Background(onboarding.prepare()) };
}

/** The list's accounts come before a job's, which wait for `jobDueAt`. A job with nothing left to onboard is finished. */
export async function nextPending(chainSync: ChainSync, jobDueAt: number): Promise<Pending | undefined> {
  const { job } = chainSync.memory.record;
  const listed = chainSync.onboarding(chainSync.roster.wanted);
  if (listed || job?.state !== 'running') return listed && prepareInBackground(listed, false);
  if (performance.now() < jobDueAt) return undefined;
  const asked = chainSync.onboarding(job.accounts, { startBlock: job.start_block ?? undefined });
  if (!asked) await finishJob(chainSync, { snapshot_id: chainSync.latest?.snapshot_id ?? '' });
  return asked && prepareInBackground(asked, true);
}

/** Whether the follower should turn to it: it is prepared, or there are no other accounts to keep current meanwhile. */
export function isNext({ onboarding, preparing }: Pending, { roster, published, calls, latest }: ChainSync): boolean {
  if (preparing.isSettled) return true;
  const others = without(published, onboarding.accounts);
  const hasNamed = without(others, roster.wanted).length < others.length;
  return !hasNamed && (latest === undefined || calls.reached().length === 0);
}
