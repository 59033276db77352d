import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { BudgetError, InputError, messageOf } from '../chain/errors.js';
import { roomIn } from './budget.js';
import { type Capacity, measureCapacity } from './capacity.js';
import type { Store } from './store.js';

interface CapacityRun {
  /** The program alone, since its arguments may hold keys. */
  program: string;
  exit_code: number;
  seconds: number;
  samples: number;
  peak_bytes: number;
  /** Why the command was stopped, if it went over the budget. */
  over_budget: string | null;
  peak: Capacity;
}

/** Room for the marks that a prune writes before it frees anything. */
const SLACK_BYTES = 1 << 20;

const onDisk = (capacity: Capacity): number => capacity.used_bytes + capacity.replaced_bytes;

/** Runs a command while sampling the disk, and stops it with SIGTERM if it goes over the budget. */
export async function runSampled(
  store: Store,
  [program = '', ...args]: readonly string[],
  { intervalMs, signal, env: added }: { intervalMs: number; signal: AbortSignal; env?: Record<string, string> },
): Promise<CapacityRun> {
  let peak = await measureCapacity(store);
  const initial = peak.used_bytes;
  const started = performance.now();
  // The command's output goes to stderr, which leaves stdout to the report.
  const env = { ...process.env, ...added, EVM_STATE_BUDGET_BYTES: String(peak.budget_bytes) };
  const child = spawn(program, args, { stdio: ['inherit', 2, 2], env });
  await once(child, 'spawn').catch((cause) => {
    throw new InputError('bad_command', `Cannot run ${program}: ${messageOf(cause)}`, { cause });
  });
  signal.addEventListener('abort', () => child.kill());
  const exited = once(child, 'exit') as Promise<[number | null, NodeJS.Signals | null]>;
  let [samples, overBudget] = [1, null as string | null];
  for (;;) {
    const ending = await Promise.race([exited, sleep(intervalMs, undefined, { ref: false })]);
    try {
      const sample = await measureCapacity(store);
      samples++;
      if (onDisk(sample) > onDisk(peak)) peak = sample;
      // A command that starts over the budget may be the prune that mends it.
      if (sample.used_bytes > initial + SLACK_BYTES) roomIn(sample, 0);
    } catch (error) {
      // A sample that fails, as while the database restarts, is no reason to end the command.
      if (error instanceof BudgetError && overBudget === null) {
        overBudget = error.message;
        child.kill();
      }
    }
    if (!ending) continue;
    const exit_code = ending[0] ?? 128 + constants.signals[ending[1] ?? 'SIGTERM'];
    const seconds = Math.round(performance.now() - started) / 1000;
    return { program, exit_code, seconds, samples, peak_bytes: onDisk(peak), over_budget: overBudget, peak };
  }
}
