// What a crawl costs, through `sync` on a real geth: node bench/crawl.mjs [SLOTS...]
// What a refetch costs on a large base, against a node in this process: node bench/crawl.mjs refetch [SLOTS]
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { SILENT } from '../dist/chain/progress.js';
import { publish } from '../dist/checkpoint/build/publish.js';
import { openCheckpointView } from '../dist/checkpoint/read/checkpoint-view.js';
import { createCheckpoint, readBundleFile } from '../dist/index.js';
import { crawlFetcher } from '../dist/onboard/crawl/crawl-fetcher.js';
import { estimateCrawl } from '../dist/onboard/crawl/estimate.js';
import { leafCache } from '../dist/state/leaf-cache.js';
import { startToken, TOKEN } from '../test/onboard/crawl-token.mjs';
import { openBench } from './harness.mjs';
import { ACCOUNTS, LARGE, Workload } from './workload.mjs';

const BLOCK_MS = 450;
const TRANSFERS_PER_BLOCK = 4;
const WINDOW_BLOCKS = 16;

/** User and system time of the children that have ended, as Linux reports it. */
function childSeconds() {
  const fields = readFileSync('/proc/self/stat', 'utf8').split(') ')[1].split(' ');
  return (Number(fields[13]) + Number(fields[14])) / 100;
}

async function crawl(bench, size) {
  const token = await startToken(size, { window: WINDOW_BLOCKS });
  let isDone = false;
  const trading = (async () => {
    while (!isDone) await Promise.all([token.trade(TRANSFERS_PER_BLOCK), sleep(BLOCK_MS)]);
  })();
  try {
    const before = childSeconds();
    const args = ['--accounts', TOKEN, '--rpc', token.url, '--database', `crawl_${size}`];
    const { result, seconds, megabytes } = await bench.cli('sync', ...args);
    const [{ hashes, requests }] = result.sources;
    if (result.slot_count !== size) throw new Error(`Expected ${size} slots, and got ${result.slot_count}.`);
    console.log(
      `${size} slots: ${seconds.toFixed(1)} s, ${(childSeconds() - before).toFixed(1)} s of CPU, ${megabytes.toFixed(0)} MB, ${hashes} hashes, ${requests} requests, ${token.counts.keys} keys, ${token.counts.refused} refusals, ${await token.geth.head()} blocks; ${result.onboarded[0].reason}`,
    );
  } finally {
    isDone = true;
    await trading;
    await token.close();
  }
}

async function refetch(bench, size) {
  const { store } = bench;
  const workload = await Workload.create(size);
  const advance = async (blocks) => readBundleFile(await bench.advance(workload, blocks));
  let base = await createCheckpoint(store, { bundle: await advance(workload.history()) });
  for (const changes of [1, 100, 1000]) {
    const bundle = await advance(workload.changes(changes));
    const truth = await createCheckpoint(store, { bundle, base: base.snapshot_id });
    const node = await openCheckpointView(store, truth);
    const spent = { keys: 0, nodeMs: 0 };
    let turn = Promise.resolve();
    const prove = async (address, keys) => {
      const started = performance.now();
      const storageProof = [];
      for (const key of keys) storageProof.push({ key, ...(await node.storageProof(address, key)) });
      spent.keys += keys.length;
      spent.nodeMs += performance.now() - started;
      return { storageProof };
    };
    const request = (_method, [address, keys]) => (turn = turn.then(() => prove(address, keys)));
    const { signal } = new AbortController();
    const context = { listed: ACCOUNTS, rpc: { request }, workDir: bench.path('work'), signal };
    const fetcher = crawlFetcher({ ...context, progress: SILENT }, ACCOUNTS, await openCheckpointView(store, base));
    leafCache.clear();
    const started = performance.now();
    await fetcher.reach(bundle);
    const reached = performance.now();
    const { sources } = await publish(store, { bundle, base: base.snapshot_id }, (build) => fetcher.stage(build));
    const [{ hashes, requests }] = sources;
    console.log(
      `${changes} of ${size} slots changed: ${(reached - started).toFixed(0)} ms to fetch (the node was busy for ${spent.nodeMs.toFixed(0)}), ${(performance.now() - reached).toFixed(0)} ms to publish, ${hashes} hashes, ${requests} requests, ${spent.keys} keys`,
    );
    await fetcher.close(true);
    const large = bundle.accounts.find(({ address }) => address === LARGE);
    if (changes === 1) console.log(`estimated at ${(await estimateCrawl(context, bundle.header, large)).slots} slots`);
    base = truth;
  }
}

const args = process.argv.slice(2);
const bench = await openBench('crawl');
try {
  if (args[0] === 'refetch') await refetch(bench, Number(args[1] ?? 1_000_000));
  else for (const size of args.length > 0 ? args.map(Number) : [100, 1000, 2000, 8000]) await crawl(bench, size);
} finally {
  await bench.close();
}
