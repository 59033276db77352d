import { inspect } from 'node:util';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { openRpc } from '../../src/net/rpc/client.js';
import { RpcError } from '../../src/net/rpc/rpc.js';
import { startJsonServer } from '../support/rpc-server.js';

const NUMBERS = Array.from({ length: 200 }, (_, index) => index);
const echo = ({ id, params }) => ({ jsonrpc: '2.0', id, result: params[0] });
const fault = (id, code, message) => ({ jsonrpc: '2.0', id, error: { code, message } });
const status = (response, code, headers = {}) => void response.writeHead(code, headers).end('no');
const echoAll = (rpc) => Promise.all(NUMBERS.map((number) => rpc.request('echo', [number])));

async function serve(handle) {
  const bodies = [];
  const server = await startJsonServer((body, ...rest) => {
    bodies.push(body);
    return handle(body, ...rest);
  });
  onTestFinished(server.close);
  return { ...server, bodies };
}

describe('the JSON-RPC client', () => {
  it('batches many calls and matches the replies by id', async () => {
    const { url, bodies } = await serve((body) => (Array.isArray(body) ? body.map(echo).reverse() : echo(body)));
    expect(await echoAll(openRpc(url))).toEqual(NUMBERS);
    expect(bodies.length).toBeLessThanOrEqual(16);
  });

  it('asks a node on this machine not to compress', async () => {
    const { url } = await serve(({ id }, _, { headers }) => echo({ id, params: [headers['accept-encoding']] }));
    expect(await openRpc(url).request('echo', [])).toBe('identity');
  });

  it('does not send calls that became unneeded while they waited', async () => {
    const { url, bodies } = await serve(echo);
    const [rpc, unneeded] = [openRpc(url), new AbortController()];
    const dropped = Promise.allSettled(NUMBERS.map((number) => rpc.request('echo', [number], unneeded.signal)));
    const reason = new Error('Too late.');
    unneeded.abort(reason);
    expect(await rpc.request('echo', ['kept'])).toBe('kept');
    expect(await dropped).toEqual(NUMBERS.map(() => ({ status: 'rejected', reason })));
    expect(bodies).toHaveLength(1);
  });

  it.each([
    ['one error', () => fault(null, -32600, 'invalid request')],
    ['a list of one error', (calls) => [fault(calls[0].id, -32600, 'batch too large')]],
    ['an error for each call', (calls) => calls.map(({ id }) => fault(id, 31, 'Batch requests are not allowed'))],
    ['half of the replies', (calls) => calls.slice(calls.length / 2).map(echo)],
    ['HTTP 400', (_, response) => status(response, 400)],
    ['HTTP 403', (_, response) => status(response, 403)],
    ['HTTP 500', (_, response) => status(response, 500)],
    ['a dropped connection', (_, response) => void response.destroy()],
  ])('gets every result from an endpoint that meets a batch with %s', async (_, refuse) => {
    const { url } = await serve((body, response) => (Array.isArray(body) ? refuse(body, response) : echo(body)));
    expect(await echoAll(openRpc(url))).toEqual(NUMBERS);
  });

  it.each([
    ['HTTP 429', (_, response) => status(response, 429)],
    ['HTTP 503', (_, response) => status(response, 503)],
    ['a throttling code', ({ id }) => fault(id, -32005, 'slow down')],
    ['a throttling text', ({ id }) => fault(id, -32000, 'Rate limit reached')],
    ['the reply to another call', ({ id }) => echo({ id: id + 1, params: ['wrong'] })],
    ['an id that is an object', () => echo({ id: { toString: 0 }, params: ['wrong'] })],
    ['a reply cut short', (_, response) => void response.end('{"id":1,"res')],
  ])('asks again after %s', async (_, fail) => {
    const server = await serve((body, response) => (server.bodies.length === 1 ? fail(body, response) : echo(body)));
    expect(await openRpc(server.url).request('echo', ['right'])).toBe('right');
    expect(server.bodies).toHaveLength(2);
  });

  it('does not wait out a query that is too wide, though its code is that of throttling', async () => {
    const { url } = await serve(({ id }) => fault(id, -32005, 'query returned more than 10000 results'));
    await expect(openRpc(url).request('eth_getLogs', [])).rejects.toBeInstanceOf(RpcError);
  });

  it('serves a capture while traces hold every place of the same endpoint', async () => {
    const stop = new AbortController();
    onTestFinished(() => stop.abort());
    const { url, bodies } = await serve((body) => (body.method === 'eth_getProof' ? echo(body) : undefined));
    const backfill = openRpc(url, { background: true, signal: stop.signal });
    void Promise.allSettled(NUMBERS.map((number) => backfill.request('debug_traceBlockByHash', [number])));
    await vi.waitFor(() => expect(bodies).toHaveLength(8), 30_000);
    expect(await openRpc(url).request('eth_getProof', ['proof'])).toBe('proof');
    expect(bodies).toHaveLength(9);
  });

  it('gives up at once when told to stay away for an hour', async () => {
    const { url, bodies } = await serve((_, response) => status(response, 429, { 'retry-after': '3600' }));
    await expect(openRpc(url).request('echo', [1])).rejects.toMatchObject({ code: 'rpc_throttled', exitCode: 5 });
    expect(bodies).toHaveLength(1);
  });

  it("passes on a null result, and the node's error without asking again", async () => {
    const { url, bodies } = await serve((body) => (body.method === 'echo' ? echo(body) : fault(body.id, -32000, 'no')));
    const rpc = openRpc(url);
    expect(await rpc.request('echo', [null])).toBeNull();
    const error = await rpc.request('other', []).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RpcError);
    expect(error).toMatchObject({ rpcCode: -32000, text: 'no', exitCode: 5 });
    expect(bodies).toHaveLength(2);
  });

  it('sends user and password as basic auth, and shows no secret that the node echoes', async () => {
    let authorization: string;
    const { url } = await serve((body, _, request) => {
      authorization = request.headers.authorization;
      return fault(body.id, -32000, `${request.url} ${authorization} p@ssword`);
    });
    const secretUrl = `${url.replace('//', '//alice:p%40ssword@')}/v2/path-secret?key=query-secret`;
    const error = await openRpc(secretUrl)
      .request('echo', [])
      .catch((thrown) => thrown);
    expect(authorization).toBe(`Basic ${btoa('alice:p@ssword')}`);
    expect(error).toBeInstanceOf(RpcError);
    expect(inspect(error)).not.toMatch(new RegExp(`-secret|ssword|${btoa('alice:p@ssword')}`));
  });

  it('names only the origin of an endpoint that is down', async () => {
    const { url, close } = await serve(echo);
    await close();
    const error = await openRpc(`${url}/abc?k=xyz`)
      .request('echo', [])
      .catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'rpc_unreachable', exitCode: 5, message: expect.stringContaining(url) });
    expect(inspect(error)).not.toMatch(/abc|xyz/);
  });

  it.each([
    [401, 'eth_chainId', 'rpc_denied', 1],
    [404, 'eth_chainId', 'bad_reply', 3],
    [404, 'eth_getProof', 'bad_reply', 1],
    [307, 'eth_chainId', 'bad_reply', 1],
  ])('stops at HTTP %i for %s from an endpoint that has never answered', async (number, method, code, tries) => {
    const { url, bodies } = await serve((_, response) => status(response, number, { location: '/elsewhere' }));
    await expect(openRpc(url).request(method, [])).rejects.toMatchObject({ code, exitCode: 5 });
    expect(bodies).toHaveLength(tries);
  });

  it('times out on an endpoint that stays silent', async () => {
    const { url } = await serve(() => undefined);
    await expect(openRpc(url, { timeoutMs: 50 }).request('echo', [])).rejects.toMatchObject({ code: 'rpc_timeout' });
  });

  it('ends open and queued calls when aborted', async () => {
    const stop = new AbortController();
    const { url } = await serve(() => stop.abort(new Error('stopped')));
    const rpc = openRpc(url, { signal: stop.signal });
    const outcomes = await Promise.allSettled(NUMBERS.map((number) => rpc.request('debug_echo', [number])));
    expect(new Set(outcomes.map(({ reason }) => reason?.message))).toEqual(new Set(['stopped']));
  });

  it.each(['localhost:8545/my-key', 'ftp://localhost/my-key', 'my-key'])('refuses the URL %s unshown', (url) => {
    const message = expect.not.stringContaining('my-key');
    expect(() => openRpc(url)).toThrow(expect.objectContaining({ code: 'bad_rpc_url', exitCode: 2, message }));
  });
});
