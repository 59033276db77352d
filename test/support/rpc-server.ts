import { json } from 'node:stream/consumers';
import { startHttpServer } from './loopback.mjs';

/** Serves HTTP on a free loopback port. `handle(body, response, request)` gets the parsed JSON body. */
export async function startJsonServer(handle) {
  return startHttpServer(async (request, response) => {
    const body = await json(request).catch(() => undefined);
    if (body === undefined) return response.writeHead(400).end();
    const reply = await handle(body, response, request);
    if (reply !== undefined) response.setHeader('content-type', 'application/json').end(JSON.stringify(reply));
  });
}

/** Throw this from a method to send a JSON-RPC error. */
export const rpcFault = (code, message) => Object.assign(new Error(message), { code });

/** A JSON-RPC server with the given methods, each called with the params. `calls` records what it was asked. */
export async function startRpcServer(methods) {
  const calls = [];
  const answer = async ({ id, method, params = [] }) => {
    calls.push({ method, params });
    try {
      if (!methods[method]) throw rpcFault(-32601, `the method ${method} does not exist`);
      return { jsonrpc: '2.0', id, result: await methods[method](...params) };
    } catch ({ code = -32603, message }) {
      return { jsonrpc: '2.0', id, error: { code, message } };
    }
  };
  const server = await startJsonServer((body) => (Array.isArray(body) ? Promise.all(body.map(answer)) : answer(body)));
  return { ...server, calls, answer };
}
