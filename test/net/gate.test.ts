import { setImmediate as tick } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { Budget } from '../../src/net/gate/budget.js';
import { openEndpoint } from '../../src/net/gate/endpoint.js';
import { Gate, gateFor, gateStatistics, setRateLimit } from '../../src/net/gate/gate.js';
import { readText } from '../../src/net/gate/http.js';
import { inOrder } from '../../src/net/gate/in-order.js';
import { NEW_GATE, reduce } from '../../src/net/gate/policy.js';
import { patienceOf, retrier, Setback } from '../../src/net/gate/retry.js';
import { startJsonServer } from '../support/rpc-server.js';

const { signal } = new AbortController();
const range = (length) => Array.from({ length }, (_, index) => index);

function fakeTime() {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
}

describe('the gate policy', () => {
  /** Opens `count` exchanges together, and ends them all the same way. */
  function together(state, count, verdict) {
    const started = range(count).reduce((next) => reduce(next, { type: 'start', urgent: false }), state);
    const end = { type: 'end', urgent: false, round: state.round, verdict, retryAfterMs: 0, now: 0 };
    return range(count).reduce((next) => reduce(next, end), started);
  }

  it('doubles the limit with each clean round, up to 64', () => {
    expect([8, 24, 1000].map((count) => together(NEW_GATE, count, 'clean').limit)).toEqual([16, 32, 64]);
  });

  it.each(['throttled', 'failed'])('halves once for exchanges that are %s together, then gains one a round', (how) => {
    const halved = together(NEW_GATE, 8, how);
    expect(halved).toMatchObject({ limit: 4, open: 0, [how]: 8 });
    expect(Math.round(together(halved, 4, 'clean').limit)).toBe(5);
  });

  it('always leaves one place', () => {
    expect(range(20).reduce((state) => together(state, 1, 'failed'), NEW_GATE).limit).toBe(1);
  });
});

describe('the gate', () => {
  it('admits up to the limit, and gives the place of a caller who left the queue to the next', async () => {
    const gate = new Gate();
    const passes = await Promise.all(range(8).map(() => gate.enter(signal)));
    const stop = new AbortController();
    const [gone, next] = [gate.enter(stop.signal), gate.enter(signal)];
    stop.abort(new Error('stopped'));
    await expect(gone).rejects.toThrow('stopped');
    expect(gate.state.requests).toBe(8);
    passes[0].leave('none');
    await next;
    expect(gate.state).toMatchObject({ open: 8, requests: 9 });
  });

  it('pauses everyone for Retry-After', async () => {
    fakeTime();
    const gate = new Gate();
    (await gate.enter(signal)).leave('throttled', 5000);
    void Promise.all([gate.enter(signal), gate.enter(signal, true)]);
    await vi.advanceTimersByTimeAsync(4999);
    expect(gate.state.open).toBe(0);
    await vi.advanceTimersByTimeAsync(1);
    expect(gate.state.open).toBe(2);
  });

  it('spaces requests by the rate limit, counts the calls of a batch, and serves the urgent first', async () => {
    fakeTime();
    setRateLimit(10);
    onTestFinished(() => setRateLimit(undefined));
    const gate = new Gate();
    const started = performance.now();
    (await gate.enter(signal)).charge(4);
    const turns = [];
    for (const name of ['first', 'second', 'urgent']) {
      void gate.enter(signal, name === 'urgent').then(() => turns.push(`${name} ${performance.now() - started}`));
    }
    await vi.advanceTimersByTimeAsync(1000);
    expect(turns).toEqual(['urgent 500', 'first 600', 'second 700']);
  });

  it.each([0, -1, Number.NaN])('refuses the rate limit %d', (rate) => {
    expect(() => setRateLimit(rate)).toThrow(expect.objectContaining({ code: 'bad_rate_limit' }));
  });
});

describe('retries', () => {
  /** An outage of an hour. */
  async function outage({ worked, stopBlock }) {
    fakeTime();
    const gate = new Gate();
    if (worked) (await gate.enter(signal)).leave('clean');
    const notes = [];
    const progress = { note: (note) => notes.push(note) };
    const started = performance.now();
    const seconds = () => (performance.now() - started) / 1000;
    const attempt = async () => (seconds() > 3600 ? 'back' : Promise.reject(new Setback('rpc_unreachable', 'Down.')));
    const retrying = retrier(gate, { signal, progress, patienceMs: patienceOf({ stopBlock }) });
    const ended = retrying(attempt).catch((error) => error);
    const timed = ended.then((result) => ({ result, seconds: seconds(), notes }));
    await vi.runAllTimersAsync();
    return timed;
  }

  it('carry a follower through a long outage, with a note about once a minute', async () => {
    const { result, notes } = await outage({ worked: true, stopBlock: undefined });
    expect(result).toBe('back');
    expect(notes.length).toBeGreaterThan(40);
    expect(notes.length).toBeLessThanOrEqual(60);
  });

  it('end a bounded run after two minutes, saying so', async () => {
    const { result } = await outage({ worked: true, stopBlock: 9 });
    expect(result).toMatchObject({ code: 'rpc_unreachable', message: expect.stringMatching(/after 1[23]\d s/) });
  });

  it('end even a follower at once on an endpoint that has never answered', async () => {
    const { result, seconds } = await outage({ worked: false, stopBlock: undefined });
    expect(result).toMatchObject({ code: 'rpc_unreachable', exitCode: 5 });
    expect(seconds).toBeLessThan(1);
  });
});

describe('a streamed endpoint', () => {
  async function serve(handle) {
    const server = await startJsonServer(handle);
    onTestFinished(server.close);
    return { url: server.url, endpoint: openEndpoint(`${server.url}/data/?key=1`, 'portal', { signal }) };
  }

  it('repeats a throttled request, keeps the query, and shows both tries in the statistics', async () => {
    let tries = 0;
    const { url, endpoint } = await serve((_, response, request) =>
      tries++ ? request.url : void response.writeHead(529).end(),
    );
    const reply = await endpoint.retrying(() => endpoint.send({ path: '/stream', body: {}, timeoutMs: 30_000 }));
    expect(await readText(reply, url, 100)).toBe('"/data/stream?key=1"');
    expect(gateStatistics()).toContainEqual({
      origin: url,
      requests: 2,
      throttled: 1,
      failed: 0,
      open: 0,
      concurrency: 4,
    });
  });

  it('holds no place while a body is open, and reports a body that stalls', async () => {
    const { url, endpoint } = await serve((_, response) => void response.write('begun'));
    const reply = await endpoint.retrying(() => endpoint.send({ body: {}, timeoutMs: 500 }));
    expect(gateFor(url).state.open).toBe(0);
    await expect(readText(reply, url, 100)).rejects.toMatchObject({ code: 'portal_timeout', verdict: 'failed' });
  });
});

describe('reading ahead in order', () => {
  async function collect(stream) {
    const items = [];
    for await (const item of stream) items.push(item);
    return items;
  }

  it('delivers streams that share any budget in order, however their parts interleave', async () => {
    const parts = fc.array(fc.array(fc.integer({ min: 1, max: 50 }), { maxLength: 5 }), { maxLength: 6 });
    const small = fc.integer({ min: 1, max: 8 });
    const property = async (scheduler, streams, width, limit) => {
      const budget = new Budget(limit * 5);
      async function* part(items) {
        for (const item of items) yield await scheduler.schedule(Promise.resolve(item));
      }
      const read = (stream) => collect(inOrder(stream.map(part), { width, budget, bytesOf: (item) => item }));
      expect(await scheduler.waitFor(Promise.all(streams.map(read)))).toEqual(streams.map((stream) => stream.flat()));
      expect(budget.held).toBe(0);
    };
    await fc.assert(fc.asyncProperty(fc.scheduler(), fc.array(parts, { maxLength: 3 }), small, small, property));
  });

  it('stops reading at the budget while nothing is taken, and gives everything back when left', async () => {
    const budget = new Budget(100);
    let open = 0;
    async function* endless() {
      open++;
      try {
        for (;;) yield 10;
      } finally {
        open--;
      }
    }
    const stream = inOrder(range(1000).map(endless), { width: 4, budget, bytesOf: (item) => item });
    for (const _ of range(1000)) await stream.next();
    await tick();
    expect(budget.held).toBeGreaterThanOrEqual(100);
    expect(budget.held).toBeLessThanOrEqual(100 + 4 * 10);
    await stream.return(undefined);
    await tick();
    expect([budget.held, open]).toEqual([0, 0]);
  });

  it('throws the failure of a part only after everything before it', async () => {
    async function* part(number) {
      if (number === 0) await tick();
      yield number;
      if (number === 1) throw new Error('broken');
    }
    const stream = inOrder(range(3).map(part), { width: 3, bytesOf: () => 1 });
    expect([(await stream.next()).value, (await stream.next()).value]).toEqual([0, 1]);
    await expect(stream.next()).rejects.toThrow('broken');
  });
});
