import { setTimeout as sleep } from 'node:timers/promises';
import { threadPool } from '../../disk/threads.js';
import type { Compiled } from '../compiler/compile.js';
import type { CompileJob } from '../compiler/plan.js';
import type { Compiler } from './code-store.js';
import { Engine } from './engine.js';

const compilerThread = threadPool<CompileJob, Compiled>('dist/evm/compiler/worker.js', {
  minThreads: 0,
  maxThreads: 1,
  idleTimeout: 60_000,
});

/** Compiles on a thread of its own. */
const COMPILER: Compiler = {
  patience: 10_000,
  async compile(job) {
    // A process with nothing else to do ends here, and does not work through the queue.
    await sleep(0, undefined, { ref: false });
    return compilerThread.run(job);
  },
};

let engine: Engine | undefined;

/** This thread's engine. One that has used up its memory is replaced, and its state and code are found again. */
export function threadEngine(): Engine {
  if (!engine || engine.isSpent) engine = new Engine(COMPILER);
  return engine;
}
