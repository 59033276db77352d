import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry, { AbortError } from 'p-retry';
import { codeOf } from '../../chain/errors.js';
import type { Rpc } from '../../proofs/rpc.js';
import { openHttp } from './http.js';
import { type Call, type Outcome, readReply } from './replies.js';

export interface RpcOptions {
  /** Ends every open and later request. */
  signal?: AbortSignal;
  /** For one HTTP exchange. By default 30 s, and 120 s for a trace. */
  timeoutMs?: number;
}

interface Waiting extends Call {
  alone: boolean;
  settle(outcome: Outcome): void;
}

const CONNECTIONS = 16;
const LARGEST_BATCH = 25;
const BACKOFF = { retries: 6, minTimeout: 200, maxTimeout: 5000, randomize: true };
const LONGEST_RETRY_AFTER_MS = 60_000;
/** An endpoint that has never answered is more likely mistyped than busy, so it gets little time. */
const FIRST_CONTACT = { timeoutMs: 8000, attempts: 3 };

/** Traces are large and slow, and some providers refuse them in a batch. */
const isTrace = (method: string) => /^(debug|trace)_/.test(method);

/** A JSON-RPC client over HTTP. Calls share a batch only when they outnumber the free connections. */
export function openRpc(url: string, options: RpcOptions = {}): Rpc {
  const signal = AbortSignal.any(options.signal ? [options.signal] : []);
  setMaxListeners(0, signal);
  const http = openHttp(url, signal);
  const queue: Waiting[] = [];
  let lastId = 0;
  let busy = 0;
  let batchLimit = LARGEST_BATCH;
  let hasAnswered = false;

  function timeoutFor(calls: Call[]): number {
    if (calls.some(({ method }) => isTrace(method))) return 120_000;
    return hasAnswered ? 30_000 : FIRST_CONTACT.timeoutMs;
  }

  async function exchange(calls: Call[]): Promise<(call: Call) => Outcome> {
    const bodies = calls.map(({ id, method, params }) => ({ jsonrpc: '2.0', id, method, params }));
    const batched = calls.length > 1;
    try {
      const reply = await http.post(batched ? bodies : bodies[0], options.timeoutMs ?? timeoutFor(calls));
      return readReply(reply, http.origin, batched);
    } catch (error) {
      const passing = codeOf(error) === 'rpc_unreachable' || (codeOf(error) === 'rpc_timeout' && hasAnswered);
      return () => ({ failure: passing ? 'transient' : 'final', error: error as Error });
    }
  }

  async function send(calls: Waiting[]): Promise<void> {
    busy++;
    const outcomeOf = await exchange(calls);
    busy--;
    for (const call of calls) {
      const outcome = outcomeOf(call);
      hasAnswered ||= 'result' in outcome;
      if ('failure' in outcome && outcome.failure === 'batch-refused') {
        batchLimit = Math.min(batchLimit, Math.floor(calls.length / 2));
        queue.push(call);
      } else {
        call.settle(outcome);
      }
    }
    // Callers that these replies wake get to queue their next calls first, which keeps batches full.
    setImmediate(dispatch);
  }

  function dispatch(): void {
    while (queue.length > 0 && busy < CONNECTIONS) {
      const share = Math.min(batchLimit, Math.ceil(queue.length / (CONNECTIONS - busy)));
      const firstAlone = queue.slice(0, share).findIndex((call) => call.alone);
      void send(queue.splice(0, firstAlone < 0 ? share : Math.max(firstAlone, 1)));
    }
  }

  async function attempt(method: string, params: readonly unknown[], number: number): Promise<unknown> {
    const outcome = await new Promise<Outcome>((settle) => {
      // A retry goes alone, in case its batch was what failed.
      const waiting = queue.push({ id: ++lastId, method, params, alone: number > 1 || isTrace(method), settle });
      if (waiting === 1) setImmediate(dispatch);
    });
    if ('result' in outcome) return outcome.result;
    const { failure, error, retryAfterMs = 0 } = outcome;
    const neverReached = failure === 'transient' && !hasAnswered && number >= FIRST_CONTACT.attempts;
    if (failure === 'final' || neverReached || retryAfterMs > LONGEST_RETRY_AFTER_MS) throw new AbortError(error);
    if (retryAfterMs > 0) await sleep(retryAfterMs, undefined, { signal });
    throw error;
  }

  return { request: (method, params) => pRetry((number) => attempt(method, params, number), { ...BACKOFF, signal }) };
}
