import { codeOf } from '../../chain/errors.js';
import { abortScope } from '../../chain/scope.js';
import { socketUrl } from '../../chain/urls.js';
import { gateFor } from '../gate/gate.js';
import { openHttp, readText } from '../gate/http.js';
import { type RetryOptions, retrier } from '../gate/retry.js';
import { type Answer, Batches } from './batches.js';
import { type Call, MAX_REPLY_BYTES, type Reply, readReply } from './replies.js';
import type { Rpc } from './rpc.js';
import { RpcSocket } from './socket.js';

export interface RpcOptions extends Partial<RetryOptions> {
  /** For a reply's headers, and again for its body. By default 30 s, and 120 s for a trace. */
  timeoutMs?: number;
  /** Lets the calls of other clients, such as a proof capture, go first. Traces and log queries always do. */
  background?: boolean;
}

const TIMEOUT_MS = { firstContact: 8000, light: 30_000, heavy: 120_000 };

const isHeavy = (method: string) => /^(debug_|trace_|eth_getLogs$)/.test(method);
const isBatchable = (method: string) => !isHeavy(method) || method === 'debug_traceBlockByHash';

/** Ids are unique in the process, since its clients share a WebSocket. */
let lastId = 0;

interface Transport {
  origin: string;
  isBatching: boolean;
  send(bodies: { id: number }[], timeoutMs: number, signal: AbortSignal): Promise<Reply>;
}

/** Throws if the text is no URL of a node. It does not connect. */
export function transportFor(url: string): Transport {
  const address = socketUrl(url);
  if (address) {
    const socket = RpcSocket.of(address);
    const send: Transport['send'] = ([body], ...limits) => socket.send(body as { id: number }, ...limits);
    return { origin: socket.origin, isBatching: false, send };
  }
  const http = openHttp(url, 'rpc');
  return {
    origin: http.origin,
    isBatching: true,
    async send(bodies, timeoutMs, signal) {
      const headers = { accept: 'application/json' };
      const reply = await http.send({ body: bodies.length > 1 ? bodies : bodies[0], headers, timeoutMs, signal });
      // Without this, a body that trickles in would never time out.
      const deadline = setTimeout(reply.close, timeoutMs);
      const text = await readText(reply, http.origin, MAX_REPLY_BYTES).finally(() => clearTimeout(deadline));
      return { ...reply, text };
    },
  };
}

/** A JSON-RPC client over HTTP or WebSocket, behind the endpoint's gate. `isThrifty` fills batches before it opens requests. */
export function openRpc(url: string, options: RpcOptions = {}, isThrifty = false): Rpc {
  const { signal } = abortScope(options.signal);
  const { origin, isBatching, send } = transportFor(url);
  const gate = gateFor(origin);
  const retrying = retrier(gate, { ...options, signal });

  async function exchange(calls: Call[], weight: 'light' | 'heavy'): Promise<Answer> {
    const bodies = calls.map(({ id, method, params }) => ({ jsonrpc: '2.0', id, method, params }));
    const batched = calls.length > 1;
    const untried = weight === 'light' && !gate.state.hasAnswered;
    try {
      const reply = await send(bodies, options.timeoutMs ?? TIMEOUT_MS[untried ? 'firstContact' : weight], signal);
      return { outcomeOf: readReply(reply, origin, batched), bytes: reply.text.length };
    } catch (error) {
      return { outcomeOf: () => (batched && codeOf(error) === 'reply_too_large' ? { batchRefused: true } : { error }) };
    }
  }

  // Providers limit the batches of traces apart from those of other calls.
  const light = new Batches({
    gate,
    signal,
    urgent: !options.background,
    isThrifty,
    largestBatch: isBatching ? 25 : 1,
    expectedBytes: 2 ** 14,
    exchange: (calls) => exchange(calls, 'light'),
  });
  const heavy = new Batches({
    gate,
    signal,
    urgent: false,
    largestBatch: isBatching ? 10 : 1,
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
