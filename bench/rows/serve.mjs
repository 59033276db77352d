// eth_getStorageAt through the built `serve`, cold and warm, beside a bare node:http echo; and how soon it moves on.
// Usage: node bench/serve.mjs [slots]
import { arch, availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { hashAt } from '../dist/chain/hex.js';
import { createCheckpoint, readBundleFile } from '../dist/index.js';
import { LEAF, LEAF_BYTES } from '../dist/trie/leaves.js';
import { CLI, median, openBench } from './harness.mjs';
import { load, requestOf, startServer } from './http.mjs';
import { LARGE, Workload } from './workload.mjs';

const SLOTS = Number(process.argv[2] ?? 1_000_000);
const WARM_SLOTS = 10_000;
const ROUND_REQUESTS = 40_000;
const ECHO = `const server = require('node:http').createServer((request, response) => {
    const chunks = [];
    request.on('data', (chunk) => chunks.push(chunk)).on('end', () => response.end(Buffer.concat(chunks)));
  }).listen(0, '127.0.0.1', () => console.log(JSON.stringify({ url: 'http://127.0.0.1:' + server.address().port })))`;

/** Requests for `count` slots spread over the whole account, in a scattered order. */
function requestsFor(leaves, count, first, expectedField = LEAF.value) {
  return Array.from({ length: count }, (_, n) => {
    const at = (((first + n) * 2_654_435_761) % (leaves.length / LEAF_BYTES)) * LEAF_BYTES;
    const params = [LARGE, hashAt(leaves, at + LEAF.slot), 'latest'];
    return requestOf({ jsonrpc: '2.0', id: n, method: 'eth_getStorageAt', params }, hashAt(leaves, at + expectedField));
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
  const echo = await startServer(['-e', ECHO]);
  const serve = await startServer([CLI, 'serve', '--port', '0'], {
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
  await Promise.all([serve.close(), echo.close()]);

  const machine = `${availableParallelism()} ${arch()} cores, Node ${process.version}`;
  const warmFigures = { warm_per_second: warm, echo_per_second: bare, warm_to_echo: +(warm / bare).toFixed(2) };
  const figures = { machine, slots: SLOTS, cold_one_at_a_time, cold, ...warmFigures, move_ms: moves };
  console.log(JSON.stringify(figures, null, 2));
} finally {
  await bench.close();
}
