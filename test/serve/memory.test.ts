import { once } from 'node:events';
import { request } from 'node:http';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { MAX_REPLY_BYTES } from '../../src/serve/json-rpc.js';
import { SHARED_BYTES } from '../../src/serve/request-memory.js';
import { address, ModelChain } from '../support/model-chain.js';
import { startRpcServer } from '../support/rpc-server.js';
import { workspace } from '../support/workspace.js';
import { envelope, send, testServer } from './client.js';

const A = address(0xc0de);
/** A reply of half a MiB. */
const CODE = `0x${'5b'.repeat(2 ** 18)}`;
const BATCH = Array.from({ length: 200 }, (_, id) => envelope(['eth_getCode', A], id));
const space = workspace();
const checkpoints = space.store;

beforeAll(async () => {
  const chain = new ModelChain();
  await chain.mine({ address: A, code: CODE });
  await chain.checkpoint(checkpoints, [A]);
});
afterAll(space.close);

/** Sends the batch, and reads no more than the head of its reply. */
async function unread(url) {
  const outgoing = request(url, { method: 'POST', agent: false, headers: { 'content-type': 'application/json' } });
  await once(outgoing.end(JSON.stringify(BATCH)), 'response');
  return outgoing;
}

test("a batch's reply stays within the cap, and each call that does not fit is told so", async (context) => {
  const { url } = await testServer(context, { checkpoints });
  const { text, json } = await send(url, { body: BATCH });
  expect(text.length).toBeLessThanOrEqual(MAX_REPLY_BYTES);
  expect(json.map(({ id }) => id)).toEqual(BATCH.map(({ id }) => id));
  expect(json.filter(({ result }) => result === CODE)).toHaveLength(127);
  expect(json.filter(({ error }) => error?.data.reason === 'reply_too_large')).toHaveLength(73);
});

test('large proofs that wait for the upstream hold up no local one', async (context) => {
  const upstream = await startRpcServer({ eth_getProof: () => new Promise(() => {}) });
  context.onTestFinished(upstream.close);
  const server = await testServer(context, { checkpoints, upstream: upstream.url });
  const slots = Array.from({ length: 9 }, (_, slot) => `0x${slot}`);
  const proveLocal = () => server.call('eth_getProof', A, slots, 'latest');
  const alone = await proveLocal();
  expect(alone.storageProof).toHaveLength(9);
  const waiting = [1, 2, 3, 4, 5, 6].map((at) => server.reply('eth_getProof', address(at), slots, 'latest'));
  await expect.poll(() => upstream.calls.length, { timeout: 30_000 }).toBeGreaterThan(1);
  // A wait for the upstream ends by itself, and a proof that was held up would come after that.
  expect(await Promise.race([proveLocal(), ...waiting])).toEqual(alone);
});

test('unread replies and bodies share one bound, which spares small reads and frees itself', async (context) => {
  const server = await testServer(context, { checkpoints });
  const stalled = [];
  while (stalled.length < SHARED_BYTES / MAX_REPLY_BYTES) stalled.push(await unread(server.url));
  const padded = JSON.stringify(envelope(['eth_chainId'])).padEnd(2 ** 20);

  const { json } = await send(server.url, { body: BATCH });
  expect(json.at(-1).error).toMatchObject({ code: -32005, data: { reason: 'busy' } });
  expect(await send(server.url, { body: padded })).toMatchObject({ status: 503, json: { error: { code: 'busy' } } });
  expect(await server.call('eth_chainId')).toBe('0x539');

  for (const outgoing of stalled) outgoing.destroy();
  await expect.poll(async () => (await send(server.url, { body: padded })).status, { timeout: 30_000 }).toBe(200);
});
