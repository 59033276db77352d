import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { json } from 'node:stream/consumers';
import { startHttpServer } from './loopback.mjs';

/** Not `fetch`, which costs three times as much and has geth compress every reply. */
export async function post(url, body) {
  const request = httpRequest(url, { method: 'POST', headers: { 'content-type': 'application/json' } });
  const [response] = await once(request.end(JSON.stringify(body)), 'response');
  return json(response);
}

/**
 * Passes JSON-RPC on to a node, asking for `latest` in place of `finalized` and `safe`, so that each block is final at
 * once. `intercept({ method, params })` may answer a call itself, with `{ result }` or `{ error: { code, message } }`.
 */
export async function startFinalProxy(url, { intercept = (_call) => undefined } = {}) {
  async function answer(call) {
    const params = (call.params ?? []).map((param) => (param === 'finalized' || param === 'safe' ? 'latest' : param));
    const own = await intercept({ method: call.method, params });
    return own ? { jsonrpc: '2.0', id: call.id, ...own } : post(url, { ...call, params });
  }
  return startHttpServer(async (request, response) => {
    try {
      const body = await json(request);
      const reply = await (Array.isArray(body) ? Promise.all(body.map(answer)) : answer(body));
      response.setHeader('content-type', 'application/json').end(JSON.stringify(reply));
    } catch (error) {
      response.writeHead(502).end(String(error));
    }
  });
}
