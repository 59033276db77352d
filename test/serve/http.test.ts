import { createPublicClient, parseAbi } from 'viem';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { RefusedError } from '../../src/chain/errors.js';
import { ZERO_HASH } from '../../src/chain/hex.js';
import { listPins, openState, UntrackedError } from '../../src/index.js';
import { MAX_BODY_BYTES } from '../../src/serve/request-body.js';
import { read, STORE_CODE } from '../support/geth-contracts.mjs';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';
import { clientOf, envelope, send, testServer } from './client.js';

const [A, SEVEN, STRANGER] = [address(0xa0a), address(0x777), address(0xbad)];
const chain = new ModelChain();
const space = workspace();
const checkpoints = space.store;
const ids = [];

beforeAll(async () => {
  const seven = { address: SEVEN, code: '0x600760005260206000f3' };
  await chain.mine({ address: A, code: STORE_CODE, balance: 5, nonce: 1, storage: slots(300) }, seven);
  ids.push((await chain.checkpoint(checkpoints, [A, SEVEN])).snapshot_id);
  await chain.mine({ address: A, storage: [[3, 0]] });
  ids.push((await chain.checkpoint(checkpoints, [A, SEVEN])).snapshot_id);
  await space.ok('export', 'latest', '--output', 'out');
});
afterAll(space.close);

describe('JSON-RPC', () => {
  test('a missing slot is zero, and an untracked account is an error that names it', async (context) => {
    const server = await testServer(context, { checkpoints });
    expect(await server.call('eth_getStorageAt', A, '0x3', 'finalized')).toBe(ZERO_HASH);
    const reads = [
      ['eth_getBalance'],
      ['eth_getTransactionCount'],
      ['eth_getCode'],
      ['eth_getStorageAt', '0x0'],
      ['eth_getProof', []],
    ];
    const calls = reads.map(([method, ...rest]) => [method, STRANGER, ...rest, 'latest']);
    for (const call of [
      ...calls,
      ['eth_call', { to: STRANGER }],
      ['debug_storageRangeAt', 'latest', 0, STRANGER, '0x', 1],
    ]) {
      const message = expect.stringContaining(STRANGER);
      expect(await server.refusal(...call)).toEqual({
        code: -32000,
        message,
        data: expect.objectContaining({ reason: 'untracked_account', accounts: [STRANGER] }),
      });
    }
  });

  test('storage ranges page through the whole account in trie order', async (context) => {
    const server = await testServer(context, { checkpoints });
    const entries = [];
    for (let key = '0x'; key !== null; ) {
      const page = await server.call('debug_storageRangeAt', chain.headers[1].hash, 0, A, key, 100);
      for (const [hashed_slot, { key, value }] of Object.entries(page.storage))
        entries.push({ hashed_slot, slot: key, value });
      key = page.nextKey;
    }
    expect(entries).toEqual(chain.entries(A, 0));
  });

  test('a batch answers each call on its own, and bad requests get the standard codes', async (context) => {
    const { url, refusal } = await testServer(context, { checkpoints });
    const post = async (body) => (await send(url, { body })).json;
    const notification = { jsonrpc: '2.0', method: 'eth_chainId' };
    const replies = await post([{ ...notification, id: 'a' }, notification, 7, envelope(['constructor'], 2)]);
    expect(replies.map(({ id, result, error }) => [id, result ?? error.code])).toEqual([
      ['a', '0x539'],
      [null, -32600],
      [2, -32601],
    ]);
    expect((await send(url, { body: notification })).status).toBe(204);
    expect((await post('{')).error.code).toBe(-32700);
    for (const size of [0, 1001]) expect((await post(Array(size).fill(notification))).error.code).toBe(-32600);
    for (const call of [
      ['eth_getBalance'],
      ['eth_getBalance', '0x12'],
      ['eth_getBalance', A, 1],
      ['eth_getStorageAt', A, `0x${'1'.repeat(65)}`],
      ['eth_getProof', A, Array(1025).fill('0x0')],
      ['debug_storageRangeAt', 'latest', 0, A, '0x', 10_001],
      ['eth_call', 'text'],
    ]) {
      expect((await refusal(...call)).code, call[0]).toBe(-32602);
    }
  });
});

describe('access', () => {
  const body = envelope(['eth_chainId']);

  test('foreign host names, other content types and large bodies are turned away, and CORS is never granted', async (context) => {
    const { url } = await testServer(context, { checkpoints, allowHosts: ['State.test'] });
    const status = async (headers, content = body) => (await send(url, { body: content, headers })).status;
    for (const host of ['localhost:1', '[::1]:1', 'state.test']) expect(await status({ host })).toBe(200);
    for (const host of ['other.test', '127.0.0.1.other.test']) expect(await status({ host })).toBe(403);
    expect(await status({ 'content-type': 'text/plain' })).toBe(415);
    const large = ' '.repeat(MAX_BODY_BYTES + 1);
    expect([await status({}, large), await status({ 'transfer-encoding': 'chunked' }, large)]).toEqual([413, 413]);
    for (const request of [{ body }, { method: 'OPTIONS' }]) {
      const { headers } = await send(url, { ...request, headers: { origin: 'http://other.test' } });
      expect(Object.keys(headers).filter((name) => name.startsWith('access-control'))).toEqual([]);
    }
  });

  test('with a token every request needs it, and replays need one in any case', async (context) => {
    const replays = (job) => {
      if (job.busy) throw new RefusedError('busy', 'A replay is running.');
      return { status: 202, body: { job } };
    };
    const server = await testServer(context, { checkpoints, token: 'open-sesame', replays });
    const replay = (url, headers, job = { accounts: [A] }) => send(url, { path: '/v1/replays', body: job, headers });
    for (const headers of [{}, { authorization: 'Bearer open-sesam' }]) {
      const replies = [
        send(server.url, { body, headers }),
        server.get('/metrics', headers),
        replay(server.url, headers),
      ];
      for (const reply of replies) expect((await reply).status).toBe(401);
    }
    const headers = { authorization: 'Bearer open-sesame' };
    expect((await send(server.url, { body, headers })).json.result).toBe('0x539');
    expect(await replay(server.url, headers)).toMatchObject({ status: 202, json: { job: { accounts: [A] } } });
    expect((await replay(server.url, headers, { busy: true })).status).toBe(409);
    expect((await replay(server.url, headers, '{')).status).toBe(400);
    expect((await replay((await testServer(context, { checkpoints, replays })).url, headers)).status).toBe(403);
  });
});

test('health, status and metrics tell of the lag, the run and the leases', async (context) => {
  const server = await testServer(context, { checkpoints, maxLagMs: 60_000, status: () => ({ job: null }) });
  await server.call('eth_chainId');
  expect(await server.get('/healthz')).toMatchObject({
    status: 503,
    json: { block: 1, problem: expect.stringContaining('--max-lag') },
  });
  expect((await server.get('/v1/status')).json).toMatchObject({
    serving: { snapshot_id: ids[1], accounts: [SEVEN, A] },
    runs: [{ database: space.database, last_block: 1, activity: { blocks_per_second: expect.any(Number) } }],
    checkpoints: [{ number: 1 }, { number: 0 }],
    pins: [{ snapshot_id: ids[1], purpose: 'serve' }],
    job: null,
  });
  const { text } = await server.get('/metrics');
  expect(text).toContain('evm_state_rpc_calls_total{method="eth_chainId"} 1');
  expect(text).toContain(`evm_state_run_last_block{database="${space.database}"} 1`);
});

describe('the command', () => {
  test.for([[], ['out']])('prints its URL, serves %j and ends cleanly', async (target) => {
    const { child, output, done } = space.start(
      ['serve', ...target, '--port', 0],
      target.length ? { CH_DATABASE: 'none' } : {},
    );
    await expect.poll(() => output.stdout || child.exitCode, { timeout: 30_000 }).toContain('\n');
    expect(await clientOf(JSON.parse(output.stdout).url).call('eth_getStorageAt', A, '0x7', '0x1')).toBe(word(8));
    child.kill('SIGTERM');
    expect((await done).code).toBe(0);
    expect(await listPins(checkpoints)).toEqual([]);
  });

  test('refuses an open address without a token, and a port in use', async (context) => {
    const { port } = new URL((await testServer(context, { checkpoints })).url);
    const [open, taken] = await Promise.all([
      space.run(['serve', '--host', '0.0.0.0', '--port', 0], { EVM_STATE_TOKEN: '' }),
      space.fails(2, 'serve', '--port', port),
    ]);
    expect(open).toMatchObject({ code: 2, stderr: expect.stringContaining('EVM_STATE_TOKEN') });
    expect(taken).toContain('--port');
  });
});

describe('the library', () => {
  const { home, database, server } = checkpoints.connection.settings;

  test.for(['checkpoint', 'export'])('reads a %s directly and through viem', async (kind) => {
    const state = await (kind === 'export'
      ? openState(space.path('out'))
      : openState('latest', { home, database, server }));
    const earlier = await openState(ids[0].slice(0, 8), { home, database, server });
    expect(await listPins(checkpoints)).toHaveLength(kind === 'export' ? 1 : 2);
    expect(await state.account(A)).toMatchObject({ balance: 5n, nonce: 1n, code: STORE_CODE });
    for (const slot of [7, 7n, '0x7']) expect(await state.storageAt(A, slot)).toBe(word(8));
    for (const slot of [-1, 0.5, '', 2n ** 256n])
      await expect(state.storageAt(A, slot)).rejects.toMatchObject({ code: 'bad_slot' });
    await expect(state.account(STRANGER)).rejects.toBeInstanceOf(UntrackedError);
    const [entries, changes] = [[], []];
    for await (const entry of state.storage(A)) entries.push(entry);
    for await (const change of earlier.changes(state)) if (change.kind === 'slot') changes.push(change);
    expect(entries).toEqual(chain.entries(A));
    expect(changes).toMatchObject([{ address: A, slot: word(3), from: word(4), to: ZERO_HASH }]);

    const client = createPublicClient({ transport: state.transport });
    expect(await client.getBlock()).toMatchObject({ number: 1n, hash: chain.headers[1].hash });
    expect(await client.getBalance({ address: A })).toBe(5n);
    expect(await client.call({ to: A, data: read(9) })).toEqual({ data: word(10) });
    const abi = parseAbi(['function seven() view returns (uint256)']);
    expect(await client.readContract({ address: SEVEN, abi, functionName: 'seven' })).toBe(7n);
    // Reverts with its own calldata, which the ABI also knows as an error.
    const stateOverride = [{ address: SEVEN, code: '0x366000600037366000fd' }];
    const failing = {
      address: SEVEN,
      abi: [...abi, ...parseAbi(['error seven()'])],
      functionName: 'seven',
      stateOverride,
    };
    await expect(client.readContract(failing)).rejects.toMatchObject({ cause: { data: { errorName: 'seven' } } });
    await expect(client.getCode({ address: STRANGER })).rejects.toThrow('is not in the checkpoint');

    await Promise.all([state.close(), earlier.close()]);
    expect(await listPins(checkpoints)).toEqual([]);
    await expect(state.account(A)).rejects.toMatchObject({ code: 'closed' });
  });

  test('refuses a state of another block than expected', async () => {
    for (const target of ['latest', space.path('out')]) {
      const opening = openState(target, { home, database, server, expectedHash: chain.headers[0].hash });
      await expect(opening).rejects.toMatchObject({ exitCode: 3 });
    }
  });
});
