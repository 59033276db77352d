import * as z from 'zod';
import { MAX_ACCOUNTS, normalizeAccounts } from '../chain/accounts.js';
import { RefusedError } from '../chain/errors.js';
import { randomId } from '../chain/hex.js';
import { addressSchema, countSchema, parseInput } from '../chain/schemas.js';
import { redact } from '../chain/secrets.js';
import type { ChainSync } from './chain-sync.js';
import type { Job } from './sync-record.js';

const requestSchema = z.strictObject({
  accounts: z.array(z.unknown()).min(1).max(MAX_ACCOUNTS).pipe(z.array(addressSchema)),
  start_block: countSchema.nullish(),
});

export function busyError(what: string): RefusedError {
  return new RefusedError(
    'job_running',
    `${what} is being onboarded. Ask again when /v1/status shows that it has ended.`,
  );
}

/** Records a request to onboard accounts. It is durable when this returns, and a restart takes it up again. */
export async function submitJob(chainSync: ChainSync, body: unknown): Promise<Job> {
  const { accounts, start_block = null } = parseInput(requestSchema, body, 'The request');
  normalizeAccounts([...chainSync.roster.tracked, ...accounts]);
  const job: Job = {
    job_id: randomId(),
    accounts: normalizeAccounts(accounts),
    start_block,
    state: 'running',
    error: null,
    snapshot_id: null,
    submitted_at: new Date().toISOString(),
    finished_at: null,
  };
  await chainSync.memory.update((record) => {
    if (record.job?.state === 'running') throw busyError(`The job ${record.job.job_id}`);
    return { job };
  });
  return job;
}

export function finishJob({ memory }: ChainSync, outcome: { snapshot_id: string } | { error: string }): Promise<void> {
  return memory.update(({ job, added }) => {
    if (job?.state !== 'running') return {};
    const finished_at = new Date().toISOString();
    if ('error' in outcome) return { job: { ...job, state: 'failed', error: redact(outcome.error), finished_at } };
    return {
      job: { ...job, state: 'done', ...outcome, finished_at },
      added: normalizeAccounts([...added, ...job.accounts]),
    };
  });
}
