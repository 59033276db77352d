import { messageOf } from '../../chain/errors.js';
import type { Standing } from './head-policy.js';

/** Making blocks, or hearing of them. */
type Task = 'step' | 'watch';

/** What is failing in the head and since when, and how long its blocks wait. */
export class HeadHealth {
  hasCaughtUp = false;
  readonly failures: Partial<Record<Task, Standing['failure']>> = {};
  /** Since when the oldest block that is not served has been known, or the node silent. */
  #behindSince: number | undefined;
  #lastWaitMs: number | undefined;

  get lagMs(): number | undefined {
    return this.#behindSince === undefined ? this.#lastWaitMs : performance.now() - this.#behindSince;
  }

  fail(task: Task, error: unknown): void {
    const since = this.failures[task]?.since ?? performance.now();
    this.failures[task] = { since, message: `The head is not advancing. ${messageOf(error)}` };
    if (task === 'watch') this.fallBehind();
  }

  fallBehind(): void {
    this.#behindSince ??= performance.now();
  }

  /** A block has been served, and the next has waited since this time. */
  moveOn(heardAt: number): void {
    this.#behindSince = heardAt;
  }

  /** The node's newest block is served. That ends no outage, in which the node may have newer ones. */
  catchUp(waitedMs?: number): void {
    this.hasCaughtUp = true;
    if (this.failures.watch) return;
    if (waitedMs !== undefined || this.#behindSince !== undefined) this.#lastWaitMs = waitedMs;
    this.#lastWaitMs ??= 0;
    this.#behindSince = undefined;
  }
}
