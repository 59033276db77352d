import { MessageChannel } from 'node:worker_threads';
import { Tinypool } from 'tinypool';
import { assetPath } from '../../chain/assets.js';
import { InputError, RefusedError } from '../../chain/errors.js';
import type { Hex } from '../../chain/hex.js';
import type { StateView } from '../../checkpoint/state-view.js';
import { parseCall, parseOverrides } from './call-params.js';
import { RevertError } from './errors.js';
import type { Job } from './execute.js';
import { rulesOf } from '../../proofs/fork-rules.js';
import { type Reads, ViewReads } from './reads.js';
import type { Outcome, Question } from './worker.js';

export const CALL_TIMEOUT_MS = 10_000;
/** Each running call has a thread to itself, whatever the number of cores, so that a slow one holds up no other. */
const MAX_RUNNING_CALLS = 16;

export interface CallOptions {
  signal?: AbortSignal;
  /** Counts the reads, and any wait for a thread. */
  timeoutMs?: number;
}

let pool: Tinypool | undefined;

/** Aborting ends the call's thread. Idle threads do not keep the process alive. */
async function runOnPool(job: Job, reads: Reads, signal: AbortSignal): Promise<Outcome> {
  pool ??= new Tinypool({
    filename: assetPath('dist/serve/evm/worker.js'),
    minThreads: 1,
    maxThreads: MAX_RUNNING_CALLS,
    idleTimeout: 60_000,
    resourceLimits: { maxOldGenerationSizeMb: 512 },
    execArgv: [],
  });
  const { port1, port2 } = new MessageChannel();
  port1.on('message', async ([name, args]: Question) =>
    port1.postMessage(await Reflect.apply(reads[name], reads, args)),
  );
  try {
    return await pool.run({ job, port: port2 }, { transferList: [port2] as never, signal });
  } finally {
    port1.close();
  }
}

/**
 * eth_call on a view. `call` and `overrides` are the first and third JSON-RPC parameters, unchecked.
 * Throws `RevertError`, `UntrackedCallError` or another `EvmStateError`.
 */
export async function ethCall(
  view: StateView,
  call: unknown,
  overrides?: unknown,
  { signal, timeoutMs = CALL_TIMEOUT_MS }: CallOptions = {},
): Promise<Hex> {
  const job = { call: parseCall(call), overrides: parseOverrides(overrides), rules: rulesOf(view) };
  if (!job.rules.exact) {
    throw new RefusedError(
      'unsupported_fork',
      `Local calls follow the forks from Byzantium to Osaka, and block ${view.header.number} is outside them. ` +
        'Fork a node from `serve` instead.',
    );
  }
  if (job.call.chainId !== undefined && job.call.chainId !== BigInt(view.chainId)) {
    throw new InputError(
      'invalid_call',
      `The call is for chain ${job.call.chainId}, but this is chain ${view.chainId}.`,
    );
  }
  signal?.throwIfAborted();
  const reads = new ViewReads(view, job.rules);
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const timer = setTimeout(abort, timeoutMs);
  signal?.addEventListener('abort', abort);
  let outcome: Outcome;
  try {
    outcome = await runOnPool(job, reads, stop.signal);
  } catch (error) {
    signal?.throwIfAborted();
    reads.assertComplete();
    if (!stop.signal.aborted) throw error;
    throw new RefusedError(
      'call_timeout',
      `The call was stopped after ${timeoutMs / 1000} s. Split it into smaller calls.`,
    );
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener('abort', abort);
  }
  reads.assertComplete();
  if ('code' in outcome) throw new (outcome.refused ? RefusedError : InputError)(outcome.code, outcome.message);
  if (outcome.reverted) throw new RevertError(outcome.data);
  return outcome.data;
}
