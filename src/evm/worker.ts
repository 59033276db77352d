import { once } from 'node:events';
import type { MessagePort } from 'node:worker_threads';
import type { ErrorCode } from '../chain/error-codes.js';
import { RefusedError } from '../chain/errors.js';
import type { BlockRules } from '../chain/rules/fork-rules.js';
import { type Attempt, attempt } from './attempt.js';
import { threadEngine } from './engine/thread-engine.js';
import { type Job, loadJob } from './jobs.js';
import { Reads, type Source } from './reads.js';

export interface Task {
  jobs: Job[];
  rules: BlockRules;
  sourceId: number;
  /** Whether a job that turns out slow is given back. */
  isHurried: boolean;
  /** Takes a list of questions, and answers each error as a number that only the other side understands. */
  port: MessagePort;
}

/** An error loses its class between threads, so a foreseen one travels as data. */
export type Reply =
  { value: unknown } | { failures: unknown[] } | { refused: boolean; code: ErrorCode; message: string } | 'slow';

/** The rules of the last task, since the engine knows rules by their identity. */
let last: { text: string; rules: BlockRules } | undefined;

function sameRules(rules: BlockRules): BlockRules {
  const text = JSON.stringify(rules, (_, value) => (typeof value === 'bigint' ? String(value) : value));
  if (last?.text !== text) last = { text, rules };
  return last.rules;
}

export default async function run({ jobs, sourceId, isHurried, port, ...task }: Task): Promise<Reply[]> {
  for (const name of new Set(jobs.map((job) => job.name))) await loadJob(name);
  const rules = sameRules(task.rules);
  const source: Source = {
    id: sourceId,
    async load(questions) {
      port.postMessage(questions);
      return (await once(port, 'message'))[0];
    },
  };
  // The pool times a slow job from its first question, which leaves out the start of the thread.
  if (!isHurried) await source.load([]);
  const replies: Reply[] = [];
  for (const job of jobs) {
    const reads = new Reads(source);
    let outcome: Attempt = attempt(threadEngine(), reads, rules, job, isHurried);
    while (outcome === 'pending') {
      await reads.load();
      outcome = attempt(threadEngine(), reads, rules, job, isHurried);
    }
    if (outcome === 'slow' || !('error' in outcome)) replies.push(outcome);
    else
      replies.push({
        refused: outcome.error instanceof RefusedError,
        code: outcome.error.code,
        message: outcome.error.message,
      });
  }
  return replies;
}
