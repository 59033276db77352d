import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { STATUS } from '../support/grpc-server.mjs';
import { testProvider, tokenChain, upTo } from '../support/grpc-sources.js';

const blocks = tokenChain(120);
const provide = (context, options) => testProvider(context, 'substreams', { blocks, ...options });
const versionsAsked = ({ calls }) => calls.map(({ path }) => Number(/v(\d)/.exec(path)[1]));

test.for([
  [[2, 3, 4], [4]],
  [
    [2, 3],
    [4, 3],
  ],
  [[2], [4, 3, 2]],
])('a provider of versions %j is asked for %j', async ([versions, asked], context) => {
  const provider = await provide(context, { versions });
  expect(await provider.numbers({ startBlock: 7, stopBlock: 115 })).toEqual(upTo(115, 7));
  expect(versionsAsked(provider)).toEqual(asked);
});

test('an endpoint that serves no version is a named error', async (context) => {
  const provider = await provide(context, { versions: [] });
  await expect(provider.numbers({})).rejects.toMatchObject({ code: 'not_served', exitCode: 5 });
});

test('the key, or else the token, goes with the request, and so does the number of workers', async (context) => {
  const provider = await provide(context, { key: 'the-secret' });
  await provider.numbers({ stopBlock: 1 }, { apiKey: 'the-secret', token: 'unused-token', parallelWorkers: 3 });
  await provider.numbers({ stopBlock: 1 }, { token: 'the-secret' });
  const [withKey, withToken] = provider.calls.map(({ headers }) => headers);
  expect(withKey).toMatchObject({ 'x-api-key': 'the-secret', 'x-substreams-parallel-workers': '3' });
  expect(withKey.authorization).toBeUndefined();
  expect(withToken).toMatchObject({ authorization: 'Bearer the-secret', 'grpc-accept-encoding': 'gzip' });
});

test('a key that the provider echoes stays out of the error', async (context) => {
  const provider = await provide(context, { key: 'the-secret' });
  await expect(provider.numbers({}, { apiKey: 'a-wrong-key' })).rejects.toThrow('unknown key *** (Unauthenticated)');
});

test("the head is reported only where the provider names one beyond the block's own number", async (context) => {
  const cached = await provide(context, { handoff: 3 });
  await cached.numbers({ stopBlock: 3 });
  expect(cached.heads).toEqual([]);
  const live = await provide(context, { handoff: 1000, finalHeight: 1234 });
  for await (const _ of live.stream()) break;
  expect([...new Set(live.heads)]).toEqual([999, 1234]);
});

test('progress messages keep a slow start alive, but not for ever', async (context) => {
  async function script(call, attempt) {
    for (let sent = 0; call.open && (attempt === 0 || sent < 10); sent++)
      await call.send({ 2: {} }).then(() => sleep(200));
    await call.play();
  }
  const provider = await provide(context, { script });
  const patience = { silenceMs: 1500, stallMs: 4000 };
  expect(await provider.numbers({ stopBlock: 2 }, { patience })).toEqual([0, 1]);
  expect(provider.calls).toHaveLength(2);
});

test("the provider's work is shown while it holds up the next block, and only then", async (context) => {
  const progress = (completed, ...jobs) => ({
    2: {
      2: jobs.map(([start, stop, processed]) => ({ 2: start, 3: stop, 4: processed })),
      4: { 2: completed.map(([start, end]) => ({ 2: start, 3: end })) },
    },
  });
  async function script(call) {
    await call.greet();
    await call.send(progress([], [0, 40, 10], [40, 80, 5]));
    await call.play(7, 40);
    await call.send(progress([[0, 40]], [40, 80, 30]));
    await call.play(40, 60);
    await call.send(progress([[0, 80]], [80, 120, 1]));
    await call.play(60);
  }
  const provider = await provide(context, { script });
  expect(await provider.numbers({ startBlock: 7, stopBlock: 120 })).toEqual(upTo(120, 7));
  expect(provider.steps.map(({ done, detail }) => [done, detail])).toEqual([
    [0, 'no worker is running'],
    [15, '2 workers, 10/40 of the segment with block 7'],
    [70, '1 worker, 30/40 of the segment with block 40'],
  ]);
});

test.for(Object.keys(STATUS).filter((name) => name !== 'ok'))(
  "the mapper's refusal keeps its name under the status %s",
  async (name, context) => {
    const text = 'rpc error: block 0: panic in the wasm: "truncated_block: Block 0 is cut short." at mapper:1:1';
    const script = (call) => call.greet().then(() => call.end(STATUS[name], text));
    const provider = await provide(context, { script });
    const refused = provider.numbers({}, { patience: { outageMs: 1 } });
    await expect(refused).rejects.toMatchObject({ code: 'truncated_block', exitCode: 2 });
    expect(provider.calls).toHaveLength(1);
  },
);

test.for([
  ['a fatal error', 'mapper_failed', (call) => call.send({ 5: { 2: 'out of fuel' } })],
  ['a refusal in a fatal error', 'truncated_block', (call) => call.send({ 5: { 3: 'truncated_block: Cut short.' } })],
  ['a block without output', 'bad_stream_message', (call) => call.send({ 3: { 1: { 2: { 2: 0 } } } })],
  ["another block's output", 'bad_stream_message', (call) => call.emit({ ...blocks[0], bytes: blocks[1].bytes })],
  ['output of another format', 'bad_mapper_output', (call) => call.emit({ ...blocks[0], output: Buffer.of(8, 2) })],
  ['an oversized message', 'block_too_large', (call) => call.write(Buffer.of(0, 0x7f, 0, 0, 0))],
  ['a bare HTTP 400', 'request_refused', (call) => call.httpError(400)],
  ['a bare HTTP 403', 'not_authorized', (call) => call.httpError(403)],
])('%s stops the stream with %s, without another attempt', async ([, code, script], context) => {
  const provider = await provide(context, { script });
  await expect(provider.numbers({})).rejects.toMatchObject({ code });
  expect(provider.calls).toHaveLength(1);
});

test.for([
  ['is always unavailable', 'stream_failed', 3, (call) => call.end(STATUS.unavailable, 'no healthy upstream')],
  ['never sends a message', 'endpoint_unreachable', 3, (call) => call.closed],
])('a follower gives up on an endpoint that %s', async ([, code, attempts, script], context) => {
  const provider = await provide(context, { script });
  await expect(provider.numbers({}, { patience: { answerMs: 300 } })).rejects.toMatchObject({ code, exitCode: 5 });
  expect(provider.calls).toHaveLength(attempts);
});
