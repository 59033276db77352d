import { once } from 'node:events';
import { expect } from 'vitest';
import WebSocket from 'ws';
import { clientOf, envelope, send } from '../serve/client.js';

export const PATIENT = { timeout: 60_000, interval: 20 };

/** Starts `sync --serve --head` in a workspace, and gives a client of it once it listens. */
export async function startHead(space, args, env = {}) {
  const started = space.start(['sync', '--serve', '--head', '--port=0', ...args], env);
  const listening = () => /Serving on (\S+)/.exec(started.output.stderr)?.[1];
  await expect.poll(() => listening() ?? started.child.exitCode ?? undefined, PATIENT).toBeDefined();
  const url = listening();
  expect(url, started.output.stderr).toBeDefined();
  const client = clientOf(url);
  const latest = async () => (await client.reply('eth_getBlockByNumber', 'latest', false)).result?.hash;
  return {
    ...started,
    ...client,
    url,
    /** The replies to one batch. */
    batch: async (...calls) => (await send(url, { body: calls.map(envelope) })).json,
    /** Waits until this block is the latest. */
    async reach({ hash }) {
      const seen = async () =>
        (await latest()) === hash ? 'reached' : `not yet: ${started.output.stderr.slice(-1500)}`;
      await expect.poll(seen, PATIENT).toBe('reached');
    },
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
