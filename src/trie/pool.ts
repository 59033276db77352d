import { availableParallelism } from 'node:os';
import { threadPool } from '../disk/threads.js';
import { resultOf } from './faults.js';
import { type Job, type Operation, type Outcome, runJob } from './kernel.js';
import { LEAF_BYTES } from './leaves.js';

/** A few milliseconds of hashing. */
export const JOB_BYTES = 8192 * LEAF_BYTES;

/** Starting the workers takes longer than this many jobs do, so a short input never starts them. */
const JOBS_BEFORE_WORKERS = 4;

const WORKERS = Math.min(availableParallelism(), 8);
/** A worker holds its next jobs already, so it need not wait for a busy main thread. */
const JOBS_PER_WORKER = 3;
const JOBS_IN_FLIGHT = WORKERS * (JOBS_PER_WORKER + 1);

const pool = threadPool<Job, Outcome>('dist/trie/worker.js', {
  minThreads: WORKERS,
  maxThreads: WORKERS,
  concurrentTasksPerWorker: JOBS_PER_WORKER,
});

/** Takes over the input's memory, and gives the result in it. A short input runs on this thread. */
export async function runAnywhere(operation: Operation, input: Uint8Array<ArrayBuffer>): Promise<Uint8Array> {
  const job = { operation, input };
  return resultOf(input.length < JOBS_BEFORE_WORKERS * JOB_BYTES ? runJob(job) : await pool.run(job, [input.buffer]));
}

/** Runs one operation over a series of inputs, a bounded number at a time, and delivers the results in order. */
export class JobQueue {
  readonly #running: { outcome: Promise<Outcome>; leafCount: number }[] = [];
  readonly #spare: ArrayBuffer[] = [];
  #bytes = 0;

  /** `deliver` must copy what it keeps, since the memory goes to a later job. */
  constructor(
    private readonly operation: Operation,
    private readonly deliver: (result: Uint8Array, leafCount: number) => void,
  ) {}

  /** Memory for an input, with arbitrary content. */
  allocate(bytes = JOB_BYTES): Uint8Array<ArrayBuffer> {
    return new Uint8Array((bytes === JOB_BYTES && this.#spare.pop()) || Buffer.allocUnsafeSlow(bytes).buffer);
  }

  /** Takes over the input's memory, and waits while too many jobs are in flight. A short last one runs on this thread. */
  async add(input: Uint8Array<ArrayBuffer>, isShort = false): Promise<void> {
    const leafCount = input.length / LEAF_BYTES;
    const job = { operation: this.operation, input };
    this.#bytes += input.length;
    const runsHere = isShort || (!pool.isInUse() && this.#bytes <= JOBS_BEFORE_WORKERS * JOB_BYTES);
    const outcome = runsHere ? Promise.resolve(runJob(job)) : pool.run(job, [input.buffer]);
    // A failure is thrown when its turn comes, or not at all if an earlier one ends the work.
    outcome.catch(() => {});
    this.#running.push({ outcome, leafCount });
    await this.#deliverUntil(JOBS_IN_FLIGHT - 1);
  }

  finish(): Promise<void> {
    return this.#deliverUntil(0);
  }

  async #deliverUntil(remaining: number): Promise<void> {
    for (const { outcome, leafCount } of this.#running.splice(0, this.#running.length - remaining)) {
      const result = resultOf(await outcome);
      this.deliver(result, leafCount);
      if (result.buffer.byteLength === JOB_BYTES) this.#spare.push(result.buffer as ArrayBuffer);
    }
  }
}
