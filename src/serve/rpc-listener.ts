import { setMaxListeners } from 'node:events';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { answer, type Observer } from './json-rpc.js';
import { Session } from './methods.js';
import { problemOf } from './problem.js';
import { readJsonText } from './request-body.js';
import type { Shelf } from './shelf.js';

/** JSON-RPC over HTTP. It goes past the router, whose web `Request` and `Response` cost as much as a warm read. */
export function rpcListener(
  shelf: Shelf,
  check: (request: IncomingMessage) => void,
  observe: Observer,
): RequestListener {
  return async (request, response) => {
    try {
      check(request);
      const body = await readJsonText(request);
      const reply = await answer(new Session(shelf, departure(response)), body, observe);
      // Replies that are ready together go out together, which wakes a busy client once and not for each.
      setImmediate(send, response, reply ? 200 : 204, reply);
    } catch (error) {
      const { status, headers, body } = problemOf(error);
      send(response.setHeaders(new Map(Object.entries(headers))), status, JSON.stringify(body));
    }
  };
}

function send(response: ServerResponse, status: number, json: string): void {
  const headers = json ? { 'content-type': 'application/json', 'content-length': Buffer.byteLength(json) } : {};
  response.writeHead(status, headers).end(json);
}

/** Gives a signal that is aborted when the caller has gone. It is made on first use. */
function departure(response: ServerResponse): () => AbortSignal {
  let signal: AbortSignal | undefined;
  return () => {
    if (signal) return signal;
    const gone = new AbortController();
    if (response.closed) gone.abort();
    else response.once('close', () => gone.abort());
    signal = gone.signal;
    setMaxListeners(0, signal);
    return signal;
  };
}
