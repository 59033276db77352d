import { once } from 'node:events';
import { expect, vi } from 'vitest';
import WebSocket from 'ws';
import { serveHead } from '../../src/library/start-server.js';
import { follow } from '../../src/sync/follower.js';
import { clientOf, envelope, eventsOf, send } from '../serve/client.js';
import { address, slots } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';
import { startBranchingNode } from './branching-node.js';

export const PATIENT = { timeout: 60_000, interval: 20 };

/** As `expect.poll`, which loses track of its test when a concurrent one ends. */
export function eventually(read) {
  const wait = (matcher, expected) => vi.waitFor(async () => expect(await read())[matcher](...expected), PATIENT);
  return new Proxy(
    {},
    {
      get:
        (_, matcher) =>
        (...expected) =>
          wait(matcher, expected),
    },
  );
}

export const [TOKEN, OTHER] = [0xa0a, 0xb0b].map(address);
/** Returns slot 0. */
const READER = '0x60005460005260206000f3';
/** A block's change that puts this value in the token's slot 0. */
export const setting = (value) => ({ address: TOKEN, storage: [[0, value]] });

/** A node whose first block has both accounts, closed when the test ends. */
export async function testNode({ onTestFinished }, options = {}) {
  const node = await startBranchingNode([TOKEN, OTHER], options);
  onTestFinished(node.close);
  await node.mine(
    { address: TOKEN, code: READER, storage: slots(5) },
    { address: OTHER, balance: 1, storage: slots(3) },
  );
  return node;
}

/** `log` tells why a block has not come. */
function headClient(url, log) {
  const client = clientOf(url);
  const hashOf = async (tag) => (await client.reply('eth_getBlockByNumber', tag, false)).result?.hash;
  return {
    ...client,
    url,
    /** The replies to one batch. */
    batch: async (...calls) => (await send(url, { body: calls.map(envelope) })).json,
    health: async () => (await client.get('/healthz')).json,
    /** The token's slot 0, or the reason that it is refused. */
    async valueAt(block) {
      const { result, error } = await client.reply('eth_getStorageAt', TOKEN, '0x0', block);
      return error ? error.data.reason : Number(result);
    },
    /** Waits until the tag means this block. */
    async reach({ hash }, tag = 'latest') {
      const seen = async () => ((await hashOf(tag)) === hash ? 'reached' : `not yet: ${log().slice(-1500)}`);
      await eventually(seen).toBe('reached');
    },
  };
}

/** A head and its server in this process, which have caught up with the node. `published` lists the checkpoints' headers. */
export async function testHead(
  context,
  node,
  { leaseMs = 60_000, budgetBytes = undefined, prepare = undefined, ...options } = {},
) {
  const space = testWorkspace(context);
  await prepare?.(space);
  const stopped = new AbortController();
  const [notes, published] = [[], []];
  const progress = { step() {}, note: (note) => notes.push(note) };
  let [server, head, failure] = [];
  const following = follow(space.store, {
    ...{ rpc: node.socketUrl, accounts: [TOKEN], fork: 'istanbul', extras: false, every: { blocks: 1000 } },
    ...{ signal: stopped.signal, progress, isWatched: true, head: { leaseMs, budgetBytes } },
    ...options,
    async onStart(follower) {
      const served = { checkpoints: space.store, port: 0, token: '', leaseMs, trouble: () => follower.trouble };
      [server, head] = [await serveHead(served, follower.head), follower.head];
      return async () => {};
    },
    onCheckpoint(checkpoint) {
      published.push(checkpoint.header);
      server.refresh().catch(() => {});
    },
  }).catch((error) => {
    failure = error;
    notes.push(error.message);
  });
  const stop = async () => {
    stopped.abort();
    await following;
    await server?.close();
  };
  context.onTestFinished(stop);
  await eventually(() => failure ?? (head && !head.trouble)).toBe(true);
  const client = headClient(server.url, () => notes.join('\n'));
  return { ...client, space, notes, published, stop, blocks: head.blocks, failure: () => failure };
}

/** The events of /v1/changes so far, in a list that grows. */
export async function watchChanges({ onTestFinished }, url, query = '') {
  const left = new AbortController();
  onTestFinished(() => left.abort());
  const response = await fetch(`${url}/v1/changes${query}`, { signal: left.signal });
  expect(response.status).toBe(200);
  const events = [];
  const collect = async () => {
    for await (const event of eventsOf(response)) events.push(event);
  };
  collect().catch(() => {});
  return events;
}

/** Starts `sync --serve --head` in a workspace, and gives a client of it once it listens. */
export async function startHead(space, args, switches = ['--head']) {
  const started = space.start(['sync', '--serve', ...switches, '--port=0', ...args]);
  const listening = () => /Serving on (\S+)/.exec(started.output.stderr)?.[1];
  await eventually(() => listening() ?? started.child.exitCode ?? undefined).toBeDefined();
  const url = listening();
  expect(url, started.output.stderr).toBeDefined();
  return {
    ...started,
    ...headClient(url, () => started.output.stderr),
    async kill(signal = 'SIGKILL') {
      started.child.kill(signal);
      return started.done;
    },
  };
}

/** A WebSocket client that keeps the headers that it is told of. */
export async function connect(url, options = {}) {
  const socket = new WebSocket(url.replace('http', 'ws'), options);
  const waiting = new Map();
  const heads = [];
  socket.on('message', (data) => {
    const message = JSON.parse(data);
    if (message.method === 'eth_subscription') heads.push(message.params.result);
    else waiting.get(Array.isArray(message) ? message[0].id : message.id)?.(message);
  });
  await once(socket, 'open');
  socket.on('error', () => {});
  let lastId = 0;
  const ask = (body) =>
    new Promise((resolve) => {
      waiting.set(lastId, resolve);
      socket.send(JSON.stringify(body));
    });
  return {
    socket,
    heads,
    reply: (...call) => ask(envelope(call, ++lastId)),
    batch(...calls) {
      lastId++;
      return ask(calls.map((call) => envelope(call, lastId)));
    },
  };
}
