import { setTimeout as sleep } from 'node:timers/promises';
import type { Tinypool } from 'tinypool';
import { assetPath } from '../../disk/assets.js';
import type { Compiler } from './code-store.js';
import { Engine } from './engine.js';

let compilerThread: Promise<Tinypool> | undefined;

/** Compiles on a thread of its own, which does not keep the process alive while it is idle. */
const COMPILER: Compiler = {
  patience: 10_000,
  async compile(job) {
    // A process with nothing else to do ends here, and does not work through the queue.
    await sleep(0, undefined, { ref: false });
    compilerThread ??= import('tinypool').then(
      ({ Tinypool }) =>
        new Tinypool({
          filename: assetPath('dist/evm/compiler/worker.js'),
          minThreads: 0,
          maxThreads: 1,
          idleTimeout: 60_000,
          execArgv: [],
        }),
    );
    return (await compilerThread).run(job);
  },
};

let engine: Engine | undefined;

/** This thread's engine. One that has used up its memory is replaced, and its state and code are found again. */
export function threadEngine(): Engine {
  if (!engine || engine.isSpent) engine = new Engine(COMPILER);
  return engine;
}
