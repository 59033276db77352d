// eth_getStorageAt through the built `serve`, cold and warm, beside a bare node:http echo; and how soon it moves on.
import { setTimeout as sleep } from 'node:timers/promises';
import { hashAt } from '../../dist/chain/hex.js';
import { createCheckpoint, readBundleFile } from '../../dist/index.js';
import { bucketOf, LEAF, LEAF_BYTES } from '../../dist/trie/leaves.js';
import { CLI, inTurn, median, openBench } from '../harness.mjs';
import { load, requestOf, startServer } from '../http.mjs';
import { LARGE, Workload } from '../workload.mjs';

const FIRST_READS = 1000;
const WARM_SLOTS = 10_000;
const ROUND_REQUESTS = 40_000;
const ECHO = `const server = require('node:http').createServer((request, response) => {
    const chunks = [];
    request.on('data', (chunk) => chunks.push(chunk)).on('end', () => response.end(Buffer.concat(chunks)));
  }).listen(0, '127.0.0.1', () => console.log(JSON.stringify({ url: 'http://127.0.0.1:' + server.address().port })))`;

function requestAt(leaves, at, id, expectedField = LEAF.value) {
  const params = [LARGE, hashAt(leaves, at + LEAF.slot), 'latest'];
  return requestOf({ jsonrpc: '2.0', id, method: 'eth_getStorageAt', params }, hashAt(leaves, at + expectedField));
}

/** Requests for slots spread over the whole account, in a scattered order. */
const warmRequests = (leaves, expectedField) =>
  Array.from({ length: WARM_SLOTS }, (_, n) =>
    requestAt(leaves, ((n * 2_654_435_761) % (leaves.length / LEAF_BYTES)) * LEAF_BYTES, n, expectedField),
  );

/** One slot under each path of three nibbles, in a random order, so that no read finds the bucket of another. */
function coldRequests(leaves) {
  const lasts = new Map();
  for (let at = 0; at < leaves.length; at += LEAF_BYTES) lasts.set(bucketOf(leaves, at, 3), at);
  const lot = (at) => leaves.readUInt32BE(at + 8);
  return [...lasts.values()].sort((a, b) => lot(a) - lot(b)).map((at, n) => requestAt(leaves, at, n));
}

async function withServer(args, env, work) {
  const server = await startServer(args, env);
  return work(server.url).finally(server.close);
}

/** From a server's first read on, so that all it reads ahead is timed too. */
async function readCold(url, requests) {
  const seconds = async (some) => some.length / (await load(url, some, some.length)).per_second;
  const [first, rest] = [await seconds(requests.slice(0, FIRST_READS)), await seconds(requests.slice(FIRST_READS))];
  return { whole: Math.round(requests.length / (first + rest)), first: Math.round(FIRST_READS / first) };
}

async function readWarm(url, echo, leaves) {
  const [reads, echoes] = [LEAF.value, LEAF.slot].map((field) => warmRequests(leaves, field));
  await load(url, reads, 2 * WARM_SLOTS);
  await load(echo, echoes, 2 * WARM_SLOTS);
  return inTurn(5, {
    warm_per_second: async () => (await load(url, reads, ROUND_REQUESTS)).per_second,
    echo_per_second: async () => (await load(echo, echoes, ROUND_REQUESTS)).per_second,
  });
}

/** From a checkpoint's publication until it is served. */
async function moveMs(url, bench, workload) {
  const bundle = await readBundleFile(await bench.advance(workload, workload.changes(100)));
  const { snapshot_id } = await createCheckpoint(bench.store, { bundle, base: 'latest' });
  const published = performance.now();
  while ((await (await fetch(new URL('/healthz', url))).json()).snapshot_id !== snapshot_id) await sleep(5);
  return performance.now() - published;
}

export async function measureServe({ size, runs, note }) {
  note('Serving');
  const bench = await openBench('serve');
  const serving = (work) =>
    withServer([CLI, 'serve', '--port', '0'], { EVM_STATE_HOME: bench.home, EVM_STATE_TOKEN: '' }, work);
  try {
    const workload = await Workload.create(size / 10);
    await bench.cli('checkpoint', '--proofs', await bench.advance(workload, workload.history()));
    await bench.settle();
    const leaves = workload.leaves();
    const readFresh = async (current) => {
      const [requests, colds] = [coldRequests(current), []];
      for (let run = 0; run < 2 * runs - 1; run++) colds.push(await serving((url) => readCold(url, requests)));
      return (name) => median(colds.map((figures) => figures[name]));
    };
    const cold = await readFresh(leaves);
    const singly = await serving((url) => load(url, coldRequests(leaves), FIRST_READS, 1));
    const warm = await serving(async (url) => ({
      ...(await withServer(['-e', ECHO], {}, (echo) => readWarm(url, echo, leaves))),
      ...(await inTurn(5, { move_ms: () => moveMs(url, bench, workload) })),
    }));
    await bench.settle();
    const continued = await readFresh(workload.leaves());
    return {
      'serve-cold': {
        ratio: cold('whole'),
        first: cold('first'),
        singly: singly.per_second,
        continued: continued('whole'),
      },
      'serve-warm': { ratio: warm.warm_per_second / warm.echo_per_second, ...warm },
    };
  } finally {
    await bench.close();
  }
}
