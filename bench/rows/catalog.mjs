// What a follower pays for the checkpoints that its readers lease: node bench/catalog.mjs [KEPT ...], ascending
// The leased ones are copies of a real checkpoint's row, each with a lease and with layers and packs of its own.
import { createViteServer } from 'vitest/node';
import { layerName } from '../dist/checkpoint/layers/layer.js';
import { pruneSource } from '../dist/checkpoint/prune/prune-source.js';
import { readStatus } from '../dist/checkpoint/read/status.js';
import { createCheckpoint, findCheckpoint, ingest, pruneCheckpoints } from '../dist/index.js';
import { engineStatus } from '../dist/store/engine/engine.js';
import { cpuSecondsOf, median, openBench, secondsOf } from './harness.mjs';

const sizes = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [10, 2000, 8000];
const [ACCOUNT_COUNT, RUNS, EXPIRING, WARM_UP] = [60, 9, 20, 8];
/** A lease lasts an hour. Its row stays for a day after that, and the mark of a pruned checkpoint for 30 days. */
const [ENDED_LEASES_PER_KEPT, MARKS_PER_KEPT] = [24, 720];

const vite = await createViteServer({
  configFile: false,
  optimizeDeps: { noDiscovery: true },
  server: { middlewareMode: true, ws: false, watch: null },
});
const { address, CHAIN, ModelChain, slots } = await vite.ssrLoadModule('/test/support/model-chain.ts');
await vite.close();

const accounts = Array.from({ length: ACCOUNT_COUNT }, (_, at) => address(0x1000 + at));
const chain = new ModelChain();
// The copies take the blocks below the real checkpoints.
await chain.mineEmpty(Math.max(...sizes) + sizes.length * RUNS * EXPIRING);
const startBlock = chain.head + 1;
const bench = await openBench('catalog');
const { store } = bench;
const { pid } = await engineStatus(bench.home);
let latest;

const cpuSeconds = () => cpuSecondsOf(pid) + cpuSecondsOf(process.pid);

async function costOf(work) {
  const before = cpuSeconds();
  return { wall: await secondsOf(work), cpu: cpuSeconds() - before };
}

async function publish() {
  await chain.mine(...accounts.map((address) => ({ address, storage: slots(1, chain.head) })));
  await ingest(store, { chain: CHAIN, accounts, startBlock, source: chain.source() });
  const bundle = await chain.bundle(accounts);
  return costOf(async () => (latest = await createCheckpoint(store, { bundle, base: latest && 'latest' })));
}

const idOf = (number) => `lower(hex(MD5(toString(${number}))))`;
const COPY = { long: true, settings: { max_threads: 1, min_insert_block_size_bytes: String(8 << 20) } };
let [copied, expired, aged] = [0, 0, 0];

async function copyUpTo(end) {
  const params = { model: latest.snapshot_id, build: layerName({ ...latest, ...latest.header }, '') };
  const renamed = (text) =>
    `replaceAll(replaceAll(${text}, {build:String}, concat(leftPad(toString(n), 12, '0'), '-', id, '-')), {model:String}, id)`;
  for (; copied < end; copied = Math.min(copied + 250, end)) {
    const ids = `(SELECT number AS n, ${idOf('number')} AS id FROM numbers(${copied}, ${Math.min(250, end - copied)})) AS ids`;
    const copy = (table, column) => `INSERT INTO ${table} SELECT c.* REPLACE (${renamed(`c.${column}`)} AS ${column})
      FROM ${ids}, (SELECT * FROM ${table} WHERE startsWith(${column}, {build:String})) AS c`;
    for (const query of [
      copy('layers', 'layer'),
      copy('packs', 'pack'),
      `INSERT INTO checkpoints SELECT c.* REPLACE (id AS snapshot_id, n AS number, ${renamed('manifest')} AS manifest,
        arrayMap(layer -> ${renamed('layer')}, layers) AS layers)
        FROM ${ids}, (SELECT * FROM checkpoints WHERE snapshot_id = {model:String}) AS c`,
      `INSERT INTO pins SELECT id, id, 'serve', now(), now() + 36000, 0, 0 FROM ${ids}`,
    ])
      await store.run(query, params, COPY);
  }
}

async function prune() {
  await pruneCheckpoints(store);
  await pruneSource(store, latest.snapshot_id);
}

async function measure(kept) {
  await copyUpTo(expired + kept);
  const past = (perKept) => `numbers(${1e9 + aged * perKept}, ${(kept - aged) * perKept})`;
  for (const query of [
    `INSERT INTO prune_marks (number, snapshot_id, state, version)
      SELECT number, ${idOf('number')}, 'retired', bitNot(toUInt64(0)) FROM ${past(MARKS_PER_KEPT)}`,
    `INSERT INTO pins SELECT ${idOf('number')} AS id, id, 'serve', now(), now(), 0, 1 FROM ${past(ENDED_LEASES_PER_KEPT)}`,
  ])
    await store.run(query, {}, COPY);
  aged = kept;
  await bench.settle();
  const first = await costOf(prune);
  const times = { publication: [], latest: [], status: [], prune: [] };
  for (let run = 0; run < RUNS; run++) {
    await copyUpTo(copied + EXPIRING);
    await store.run(`INSERT INTO pins SELECT ${idOf('number')} AS id, id, 'serve', now(), now(), 1, 1
      FROM numbers(${expired}, ${EXPIRING})`);
    expired += EXPIRING;
    await bench.settle();
    times.publication.push(await publish());
    times.latest.push(await costOf(() => findCheckpoint(store, 'latest')));
    times.status.push(await costOf(() => readStatus(store, store)));
    times.prune.push(await costOf(prune));
  }
  console.log(`${kept} leased`);
  for (const [name, costs] of Object.entries({ ...times, 'first prune': [first] })) {
    const ms = (kind) => `${Math.round(1000 * median(costs.map((cost) => cost[kind])))} ms`.padStart(9);
    console.log(`  ${name.padEnd(12)}${ms('wall')}, processor${ms('cpu')}`);
  }
}

try {
  for (let n = 0; n < WARM_UP; n++) await publish();
  console.log(`${ACCOUNT_COUNT} accounts, all changed in each block. Medians of ${RUNS}; a prune removes ${EXPIRING}.`);
  for (const kept of sizes) await measure(kept);
} finally {
  await bench.close();
}
