// A node as a provider sells it, with a record of what it was asked.
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { post } from './geth-proxy.mjs';
import { startHttpServer } from './loopback.mjs';

/**
 * Passes only `eth_` methods on to a node. The `limits` may be changed at any time:
 * - `refused`: further methods that it lacks
 * - `delayMs`: how long each reply is held back
 * - `isFinalAtOnce`: `finalized` stands for `latest`
 *
 * `exchanges` has each HTTP request's calls, with the times at which it came and was answered.
 */
export async function startHostedNode(url, limits = {}) {
  const exchanges = [];
  const isOffered = ({ method }) => method.startsWith('eth_') && !limits.refused?.includes(method);
  const translate = (param) => (limits.isFinalAtOnce && param === 'finalized' ? 'latest' : param);
  async function answer(calls) {
    const passed = calls.filter(isOffered).map((call) => ({ ...call, params: call.params.map(translate) }));
    const error = { code: -32601, message: 'no such method' };
    const refusals = calls.filter((call) => !isOffered(call)).map(({ id }) => ({ jsonrpc: '2.0', id, error }));
    return [...(passed.length > 0 ? await post(url, passed) : []), ...refusals];
  }
  const server = await startHttpServer(async (request, response) => {
    try {
      const came = performance.now();
      const body = await json(request);
      const calls = [body].flat();
      const [replies] = await Promise.all([answer(calls), limits.delayMs && sleep(limits.delayMs)]);
      const text = JSON.stringify(Array.isArray(body) ? replies : replies[0]);
      exchanges.push({ calls, came, answered: performance.now() });
      response.setHeader('content-type', 'application/json').end(text);
    } catch (error) {
      response.writeHead(502).end(String(error));
    }
  });
  return { ...server, limits, exchanges };
}

/** The longest chain of exchanges in which each came after the one before was answered. No chain of causes is longer. */
export function roundTrips(exchanges) {
  const chain = [];
  for (const exchange of exchanges.toSorted((a, b) => a.answered - b.answered))
    if (exchange.came >= (chain.at(-1)?.answered ?? 0)) chain.push(exchange);
  return chain.length;
}
