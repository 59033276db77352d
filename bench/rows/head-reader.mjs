// The client of head.mjs, on a thread of its own so that signing transactions does not delay it.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import WebSocket from 'ws';
import { load, requestOf } from '../http.mjs';

const { job, url, socketUrl, quote, seconds } = workerData;

async function connect(address, onHead) {
  const socket = new WebSocket(address);
  const waiting = new Map();
  let lastId = 0;
  socket.on('message', (data) => {
    const { id, params, result, error } = JSON.parse(data);
    if (params) return onHead(params.result);
    waiting.get(id)(result ?? error);
    waiting.delete(id);
  });
  const ask = (method, ...params) =>
    new Promise((resolve) => {
      waiting.set(++lastId, resolve);
      socket.send(JSON.stringify({ jsonrpc: '2.0', id: lastId, method, params }));
    });
  await once(socket, 'open');
  await ask('eth_subscribe', 'newHeads');
  return { ask, close: () => socket.terminate() };
}

/** Quotes at each block that the server announces, by its number. It is timed from the node's own announcement. */
async function watch() {
  const [announced, answered] = [new Map(), new Map()];
  const wrong = [];
  let isOver = false;
  const server = await connect(url.replace('http', 'ws'), async ({ hash, number }) => {
    const own = await server.ask('eth_call', quote, number);
    answered.set(hash, performance.now());
    const truth = await node.ask('eth_call', quote, number);
    if (own !== truth) wrong.push({ number, own, truth });
  });
  const node = await connect(socketUrl, ({ hash }) => isOver || announced.set(hash, performance.now()));
  await sleep(seconds * 1000);
  isOver = true;
  await sleep(3000);
  for (const client of [server, node]) client.close();
  const delays = [...announced].flatMap(([hash, at]) => (answered.has(hash) ? answered.get(hash) - at : []));
  return { blocks: announced.size, delays, wrong };
}

async function quotesPerSecond() {
  const request = requestOf({ jsonrpc: '2.0', id: 1, method: 'eth_call', params: [quote, 'latest'] }, '"result"');
  const { per_second } = await load(new URL(url), [request], 5000);
  return (await load(new URL(url), [request], per_second * seconds)).per_second;
}

parentPort.postMessage(await { watch, quotesPerSecond }[job]());
