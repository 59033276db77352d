import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterAll, describe, expect, test, vi } from 'vitest';
import { READ_AHEAD } from '../../src/net/gate/budget.js';
import { word } from '../support/firehose.js';
import { blockResponse, STEP } from '../support/firehose-server.mjs';
import { frame, STATUS } from '../support/grpc-server.mjs';
import { TOKEN, testProvider, tokenChain, upTo } from '../support/grpc-sources.js';
import { unpackChanges } from '../support/unpack-changes.js';
import { workspace } from '../support/workspace.js';

const blocks = tokenChain(12);
const rival = tokenChain(12, (n) => (n >= 3 ? { hash: word(0xf000 + n) } : {}));
const stopBlock = 10;
const SILENCE_MS = 1500;

const space = workspace();
afterAll(() => space.close());
let runs = 0;
const freshStore = () => space.store.sibling(`${space.database}_${runs++}`);

/** The first stream fails after five blocks, and later ones are sound. */
const once = (fault) => async (call, attempt) => {
  await call.play(call.start, attempt === 0 ? 5 : undefined);
  if (attempt === 0) await fault(call);
};

describe.for(['substreams', 'firehose'])('%s', (name) => {
  const undo = name === 'substreams' ? { 4: { 1: { 2: 3 } } } : blockResponse(blocks[4], STEP.undo);

  async function outcome(context, script, patience = {}) {
    const provider = await testProvider(context, name, { blocks, script });
    const store = freshStore();
    const error = await provider.ingest(store, { stopBlock }, { patience }).then(
      () => undefined,
      (error) => error,
    );
    const rows = await store.rows(
      'SELECT number, lower(hex(hash)) AS id, length(storage) AS slots FROM state_blocks ORDER BY number',
    );
    return { error, rows };
  }
  const rowsUpTo = (stop) => blocks.slice(0, stop).map(({ number, hash }) => ({ number, id: hash.slice(2), slots: 1 }));

  test.concurrent.for([
    ['drops the connection', (call) => call.drop()],
    ['resets the stream', (call) => call.reset()],
    ['ends inside a message', (call) => call.write(frame({ 99: 'x'.repeat(99) }, false).subarray(0, 50))],
    ['sends broken gzip', (call) => call.write(frame({ 99: 'x' }).fill(7, 15, 20))],
    ['goes silent', (call) => call.closed, { silenceMs: SILENCE_MS }],
    ['ends early with status OK', (call) => call.end()],
    ['restarts', (call) => call.end(STATUS.unavailable, 'shutting down')],
    ['throttles', (call) => call.end(STATUS.resourceExhausted, 'concurrent stream limit')],
    ['repeats blocks', (call) => call.play(2)],
  ])('a provider that %s still gives exactly the right rows', async ([, fault, patience], context) => {
    expect(await outcome(context, once(fault), patience)).toEqual({ error: undefined, rows: rowsUpTo(stopBlock) });
  });

  test.for([
    ['skips a block', 'gap', 3, (call) => call.play(6)],
    ['changes to a fork', 'fork', 3, (call) => call.emit(rival[5])],
    ['repeats a height with another block', 'fork', 3, (call) => call.emit(rival[4])],
    ['takes a block back', 'not_final', 3, (call) => call.send(undo).then(() => call.closed)],
    ['runs out of quota', 'quota_exceeded', 5, (call) => call.end(STATUS.resourceExhausted, 'Quota exceeded')],
    ['withdraws access', 'not_authorized', 5, (call) => call.end(STATUS.unauthenticated, 'token expired')],
    ['rejects the request', 'request_refused', 2, (call) => call.end(STATUS.invalidArgument, 'bad range')],
  ])('a provider that %s stops the run with %s', async ([, code, exitCode, fault], context) => {
    const { error, rows } = await outcome(context, once(fault));
    expect(error).toMatchObject({ code, exitCode });
    expect(rows).toEqual(rowsUpTo(5));
  });

  test.concurrent.for([
    ['ends early', 'stream_ended_early', (call) => call.end(), 60_000],
    ['fails', 'stream_failed', (call) => call.end(STATUS.internal, 'broken'), 200],
  ])('a bounded run stops if the provider always %s at one block', async ([, code, fault, outageMs], context) => {
    const { error, rows } = await outcome(context, (call) => call.play(call.start, 5).then(() => fault(call)), {
      outageMs,
    });
    expect(error).toMatchObject({ code, exitCode: 5, message: expect.stringContaining('block 5') });
    expect(rows).toEqual(rowsUpTo(5));
  });

  test('blocks carry the changes of the chosen accounts, within the range', async (context) => {
    const provider = await testProvider(context, name, { blocks });
    const changes = [];
    for await (const block of provider.stream({ startBlock: 3, stopBlock: 6 }))
      changes.push(unpackChanges(block).storage);
    expect(changes).toEqual(upTo(6, 3).map((n) => [{ address: TOKEN, slot: word(n), value: word(n + 1) }]));
    expect(await provider.numbers({ stopBlock: 1 })).toEqual([0]);
    await vi.waitFor(() => expect(provider.sessions.size).toBe(0), 60_000);
  });

  test('a follower outlasts an outage that would end a bounded run, and stops when told', async (context) => {
    const faults = [(call) => call.httpError(503), (call) => call.drop(), (call) => call.end()];
    const script = (call, attempt) =>
      attempt === 0 ? call.play(0, 5) : attempt <= 3 ? faults[attempt - 1](call) : call.play();
    const provider = await testProvider(context, name, { blocks, script });
    const stop = new AbortController();
    const numbers = [];
    const following = async () => {
      for await (const block of provider.stream({ signal: stop.signal }, { patience: { outageMs: 1 } })) {
        if (numbers.push(block.number) === blocks.length) setTimeout(() => stop.abort(), 20);
      }
    };
    await expect(following()).rejects.toMatchObject({ name: 'AbortError' });
    expect(numbers).toEqual(upTo(blocks.length));
    expect(provider.calls).toHaveLength(5);
    await vi.waitFor(() => expect(provider.sessions.size).toBe(0), 60_000);
  });

  test('a consumer that waits holds the provider back, and its wait is not silence', async (context) => {
    READ_AHEAD.hold(READ_AHEAD.limit);
    context.onTestFinished(() => READ_AHEAD.release(READ_AHEAD.limit));
    const [big] = tokenChain(1, () => ({ codes: [[TOKEN, `0x${randomBytes(2 ** 20).toString('hex')}`]] }));
    let sent = 0;
    async function script(call) {
      const write = vi.spyOn(call, 'write');
      await call.emit(big);
      const [blockFrame] = write.mock.lastCall;
      while (++sent < 200 && call.open) await call.write(blockFrame);
    }
    const provider = await testProvider(context, name, { blocks, script });
    for await (const _ of provider.stream({}, { patience: { silenceMs: SILENCE_MS } })) {
      await vi.waitFor(() => expect(sent).toBeGreaterThan(2), 60_000);
      await sleep(1.5 * SILENCE_MS);
      expect(sent).toBeLessThan(32);
      expect(provider.calls.map((call) => call.open)).toEqual([true]);
      break;
    }
    await vi.waitFor(() => expect(provider.sessions.size).toBe(0), 60_000);
  });

  test("the mapper's refusal keeps its name", async (context) => {
    const provider = await testProvider(context, name, { blocks: tokenChain(3, () => ({ ver: 9 })) });
    await expect(provider.numbers({ stopBlock: 3 })).rejects.toMatchObject({ code: 'unknown_block_version' });
  });

  test.for([
    ['another chain', { name: 'mainnet', aliases: ['eth'] }, 'wrong_chain'],
    ['another chain id', { name: 'gnosis', aliases: ['evm-100'] }, 'wrong_chain'],
    ['Base blocks', { name: 'bsc', features: ['base'] }, 'not_extended_block'],
    ['later blocks only', { name: 'bsc', first: 5 }, 'history_missing'],
  ])('an endpoint that says it serves %s is refused before any stream', async ([, info, code], context) => {
    const provider = await testProvider(context, name, { blocks, info });
    await expect(provider.numbers({ stopBlock })).rejects.toMatchObject({ code });
    expect(provider.calls).toEqual([]);
  });

  test.for([
    [{ name: 'bnb', features: ['extended'] }, []],
    [{ name: 'private' }, [expect.stringContaining('calls its chain private')]],
  ])('an endpoint described as %j is used', async ([info, notes], context) => {
    const provider = await testProvider(context, name, { blocks, info });
    expect(await provider.numbers({ stopBlock })).toEqual(upTo(stopBlock));
    expect(provider.notes).toEqual(notes);
  });
});
