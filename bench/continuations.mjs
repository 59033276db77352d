// What many small continuations cost and leave behind: node bench/continuations.mjs [SLOTS] [CONTINUATIONS]
import { pageOf } from '../dist/checkpoint/read/page.js';
import { createCheckpoint, pruneCheckpoints, readBundleFile, verifyCheckpoint } from '../dist/index.js';
import { measureCapacity } from '../dist/store/capacity.js';
import { median, openBench } from './harness.mjs';
import { LARGE, Workload } from './workload.mjs';

const [size = 1_000_000, count = 500] = process.argv.slice(2).map(Number);
const CHANGED_SLOTS = 100;
const bench = await openBench('continuations');
const { store } = bench;
const workload = await Workload.create(size);

const publish = async (blocks, base) =>
  createCheckpoint(store, { bundle: await readBundleFile(await bench.advance(workload, blocks)), base });
const checkpointBytes = async () =>
  (await measureCapacity(store)).tables.reduce(
    (sum, { table, bytes }) => sum + (table === 'state_blocks' ? 0 : bytes),
    0,
  );

async function pageMs(checkpoint) {
  const times = [];
  for (let run = 0; run < 15; run++) {
    const started = performance.now();
    await pageOf(store, checkpoint, { address: LARGE, limit: 10_000 });
    times.push(performance.now() - started);
  }
  return median(times).toFixed(0);
}

try {
  const first = await publish(workload.history());
  const firstBytes = await checkpointBytes();
  console.log(`first checkpoint: ${firstBytes} bytes, a page in ${await pageMs(first)} ms`);
  const hashed = [];
  let mostLayers = 0;
  for (let done = 1; done <= count; done++) {
    const checkpoint = await publish(workload.changes(CHANGED_SLOTS), 'latest');
    hashed.push((100 * checkpoint.hashed_leaves) / size);
    mostLayers = Math.max(mostLayers, ...checkpoint.accounts.map(({ layers }) => layers.length));
    if (done % 20 === 0) await pruneCheckpoints(store);
    if (done > 1 && done % 100 !== 0) continue;
    const growth = ((100 * ((await checkpointBytes()) - firstBytes)) / firstBytes).toFixed(2);
    const mean = hashed.reduce((sum, share) => sum + share) / done;
    console.log(
      `after ${done}: leaves hashed ${median(hashed).toFixed(2)}% (median) and ${mean.toFixed(2)}% (mean), disk +${growth}%, at most ${mostLayers} layers, a page in ${await pageMs(checkpoint)} ms`,
    );
  }
  await verifyCheckpoint(store, 'latest');
} finally {
  await bench.close();
}
