// Shares independent jobs between this thread and one more for each further core.
import { availableParallelism } from 'node:os';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Job, JobName, ResultOf } from './jobs.js';
import { newThread, runOnThread, type Thread } from './pool.js';
import { assertKnown, type RunOptions, resultOf, runJob } from './run.js';
import type { ViewSource } from './view-source.js';

/** A thread holds its next share already, so it need not wait while this one is busy with its own. */
const SHARES_PER_THREAD = 2;
/** A share is about what this thread does in that time, which is long enough to outweigh sending it. */
const SHARE_MS = 4;
/** Jobs that wait for state do so side by side. */
const WAITING_AT_ONCE = 32;

interface Helper {
  thread: Thread;
  /** Whether it has answered before. Until then it gets no work, which would wait for its start. */
  isReady: boolean;
  shares: number;
}

let helpers: Helper[] | undefined;

function startHelpers(source: ViewSource): Helper[] {
  return Array.from({ length: Math.min(availableParallelism(), 8) - 1 }, () => {
    const helper = { thread: newThread(SHARES_PER_THREAD, true), isReady: false, shares: 0 };
    const { outcomes } = runOnThread(helper.thread, source, { jobs: [], rules: source.rules, isHurried: true });
    outcomes.then(() => (helper.isReady = true)).catch(() => {});
    return helper;
  });
}

/** The results in order, each passed through `finish`. It fails with the error of the first job that has one. */
export async function runMany<Name extends JobName, Result>(
  source: ViewSource,
  jobs: readonly Job<Name>[],
  finish: (result: ResultOf<Name>) => Result,
  options?: RunOptions,
): Promise<Result[]> {
  assertKnown(source.rules);
  const results: Result[] = Array(jobs.length);
  const open = new Set<Promise<unknown>>();
  let failure: { at: number; error: unknown } | undefined;
  let next = 0;
  let waiting = 0;

  const fail = (at: number, error: unknown): void => {
    if (at < (failure?.at ?? jobs.length)) failure = { at, error };
  };
  const track = (work: Promise<unknown>): void => {
    const tracked = work.finally(() => open.delete(tracked));
    open.add(tracked);
  };
  const settle = (at: number, find: () => ResultOf<Name> | Promise<ResultOf<Name>>): void => {
    try {
      const result = find();
      if (result instanceof Promise) {
        waiting++;
        const settled = result.then((value) => settle(at, () => value)).catch((error) => fail(at, error));
        track(settled.finally(() => waiting--));
      } else results[at] = finish(result);
    } catch (error) {
      fail(at, error);
    }
  };
  const runHere = (at: number) => runJob(source, jobs[at] as Job<Name>, options);

  async function share(helper: Helper, first: number, end: number): Promise<void> {
    const task = { jobs: jobs.slice(first, end), rules: source.rules, isHurried: true };
    helper.shares++;
    // What a thread gives back, or fails to deliver, takes the usual way.
    const outcomes = await runOnThread(helper.thread, source, task).outcomes.catch(() => []);
    helper.shares--;
    for (let at = first; at < end; at++) {
      const outcome = outcomes[at - first] ?? 'slow';
      settle(at, () => (outcome === 'slow' ? runHere(at) : resultOf<Name>(outcome, source)));
    }
  }

  while (next < jobs.length && !failure) {
    const [first, ends] = [next, performance.now() + SHARE_MS];
    while (next < jobs.length && waiting < WAITING_AT_ONCE && performance.now() < ends) {
      const at = next++;
      settle(at, () => runHere(at));
    }
    if (next === jobs.length) break;
    await (waiting < WAITING_AT_ONCE ? nextTurn() : Promise.race(open));
    // Until the state is loaded, more threads would only ask for it again.
    if (waiting > 0) continue;
    helpers ??= startHelpers(source);
    const pace = next - first;
    for (const helper of helpers) {
      while (helper.isReady && helper.shares < SHARES_PER_THREAD) {
        // Towards the end the shares shrink, so that all threads finish together.
        const count = Math.min(pace, Math.floor((jobs.length - next) / (SHARES_PER_THREAD * (helpers.length + 1))));
        if (count === 0) break;
        track(share(helper, next, next + count));
        next += count;
      }
    }
  }
  while (open.size > 0) await Promise.all(open);
  if (failure) throw failure.error;
  return results;
}
