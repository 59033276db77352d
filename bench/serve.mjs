// eth_getStorageAt through the built `serve`, cold and warm, beside a bare node:http echo; and how soon it moves on.
// Usage: node bench/serve.mjs [slots]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { arch, availableParallelism } from 'node:os';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { hashAt } from '../dist/chain/hex.js';
import { createCheckpoint, readBundleFile } from '../dist/index.js';
import { LEAF, LEAF_BYTES } from '../dist/trie/leaves.js';
import { CLI, median, openBench } from './harness.mjs';
import { LARGE, Workload } from './workload.mjs';

const SLOTS = Number(process.argv[2] ?? 1_000_000);
const CONNECTIONS = 32;
const WARM_SLOTS = 10_000;
const ROUND_REQUESTS = 40_000;
const ECHO = `const server = require('node:http').createServer((request, response) => {
    const chunks = [];
    request.on('data', (chunk) => chunks.push(chunk)).on('end', () => response.end(Buffer.concat(chunks)));
  }).listen(0, '127.0.0.1', () => console.log(JSON.stringify({ url: 'http://127.0.0.1:' + server.address().port })))`;

async function start(args, env) {
  const child = spawn(process.execPath, args, {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  process.once('exit', () => child.kill());
  const [line] = await once(createInterface(child.stdout), 'line');
  return { url: new URL(JSON.parse(line).url), stop: () => child.kill() && once(child, 'exit') };
}

/** Sends `total` requests over raw sockets, so that the client is not the limit. Each reply must hold its `expected`. */
async function load(url, requests, total, connections = CONNECTIONS) {
  let next = 0;
  const latencies = [];
  const drive = () =>
    new Promise((resolve, reject) => {
      const socket = connect(url.port, url.hostname).setEncoding('latin1').on('error', reject);
      let [reply, request, sentAt] = [];
      const send = () => {
        if (next >= total) return socket.end(resolve);
        [reply, request, sentAt] = ['', requests[next++ % requests.length], performance.now()];
        socket.write(request.bytes);
      };
      socket.on('connect', send).on('data', (chunk) => {
        reply += chunk;
        if (!reply.endsWith('}')) return;
        if (!reply.includes(request.expected)) return reject(new Error(`A wrong reply: ${reply}`));
        latencies.push(performance.now() - sentAt);
        send();
      });
    });
  const started = performance.now();
  await Promise.all(Array.from({ length: connections }, drive));
  return {
    per_second: Math.round((total * 1000) / (performance.now() - started)),
    median_ms: +median(latencies).toFixed(2),
  };
}

/** Requests for `count` slots spread over the whole account, in a scattered order. */
function requestsFor(leaves, count, first, expectedField = LEAF.value) {
  return Array.from({ length: count }, (_, n) => {
    const at = (((first + n) * 2_654_435_761) % (leaves.length / LEAF_BYTES)) * LEAF_BYTES;
    const params = [LARGE, hashAt(leaves, at + LEAF.slot), 'latest'];
    const body = JSON.stringify({ jsonrpc: '2.0', id: n, method: 'eth_getStorageAt', params });
    const head = `POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: ${body.length}`;
    return { bytes: Buffer.from(`${head}\r\n\r\n${body}`), expected: hashAt(leaves, at + expectedField) };
  });
}

const bench = await openBench('serve');
try {
  const workload = await Workload.create(SLOTS);
  let { result: checkpoint } = await bench.cli(
    'checkpoint',
    '--proofs',
    await bench.advance(workload, workload.history()),
  );
  const echo = await start(['-e', ECHO]);
  const serve = await start([CLI, 'serve', '--port', '0'], {
    EVM_STATE_HOME: bench.home,
    EVM_STATE_TOKEN: '',
  });
  const leaves = workload.leaves();

  const cold_one_at_a_time = await load(serve.url, requestsFor(leaves, 100, 0), 100, 1);
  const cold = await load(serve.url, requestsFor(leaves, 1000, 100), 1000);
  const [reads, echoes] = [LEAF.value, LEAF.slot].map((field) => requestsFor(leaves, WARM_SLOTS, 2000, field));
  await load(serve.url, reads, 2 * WARM_SLOTS);
  await load(echo.url, echoes, 2 * WARM_SLOTS);
  const rounds = [];
  for (let round = 0; round < 5; round++) {
    rounds.push([await load(serve.url, reads, ROUND_REQUESTS), await load(echo.url, echoes, ROUND_REQUESTS)]);
  }
  const [warm, bare] = [0, 1].map((side) => median(rounds.map((round) => round[side].per_second)));

  const moves = [];
  for (let n = 0; n < 5; n++) {
    const bundle = await readBundleFile(await bench.advance(workload, workload.changes(100)));
    checkpoint = await createCheckpoint(bench.store, { bundle, base: checkpoint.snapshot_id });
    const published = performance.now();
    const served = async () => (await (await fetch(new URL('/healthz', serve.url))).json()).snapshot_id;
    while ((await served()) !== checkpoint.snapshot_id) await sleep(5);
    moves.push(Math.round(performance.now() - published));
  }
  await Promise.all([serve.stop(), echo.stop()]);

  const machine = `${availableParallelism()} ${arch()} cores, Node ${process.version}`;
  const warmFigures = { warm_per_second: warm, echo_per_second: bare, warm_to_echo: +(warm / bare).toFixed(2) };
  const figures = { machine, slots: SLOTS, cold_one_at_a_time, cold, ...warmFigures, move_ms: moves };
  console.log(JSON.stringify(figures, null, 2));
} finally {
  await bench.close();
}
