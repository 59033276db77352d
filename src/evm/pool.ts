// The threads for jobs that are slow, or too many for one.

import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { MessageChannel } from 'node:worker_threads';
import PQueue from 'p-queue';
import { getOrAdd } from '../chain/collections.js';
import { InputError, RefusedError } from '../chain/errors.js';
import type { BlockRules } from '../chain/rules/fork-rules.js';
import { threadPool } from '../disk/threads.js';
import type { Outcome } from './attempt.js';
import type { Job } from './jobs.js';
import type { Question, Source } from './reads.js';
import type { Reply, Task } from './worker.js';

const MAX_THREADS = 16;
const THREADS_PER_CALLER = 4;
/** Enough for a loop that uses up all its gas. What takes longer is busy with precompiles. */
const ORDINARY_MS = 500;

/**
 * A thread costs more to start than most slow jobs to run, so a burst of them shares a few threads. One that takes
 * long gives up its place here and keeps its thread, and the next job gets a new one.
 */
const ordinaryJobs = new PQueue({ concurrency: Math.min(availableParallelism(), 4) });
const allJobs = new PQueue({ concurrency: MAX_THREADS });
const shares = new WeakMap<object, PQueue>();

/** A pool to each thread, because a shared one starts another thread for every job that finds none ready. */
const idle: Thread[] = [];

export type Thread = ReturnType<typeof newThread>;

export function newThread(tasksAtOnce = 1, isKept = false) {
  return threadPool<Task, Reply[]>('dist/evm/worker.js', {
    minThreads: isKept ? 1 : 0,
    maxThreads: 1,
    concurrentTasksPerWorker: tasksAtOnce,
    // A thread that waits on atomics would never hear from its compiler.
    useAtomics: false,
    idleTimeout: 300_000,
    resourceLimits: { maxOldGenerationSizeMb: 512 },
  });
}

/** Runs jobs on a thread, and answers its questions. Aborting ends the thread. */
export function runOnThread(
  thread: Thread,
  source: Source,
  task: Omit<Task, 'sourceId' | 'port'>,
  signal?: AbortSignal,
): { outcomes: Promise<(Outcome | 'slow')[]>; started: Promise<unknown> } {
  const { port1, port2 } = new MessageChannel();
  const errors: unknown[] = [];
  port1.on('message', async (questions: Question[]) => {
    const answers = await source.load(questions);
    port1.postMessage(answers.map((answer) => ('error' in answer ? { error: errors.push(answer.error) - 1 } : answer)));
  });
  const revive = (reply: Reply): Outcome | 'slow' => {
    if (reply === 'slow' || 'value' in reply) return reply;
    if ('failures' in reply) return { failures: reply.failures.map((at) => errors[at as number]) };
    return { error: new (reply.refused ? RefusedError : InputError)(reply.code, reply.message) };
  };
  const outcomes = thread
    .run({ ...task, sourceId: source.id, port: port2 }, [port2], signal)
    .then((replies) => replies.map(revive))
    .finally(() => port1.close());
  return { outcomes, started: once(port1, 'message') };
}

/** Runs a job on a thread of its own. The jobs of one `caller` leave threads for others, however many of them loop. */
export function runSlowly(
  source: Source,
  rules: BlockRules,
  job: Job,
  signal: AbortSignal,
  caller: object,
): Promise<Outcome> {
  const admit = async () => {
    const thread = idle.pop() ?? newThread();
    const { outcomes, started } = runOnThread(thread, source, { jobs: [job], rules, isHurried: false }, signal);
    const outcome = outcomes.then(([only]) => only as Outcome).finally(() => idle.push(thread));
    await Promise.race([outcome, started.then(() => sleep(ORDINARY_MS, undefined, { ref: false }))]);
    return { outcome };
  };
  const run = () => allJobs.add(async () => (await ordinaryJobs.add(admit, { signal })).outcome, { signal });
  const share = getOrAdd(shares, caller, () => new PQueue({ concurrency: THREADS_PER_CALLER }));
  return share.add(run, { signal });
}
