import pRetry from 'p-retry';
import { type ErrorCode, EvmStateError, UnreachableError } from '../../chain/errors.js';
import { type Progress, SILENT } from '../../chain/progress.js';
import type { Gate } from './gate.js';

/** A failure that may pass, so the request is worth repeating. */
export class Setback extends UnreachableError {
  readonly verdict: 'throttled' | 'failed';
  readonly retryAfterMs: number;

  constructor(code: ErrorCode, message: string, { throttled = false, retryAfterMs = 0 } = {}) {
    super(code, message);
    this.verdict = throttled ? 'throttled' : 'failed';
    this.retryAfterMs = retryAfterMs;
  }
}

/** Setbacks that outlasted the caller's patience. */
export class Outage extends UnreachableError {}

/** Whether an endpoint failed to serve, which says nothing of what it would have answered. */
export const isUnanswered = (error: unknown): boolean => error instanceof Setback || error instanceof Outage;

/** Gives nothing if an endpoint answered with something else. Nodes refuse in many ways, HTTP errors among them. */
export function unlessRefused<T>(answer: Promise<T>): Promise<T | undefined> {
  return answer.catch((error) => {
    if (!(error instanceof EvmStateError) || isUnanswered(error)) throw error;
    return undefined;
  });
}

export interface RetryOptions {
  /** Ends every open and later request. */
  signal: AbortSignal;
  /** How long one request may keep failing on an endpoint that has worked. By default 120 s. */
  patienceMs?: number;
  /** Told of an outage. */
  progress?: Progress;
}

/** Repeats `attempt` after each Setback. Its argument counts from 1. */
export type Retrying = <T>(attempt: (number: number) => Promise<T>) => Promise<T>;

export const DEFAULT_PATIENCE_MS = 120_000;
/** An endpoint that has never answered is more likely mistyped than busy. */
const FIRST_CONTACT = { attempts: 3, patienceMs: 5000 };
const BACKOFF = { retries: Number.POSITIVE_INFINITY, minTimeout: 100, maxTimeout: 15_000, randomize: true };
const NOTES = { afterMs: 3000, everyMs: 60_000 };

/** A follower outlasts any outage; a bounded run ends. */
export function patienceOf(request: { stopBlock?: number }): number {
  return request.stopBlock === undefined ? Number.POSITIVE_INFINITY : DEFAULT_PATIENCE_MS;
}

/**
 * One more stretch of a stream. An attempt has succeeded once it brings an item, so that patience is spent only on
 * getting nowhere. A Setback after that just ends the stretch.
 */
export async function* untilSetback<T>(retrying: Retrying, open: (attempt: number) => AsyncGenerator<T>) {
  const { first, rest } = await retrying(async (attempt) => {
    const rest = open(attempt);
    return { first: await rest.next(), rest };
  });
  if (first.done) return;
  yield first.value;
  try {
    yield* rest;
  } catch (error) {
    if (!(error instanceof Setback)) throw error;
  }
}

export function retrier(gate: Gate, options: RetryOptions): Retrying {
  const { signal, patienceMs = DEFAULT_PATIENCE_MS, progress = SILENT } = options;
  let notedAt = Number.NEGATIVE_INFINITY;

  return (attempt) => {
    const started = performance.now();
    let failingSince: number | undefined;
    return pRetry(attempt, {
      ...BACKOFF,
      signal,
      onFailedAttempt({ error, attemptNumber }) {
        if (!(error instanceof Setback)) throw error;
        const now = performance.now();
        failingSince ??= now;
        if (!gate.state.hasAnswered && error.verdict === 'failed') {
          if (attemptNumber >= FIRST_CONTACT.attempts || now - started > FIRST_CONTACT.patienceMs) throw error;
        }
        const outageMs = now - failingSince + error.retryAfterMs;
        if (outageMs > (gate.state.hasAnswered ? patienceMs : Math.min(patienceMs, DEFAULT_PATIENCE_MS))) {
          const why = error.retryAfterMs
            ? `It asks for a pause of ${Math.ceil(error.retryAfterMs / 1000)} s.`
            : `Gave up after ${Math.ceil(outageMs / 1000)} s.`;
          throw new Outage(error.code, `${error.message} ${why}`);
        }
        if (outageMs > NOTES.afterMs) progress.blocked?.(error.message);
        if (outageMs > NOTES.afterMs && now - notedAt > NOTES.everyMs) {
          notedAt = now;
          progress.note(`Still trying. ${error.message}`);
        }
      },
    });
  };
}
