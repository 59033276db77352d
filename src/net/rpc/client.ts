import { codeOf } from '../../chain/errors.js';
import { abortScope } from '../../chain/scope.js';
import { gateFor } from '../gate/gate.js';
import { openHttp, readText } from '../gate/http.js';
import { type RetryOptions, retrier } from '../gate/retry.js';
import { type Answer, Batches } from './batches.js';
import { type Call, readReply } from './replies.js';
import type { Rpc } from './rpc.js';

export interface RpcOptions extends Partial<RetryOptions> {
  /** For a reply's headers, and again for its body. By default 30 s, and 120 s for a trace. */
  timeoutMs?: number;
  /** Lets the calls of other clients, such as a proof capture, go first. Traces and log queries always do. */
  background?: boolean;
}

const TIMEOUT_MS = { firstContact: 8000, light: 30_000, heavy: 120_000 };
const MAX_REPLY_BYTES = 256 * 2 ** 20;

const isHeavy = (method: string) => /^(debug_|trace_|eth_getLogs$)/.test(method);
const isBatchable = (method: string) => !isHeavy(method) || method === 'debug_traceBlockByHash';

/** A JSON-RPC client over HTTP, behind the endpoint's gate. */
export function openRpc(url: string, options: RpcOptions = {}): Rpc {
  const { signal } = abortScope(options.signal);
  const http = openHttp(url, 'rpc');
  const gate = gateFor(http.origin);
  const retrying = retrier(gate, { ...options, signal });
  let lastId = 0;

  async function exchange(calls: Call[], weight: 'light' | 'heavy'): Promise<Answer> {
    const bodies = calls.map(({ id, method, params }) => ({ jsonrpc: '2.0', id, method, params }));
    const batched = calls.length > 1;
    const untried = weight === 'light' && !gate.state.hasAnswered;
    const timeoutMs = options.timeoutMs ?? TIMEOUT_MS[untried ? 'firstContact' : weight];
    try {
      const headers = { accept: 'application/json' };
      const reply = await http.send({ body: batched ? bodies : bodies[0], headers, timeoutMs, signal });
      // Without this, a body that trickles in would never time out.
      const deadline = setTimeout(reply.close, timeoutMs);
      const text = await readText(reply, http.origin, MAX_REPLY_BYTES).finally(() => clearTimeout(deadline));
      return { outcomeOf: readReply({ ...reply, text }, http.origin, batched), bytes: text.length };
    } catch (error) {
      return { outcomeOf: () => (batched && codeOf(error) === 'reply_too_large' ? { batchRefused: true } : { error }) };
    }
  }

  // Providers limit the batches of traces apart from those of other calls.
  const light = new Batches({
    gate,
    signal,
    urgent: !options.background,
    largestBatch: 25,
    expectedBytes: 2 ** 14,
    exchange: (calls) => exchange(calls, 'light'),
  });
  const heavy = new Batches({
    gate,
    signal,
    urgent: false,
    largestBatch: 10,
    expectedBytes: 2 ** 23,
    exchange: (calls) => exchange(calls, 'heavy'),
  });

  return {
    request(method, params, unneeded) {
      const call = { id: ++lastId, method, params, unneeded };
      return retrying(async (attempt) => {
        // A retry goes alone, in case its batch was what failed.
        const outcome = await (isHeavy(method) ? heavy : light).ask(call, attempt > 1 || !isBatchable(method));
        if ('error' in outcome) throw outcome.error;
        return outcome.result;
      });
    },
  };
}
