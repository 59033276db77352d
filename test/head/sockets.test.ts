// WebSocket on both sides: who may connect to the server and what it answers, and a node whose socket misbehaves.
import { EventEmitter, once } from 'node:events';
import { createPublicClient, webSocket } from 'viem';
import { describe, expect, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { watchState } from '../../src/index.js';
import { openRpc } from '../../src/net/rpc/client.js';
import { MAX_BODY_BYTES } from '../../src/serve/request-body.js';
import { MAX_SOCKETS } from '../../src/serve/sockets.js';
import { envelope, send, testServer } from '../serve/client.js';
import { word } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';
import { connect, eventually, setting, TOKEN, testHead, testNode } from './support.js';

describe.concurrent("the server's WebSocket", () => {
  test('announces each block once it can be queried, until the subscription ends', async (context) => {
    const node = await testNode(context);
    const head = await testHead(context, node);
    const client = await connect(head.url);
    const { result: id } = await client.reply('eth_subscribe', 'newHeads');
    const dead = await node.mine(setting(11));
    await eventually(() => client.heads.at(-1)?.hash).toBe(dead.hash);
    expect((await client.reply('eth_getStorageAt', TOKEN, '0x0', 'latest')).result).toBe(word(11));
    await node.reorganize(0, [setting(21)], [setting(22)]);
    const hashes = [dead, ...node.chain.headers.slice(1)].map(({ hash }) => hash);
    await eventually(() => client.heads.map(({ hash }) => hash)).toEqual(hashes);

    const ended = await client.batch(['eth_unsubscribe', id], ['eth_unsubscribe', id]);
    expect(ended.map(({ result }) => result)).toEqual([true, false]);
    await head.reach(await node.mine(setting(23)));
    expect((await client.reply('eth_subscribe', 'syncing')).error.message).toContain('"newHeads"');
    expect(client.heads).toHaveLength(3);
    expect((await head.refusal('eth_subscribe', 'newHeads')).message).toContain('WebSocket');
  });

  test.for([
    ['late', [1, 2, 3]],
    ['never', [2, 3]],
  ])("gives viem's watcher the blocks in order, when the first one's body comes %s", async ([when, order], context) => {
    const node = await testNode(context);
    const head = await testHead(context, node, { extras: true });
    const viem = createPublicClient({ transport: webSocket(head.url.replace('http', 'ws'), { reconnect: false }) });
    context.onTestFinished(() => viem.transport.getRpcClient().then(({ close }) => close()));
    const seen = [];
    context.onTestFinished(viem.watchBlocks({ onBlock: ({ number }) => seen.push(Number(number)) }));
    // Its subscription goes out before this request.
    await viem.getChainId();

    const held = new EventEmitter();
    context.onTestFinished(() => void held.emit('release'));
    node.state.intercept = async (method, [hash, full]) => {
      if (method !== 'eth_getBlockByHash' || !full) return;
      const { number } = node.byHash.get(hash).header;
      held.emit(`asked ${number}`);
      if (number === 1) await once(held, 'release');
    };
    for (const number of [1, 2, 3]) await Promise.all([once(held, `asked ${number}`), node.mine(setting(number))]);
    // By now the later blocks' bodies have come.
    await head.call('eth_getBlockByNumber', '0x3', false);
    if (when === 'late') held.emit('release');
    await eventually(() => seen).toEqual(order);
  });

  test('keeps the rules of access, and refuses pages', async (context) => {
    const node = await testNode(context);
    const { store } = testWorkspace(context);
    await node.chain.ingest(store, [TOKEN]);
    await node.chain.checkpoint(store, [TOKEN]);
    const token = 'a-token-that-is-long-enough';
    const [open, guarded] = [
      await testServer(context, { checkpoints: store }),
      await testServer(context, { checkpoints: store, token }),
    ];
    await expect(connect(open.url, { origin: 'https://example.com' })).rejects.toThrow('403');
    await expect(connect(open.url, { headers: { host: 'example.com' } })).rejects.toThrow('403');
    await expect(connect(guarded.url)).rejects.toThrow('401');
    const client = await connect(guarded.url, { headers: { authorization: `Bearer ${token}` } });
    expect((await client.reply('eth_blockNumber')).result).toBe('0x0');

    // An offer of HTTP/2 is an ordinary request.
    const headers = { connection: 'Upgrade', upgrade: 'h2c' };
    expect((await send(open.url, { body: envelope(['eth_blockNumber']), headers })).json.result).toBe('0x0');
  });

  test('limits connections, subscriptions and messages', async (context) => {
    const head = await testHead(context, await testNode(context));
    const [first] = await Promise.all(Array.from({ length: MAX_SOCKETS }, () => connect(head.url)));
    await expect(connect(head.url)).rejects.toThrow('429');
    const replies = await first.batch(...Array(17).fill(['eth_subscribe', 'newHeads']));
    expect(replies.filter(({ error }) => error)).toMatchObject([{ error: { data: { reason: 'too_many_streams' } } }]);
    first.socket.send(Buffer.alloc(MAX_BODY_BYTES + 1));
    await once(first.socket, 'close');
    await eventually(async () => (await (await connect(head.url)).reply('eth_blockNumber')).result).toBe('0x0');
  });
});

describe.concurrent("a node's WebSocket", () => {
  /** `onCall` gets each call, its socket, and how many calls came before it. */
  async function nodeWith({ onTestFinished }, onCall, options = {}) {
    const server = new WebSocketServer({ host: '127.0.0.1', port: 0, ...options });
    let calls = 0;
    server.on('connection', (socket) => socket.on('message', (data) => onCall(JSON.parse(data), socket, calls++)));
    await once(server, 'listening');
    onTestFinished(() => {
      for (const socket of server.clients) socket.terminate();
      server.close();
    });
    return `ws://127.0.0.1:${server.address().port}`;
  }
  const answer = ({ id }, socket) => socket.send(JSON.stringify({ id, result: '0x38' }));

  test.for([
    ['is closed', (socket) => socket.terminate()],
    ['falls silent', () => {}],
    [
      'answers with a rate limit for no call',
      (socket) => socket.send('{"id":null,"error":{"code":429,"message":"rate limit"}}'),
    ],
    ['answers another call', (socket) => socket.send('{"id":-1,"result":"0x1"}')],
  ])('is asked again if it %s', async ([, fault], context) => {
    const url = await nodeWith(context, (call, socket, before) =>
      before === 0 ? fault(socket) : answer(call, socket),
    );
    expect(await openRpc(url, { timeoutMs: 300 }).request('eth_chainId', [])).toBe('0x38');
  });

  test('that refuses the key says so, without the key', async (context) => {
    const url = await nodeWith(context, answer, { verifyClient: () => false });
    const error = await openRpc(`${url}/Zq9Zq9Zq9`)
      .request('eth_chainId', [])
      .catch((error) => error);
    expect(error.message).toMatch(/401/);
    expect(error.message).not.toContain('Zq9');
  });
});

test('watchState gives each block, goes on after a reorganization, and lets go when the loop is left', async (context) => {
  const node = await testNode(context);
  const space = testWorkspace(context);
  const { CH_HTTP_URL: url, CH_USER: username, CH_PASSWORD: password } = space.env;
  const store = { home: space.home, database: space.database, server: { url, username, password } };
  const moves = [
    async () => [await node.mine(setting(11)), await node.mine(setting(12))],
    () => {},
    () => node.reorganize(1, [setting(22)], [setting(23)]),
    () => {},
  ];
  const seen = [];
  for await (const state of watchState({
    ...store,
    rpc: node.socketUrl,
    accounts: [TOKEN],
    fork: 'istanbul',
    extras: false,
  })) {
    seen.push([state.header.number, Number((await state.call({ to: TOKEN, data: '0x' })).data)]);
    if (moves.length === 0) break;
    await moves.shift()();
  }
  expect(seen.map(String)).toEqual(['0,1', '1,11', '2,12', '2,22', '3,23']);
  // A follower that still ran would hold the lock.
  expect(await space.ok('sync', `--rpc=${node.url}`, '--no-extras')).toMatchObject({ header: { number: 0 } });
});
