import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { MessageChannel } from 'node:worker_threads';
import PQueue from 'p-queue';
import { Tinypool } from 'tinypool';
import { assetPath } from '../disk/assets.js';
import type { AgreedJob } from './agreement.js';
import type { Reads } from './reads.js';
import type { Outcome, Question } from './worker.js';

const MAX_THREADS = 16;
const THREADS_PER_CALLER = 4;
const QUICK_CALL_MS = 100;

/**
 * A thread costs far more to start than a usual call to run, so a burst of calls shares a few threads. A call that
 * turns out slow gives up its place here and keeps its thread, and the next call gets a new one.
 */
const quickCalls = new PQueue({ concurrency: Math.min(availableParallelism(), 4) });
const allCalls = new PQueue({ concurrency: MAX_THREADS });

const shares = new WeakMap<object, PQueue>();

/** A pool to each thread, because a shared one starts another thread for every call that finds none ready. */
const idle: Tinypool[] = [];

function takeThread(): Tinypool {
  return (
    idle.pop() ??
    new Tinypool({
      filename: assetPath('dist/evm/worker.js'),
      minThreads: 0,
      maxThreads: 1,
      idleTimeout: 300_000,
      resourceLimits: { maxOldGenerationSizeMb: 512 },
      execArgv: [],
    })
  );
}

function start(job: AgreedJob, reads: Reads, signal: AbortSignal): { outcome: Promise<Outcome>; slow: Promise<void> } {
  const thread = takeThread();
  const { port1, port2 } = new MessageChannel();
  port1.on('message', async (message: Question | 'started') => {
    if (message !== 'started') port1.postMessage(await Reflect.apply(reads[message[0]], reads, message[1]));
  });
  const outcome = thread.run({ job, port: port2 }, { transferList: [port2] as never, signal }).finally(() => {
    port1.close();
    idle.push(thread);
  });
  return { outcome, slow: once(port1, 'message').then(() => sleep(QUICK_CALL_MS, undefined, { ref: false })) };
}

/**
 * Runs a call on a thread of its own. Aborting ends that thread. Idle threads do not keep the process alive.
 * The calls of one `caller` leave threads for others, however many of them loop.
 */
export function runOnPool(job: AgreedJob, reads: Reads, signal: AbortSignal, caller: object): Promise<Outcome> {
  const admit = async () => {
    const running = start(job, reads, signal);
    await Promise.race([running.outcome, running.slow]);
    return running;
  };
  const run = () => allCalls.add(async () => (await quickCalls.add(admit, { signal })).outcome, { signal });
  const share = shares.get(caller) ?? new PQueue({ concurrency: THREADS_PER_CALLER });
  shares.set(caller, share);
  return share.add(run, { signal });
}
