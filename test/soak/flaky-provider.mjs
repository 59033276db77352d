// A provider that passes JSON-RPC on to a node, over HTTP and WebSocket, and fails in every way that real ones do.
import { once } from 'node:events';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import WebSocket, { WebSocketServer } from 'ws';
import { post } from '../support/geth-proxy.mjs';
import { startHttpServer } from '../support/loopback.mjs';

/** Longer than the gate waits for any reply but a trace. */
const STALL_MS = 35_000;
const STALE_REPLIES = 40;

/** `weather.share` is the share of requests that fail, and `weather.outage` is `reset`, `refuse` or `silence` during one. */
export async function startFlakyProvider(url, { below, pick }, count) {
  const weather = { share: 0, outage: undefined };
  const earlier = new Map();

  function alter(result) {
    const text = JSON.stringify(result ?? null);
    const strings = [...text.matchAll(/"0x[0-9a-f]+"/g)];
    if (strings.length === 0) return result;
    const { index, 0: found } = pick(strings);
    const at = index + 3 + below(found.length - 4);
    const digit = ((Number.parseInt(text[at], 16) + 1 + below(15)) % 16).toString(16);
    return JSON.parse(text.slice(0, at) + digit + text.slice(at + 1));
  }

  const failure = (code, message) => () => ({ error: { code, message } });
  const ofCall = {
    error: failure(-32603, 'internal error'),
    'missing state': failure(-32000, 'missing trie node'),
    'missing header': failure(-32000, 'header not found'),
    'rate limit': failure(-32005, 'rate limit exceeded'),
    null: () => ({ result: null }),
    altered: ({ result }) => ({ result: alter(result) }),
    shortened: ({ result }) => ({ result: Array.isArray(result) ? result.slice(0, -1) : alter(result) }),
    // A backend that is behind, or a cache that mixes up its keys.
    stale: (_, { method }) => ({ result: pick(earlier.get(method)) }),
  };

  /** Returns the name of a fault for this request, if it gets one. */
  function draw(ofTransport) {
    if (below(10_000) >= weather.share * 10_000) return undefined;
    const fault = pick([...Object.keys(ofCall), ...Object.keys(ofTransport)]);
    count(`provider: ${fault}`);
    return fault;
  }

  function spoil(fault, call, reply) {
    const known = earlier.get(call.method) ?? [];
    earlier.set(call.method, [...known.slice(-STALE_REPLIES), reply.result ?? null]);
    return fault in ofCall ? { jsonrpc: '2.0', id: reply.id, ...ofCall[fault](reply, call) } : reply;
  }

  const half = (response, text) => response.writeHead(200, { 'content-length': text.length }).write(halfOf(text));
  const halfOf = (text) => text.slice(0, text.length >> 1);
  const ofHttp = {
    'HTTP 429': (response) => response.writeHead(429, below(2) ? { 'retry-after': 1 } : {}).end('slow down'),
    'HTTP 5xx': (response) => response.writeHead(pick([500, 502, 503, 504])).end('<html>Bad gateway</html>'),
    'not JSON': (response, text) => response.end(halfOf(text)),
    dropped: (response) => response.destroy(),
    cut: (response, text) => [half(response, text), setTimeout(() => response.destroy(), 5)],
    stalled: (response, text) => [half(response, text), setTimeout(() => response.destroy(), stall()).unref()],
    late: (response, text) => sleep(below(2000)).then(() => response.end(text)),
  };
  const stall = () => (below(20) === 0 ? STALL_MS : below(2000));

  const http = await startHttpServer(async (request, response) => {
    try {
      const body = await json(request);
      if (weather.outage === 'silence') return setTimeout(() => response.destroy(), STALL_MS).unref();
      if (weather.outage) return weather.outage === 'reset' ? response.destroy() : response.writeHead(503).end();
      const calls = [body].flat();
      const [fault, victim] = [draw(ofHttp), pick(calls)];
      const callOf = ({ id }) => calls.find((call) => call.id === id);
      const replies = (await post(url, calls)).map((one) => spoil(callOf(one) === victim && fault, callOf(one), one));
      const text = JSON.stringify(Array.isArray(body) ? replies : replies[0]);
      response.setHeader('content-type', 'application/json');
      if (fault in ofHttp) ofHttp[fault](response, text);
      else response.end(text);
    } catch {
      response.destroy();
    }
  });

  const ofSocket = {
    dropped: (socket) => socket.terminate(),
    'not JSON': (socket, text) => socket.send(halfOf(text)),
    repeated: (socket, text) => [socket.send(text), socket.send(text)],
    late: (socket, text) => setTimeout(() => socket.send(text), stall()).unref(),
  };
  const sockets = new WebSocketServer({ host: '127.0.0.1', port: 0, verifyClient: () => !weather.outage });
  sockets.on('connection', (socket) => {
    const node = new WebSocket(url.replace('http', 'ws'));
    const opened = once(node, 'open').catch(() => {});
    const calls = new Map();
    for (const end of [socket, node]) end.on('error', () => {}).on('close', () => [socket.terminate(), node.close()]);
    socket.on('message', async (data) => {
      const call = JSON.parse(data);
      calls.set(call.id, call);
      await opened;
      node.send(String(data));
    });
    node.on('message', (data) => {
      const [message, fault] = [JSON.parse(data), draw(ofSocket)];
      const call = calls.get(message.id);
      calls.delete(message.id);
      if (weather.outage) return weather.outage === 'silence' || socket.terminate();
      if (fault in ofSocket) return ofSocket[fault](socket, String(data));
      if (call) return socket.send(JSON.stringify(spoil(fault, call, message)));
      if (fault === 'altered') message.params.result = alter(message.params.result);
      if (fault !== 'null') socket.send(JSON.stringify(message));
    });
  });
  await once(sockets, 'listening');

  return {
    weather,
    urls: { http: http.url, ws: `ws://127.0.0.1:${sockets.address().port}` },
    close() {
      for (const socket of sockets.clients) socket.terminate();
      sockets.close();
      return http.close();
    },
  };
}
