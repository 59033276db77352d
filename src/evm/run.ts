// Takes a job to its end: on this thread while it is quick, loading what it lacks, and on another once it is slow.
import { describeChain } from '../chain/chains.js';
import { RefusedError } from '../chain/errors.js';
import type { BlockRules } from '../chain/rules/fork-rules.js';
import { taskScope } from '../chain/scope.js';
import { type Attempt, attempt, type Outcome } from './attempt.js';
import { threadEngine } from './engine/thread-engine.js';
import type { Job, JobName, ResultOf } from './jobs.js';
import { Reads, readFailure } from './reads.js';
import { hasTime, inTurn } from './turns.js';
import type { ViewSource } from './view-source.js';

const CALL_TIMEOUT_MS = 10_000;

export interface RunOptions {
  /** Asked for only by a job that has to wait. Jobs with one signal, such as those of a batch, share a few of the threads. */
  signal?(): AbortSignal | undefined;
  /** Counts the reads, and any wait for a thread. */
  timeoutMs?: number;
  /** In place of the view's own, for a block with overrides. */
  rules?: BlockRules;
}

/** Nothing says what a fork that is not known here has changed, so any call may depend on it. */
export function assertKnown({ exact, newerForkTime, chainId, header, name, alternatives }: BlockRules): void {
  if (!exact) {
    throw new RefusedError(
      'unsupported_fork',
      `Local calls follow the forks from Byzantium to Amsterdam, and block ${Number(header.number)} is older, or its ` +
        `header does not fit ${name}. Give the right --fork, or fork a node from \`serve\` instead.`,
    );
  }
  if (newerForkTime === undefined) return;
  throw new RefusedError(
    'unknown_fork',
    `By the node's eth_config, chain ${describeChain(chainId)} forked at Unix time ${newerForkTime}, and this release ` +
      `does not know what changed. Upgrade evm-state, or give --fork ${alternatives.at(-1)?.name ?? name} to keep the earlier rules.`,
  );
}

export function resultOf<Name extends JobName>(outcome: Outcome, source: ViewSource): ResultOf<Name> {
  if ('value' in outcome) return outcome.value as ResultOf<Name>;
  throw 'error' in outcome ? outcome.error : readFailure(outcome.failures, source.snapshotId);
}

/** Gives the result itself if the job could end at once. */
export function runJob<Name extends JobName>(
  source: ViewSource,
  job: Job<Name>,
  options: RunOptions = {},
): ResultOf<Name> | Promise<ResultOf<Name>> {
  const { rules = source.rules } = options;
  assertKnown(rules);
  const start = (): ResultOf<Name> | Promise<ResultOf<Name>> => {
    const reads = new Reads(source);
    const first = attempt(threadEngine(), reads, rules, job, true);
    if (typeof first !== 'string') return resultOf<Name>(first, source);
    return keepRunning(source, rules, job, reads, first, options).then((outcome) => resultOf<Name>(outcome, source));
  };
  if (hasTime()) return start();
  return inTurn(() => {
    options.signal?.()?.throwIfAborted();
    return start();
  });
}

async function keepRunning(
  source: ViewSource,
  rules: BlockRules,
  job: Job,
  reads: Reads,
  first: Attempt,
  { signal, timeoutMs = CALL_TIMEOUT_MS }: RunOptions,
): Promise<Outcome> {
  const caller = signal?.();
  const ended = taskScope(caller);
  const late = `The call was stopped after ${timeoutMs / 1000} s. Split it into smaller calls.`;
  const timer = setTimeout(() => ended.end(new RefusedError('call_timeout', late)), timeoutMs);
  const stopped = new Promise<never>((_, reject) =>
    ended.signal.addEventListener('abort', () => reject(ended.signal.reason)),
  );
  const work = async (): Promise<Outcome> => {
    let last = first;
    while (last === 'pending') {
      await reads.load();
      last = await inTurn(() => (ended.signal.aborted ? 'slow' : attempt(threadEngine(), reads, rules, job, true)));
    }
    if (last !== 'slow') return last;
    ended.signal.throwIfAborted();
    return (await import('./pool.js')).runSlowly(source, rules, job, ended.signal, caller ?? ended);
  };
  try {
    return await Promise.race([stopped, work()]);
  } finally {
    clearTimeout(timer);
    ended.release();
  }
}
