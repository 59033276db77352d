// eth_getStorageAt through the built `serve`, cold and warm, beside a bare node:http echo; and how soon it moves on.
import { setTimeout as sleep } from 'node:timers/promises';
import { hashAt } from '../../dist/chain/hex.js';
import { createCheckpoint, readBundleFile } from '../../dist/index.js';
import { bucketOf, LEAF, LEAF_BYTES, subtreeDepth } from '../../dist/trie/leaves.js';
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

/** One slot of each bucket, or of 4,096 of them, in a random order, so that no read finds the bucket of another. */
function coldRequests(leaves) {
  const [lasts, depth] = [new Map(), Math.min(subtreeDepth(leaves.length / LEAF_BYTES), 3)];
  for (let at = 0; at < leaves.length; at += LEAF_BYTES) lasts.set(bucketOf(leaves, at, depth), at);
  const lot = (at) => leaves.readUInt32BE(at + 8);
  return [...lasts.values()].sort((a, b) => lot(a) - lot(b)).map((at, n) => requestAt(leaves, at, n));
}

async function withServer(args, env, work) {
  const server = await startServer(args, env);
  return work(server.url).finally(server.close);
}

/** From a server's first read on, so that all it reads ahead is timed too. */
async function readCold(url, requests, connections) {
  const { per_second, worst_ms, endedMs } = await load(url, requests, requests.length, connections);
  const first = endedMs.slice(0, FIRST_READS);
  return { per_second, first: Math.round((1000 * first.length) / first.at(-1)), worst_ms };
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

/** Runs `work` beside a checkpoint of one large account. */
async function withAccount(slots, runs, work) {
  const bench = await openBench('serve');
  const serving = (use) =>
    withServer([CLI, 'serve', '--port', '0'], { EVM_STATE_HOME: bench.home, EVM_STATE_TOKEN: '' }, use);
  try {
    const workload = await Workload.create(slots);
    await bench.cli('checkpoint', '--proofs', await bench.advance(workload, workload.history()));
    const readFresh = async (connections = 32) => {
      await bench.settle();
      const [requests, colds] = [coldRequests(workload.leaves()), []];
      for (let run = 0; run < 2 * runs - 1; run++)
        colds.push(await serving((url) => readCold(url, requests, connections)));
      return Object.fromEntries(Object.keys(colds[0]).map((name) => [name, median(colds.map((cold) => cold[name]))]));
    };
    return await work({ bench, workload, serving, readFresh });
  } finally {
    await bench.close();
  }
}

export async function measureServe({ size, runs, note }) {
  note('Serving');
  const large = await withAccount(size, runs, ({ readFresh }) => readFresh());
  return withAccount(size / 10, runs, async ({ bench, workload, serving, readFresh }) => {
    const [cold, singly] = [await readFresh(), await readFresh(1)];
    const warm = await serving(async (url) => ({
      ...(await withServer(['-e', ECHO], {}, (echo) => readWarm(url, echo, workload.leaves()))),
      ...(await inTurn(5, { move_ms: () => moveMs(url, bench, workload) })),
    }));
    const others = Object.entries({ singly, continued: await readFresh(), large }).flatMap(([kind, figures]) =>
      Object.entries(figures).map(([name, value]) => [`${kind}_${name}`, value]),
    );
    return {
      'serve-cold': { ratio: cold.per_second, ...cold, ...Object.fromEntries(others) },
      'serve-warm': { ratio: warm.warm_per_second / warm.echo_per_second, ...warm },
    };
  });
}
