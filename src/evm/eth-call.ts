import { describeChain } from '../chain/chains.js';
import { InputError, RefusedError } from '../chain/errors.js';
import type { Hex } from '../chain/hex.js';
import { type BlockRules, rulesOf } from '../chain/rules/fork-rules.js';
import type { StateView } from '../state/state-view.js';
import { parseCall, parseOverrides } from './call-params.js';
import { RevertError } from './errors.js';
import { runOnPool } from './pool.js';
import { ViewReads } from './reads.js';
import type { Outcome } from './worker.js';

const CALL_TIMEOUT_MS = 10_000;

export interface CallOptions {
  /** Calls with the same signal, such as those of a batch, have one caller and share a few of the threads. */
  signal?: AbortSignal;
  /** Counts the reads, and any wait for a thread. */
  timeoutMs?: number;
}

/** Nothing says what a fork that is not known here has changed, so any call may depend on it. */
function assertKnown({ exact, newerForkTime, chainId, header, name, alternatives }: BlockRules): void {
  if (!exact) {
    throw new RefusedError(
      'unsupported_fork',
      `Local calls follow the forks from Byzantium to Osaka, and block ${Number(header.number)} is outside them. ` +
        'Fork a node from `serve` instead.',
    );
  }
  if (newerForkTime === undefined) return;
  throw new RefusedError(
    'unknown_fork',
    `By the node's eth_config, chain ${describeChain(chainId)} forked at Unix time ${newerForkTime}, and this release ` +
      `does not know what changed. Upgrade evm-state, or give --fork ${alternatives.at(-1)?.name ?? name} to keep the earlier rules.`,
  );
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
  assertKnown(job.rules);
  if (job.call.chainId !== undefined && job.call.chainId !== BigInt(view.chainId)) {
    throw new InputError(
      'invalid_call',
      `The call is for chain ${job.call.chainId}, but this is chain ${view.chainId}.`,
    );
  }
  signal?.throwIfAborted();
  const reads = new ViewReads(view, job.rules);
  const late = new AbortController();
  const timer = setTimeout(() => late.abort(), timeoutMs);
  let outcome: Outcome;
  try {
    const stop = signal ? AbortSignal.any([signal, late.signal]) : late.signal;
    outcome = await runOnPool(job, reads, stop, signal ?? stop);
  } catch (error) {
    signal?.throwIfAborted();
    reads.assertComplete();
    if (!late.signal.aborted) throw error;
    throw new RefusedError(
      'call_timeout',
      `The call was stopped after ${timeoutMs / 1000} s. Split it into smaller calls.`,
    );
  } finally {
    clearTimeout(timer);
  }
  // The accounts that a call needs may depend on the fork too, so that comes first.
  if (!('code' in outcome && outcome.code === 'unknown_fork')) reads.assertComplete();
  if ('code' in outcome) throw new (outcome.refused ? RefusedError : InputError)(outcome.code, outcome.message);
  if (outcome.reverted) throw new RevertError(outcome.data);
  return outcome.data;
}
