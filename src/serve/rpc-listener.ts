import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { abortScope, type Scope } from '../chain/scope.js';
import type { StateProvider } from '../state/provider.js';
import { answer, type Observer } from './json-rpc.js';
import { RequestScope } from './methods/scope.js';
import { problemOf } from './problem.js';
import { readJsonText } from './request-body.js';
import { RequestMemory } from './request-memory.js';

/** A client that takes nothing of a large reply for this long is dropped, which frees its memory for others. */
const STALL_MS = 30_000;

/** JSON-RPC over HTTP. It goes past the router, whose web `Request` and `Response` cost as much as a warm read. */
export function rpcListener(
  provider: StateProvider,
  check: (request: IncomingMessage) => void,
  observe: Observer,
): RequestListener {
  return async (request, response) => {
    const memory = new RequestMemory(request.socket);
    response.on('close', memory.release);
    try {
      check(request);
      const body = await readJsonText(request, memory);
      const reply = await answer(new RequestScope(provider, departure(response)), body, memory, observe);
      if (memory.isLarge) response.setTimeout(STALL_MS);
      // Replies that are ready together go out together, which wakes a busy client once and not for each.
      setImmediate(send, response, reply.length > 0 ? 200 : 204, reply);
    } catch (error) {
      const { status, headers, body } = problemOf(error);
      send(response.setHeaders(new Map(Object.entries(headers))), status, [JSON.stringify(body)]);
    }
  };
}

function send(response: ServerResponse, status: number, json: readonly (string | Buffer)[]): void {
  const bytes = json.reduce((sum, piece) => sum + Buffer.byteLength(piece), 0);
  response.writeHead(status, bytes > 0 ? { 'content-type': 'application/json', 'content-length': bytes } : {});
  for (const piece of json.slice(0, -1)) response.write(piece);
  response.end(json.at(-1));
}

/** Gives a signal that is aborted when the caller has gone. It is made on first use. */
function departure(response: ServerResponse): () => AbortSignal {
  let gone: Scope | undefined;
  return () => {
    if (!gone) {
      gone = abortScope();
      if (response.closed) gone.end();
      else response.once('close', gone.end);
    }
    return gone.signal;
  };
}
