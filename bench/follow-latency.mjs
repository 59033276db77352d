// Time from a block's arrival at the head to its durable row, and the parts that this leaves:
// node bench/follow-latency.mjs [BLOCKS] [INTERVAL_MS]
import { setTimeout as sleep } from 'node:timers/promises';
import { ingest } from '../dist/index.js';
import { openBench, percentile } from './harness.mjs';
import { ACCOUNTS, CHAIN, Workload } from './workload.mjs';

const [count = 200, interval = 450] = process.argv.slice(2).map(Number);
const workload = await Workload.create(count * 10);
const arrivals = [];
const delays = [];

async function* blocks({ onHead }) {
  for (const block of workload.history()) {
    await sleep(interval);
    onHead(block.number);
    arrivals.push(performance.now());
    yield block;
  }
}

const bench = await openBench('follow-latency');
try {
  const onBatch = (_, size) => delays.push(...arrivals.splice(0, size).map((at) => performance.now() - at));
  await ingest(bench.store, {
    chain: CHAIN,
    accounts: ACCOUNTS,
    startBlock: 0,
    source: { name: 'files', finality: 'finalized', blocks },
    onBatch,
  });
  const [parts] = await bench.store.rows(
    "SELECT countIf(active) AS active, count() AS all FROM system.parts WHERE database = currentDatabase() AND table = 'state_blocks'",
  );
  const delayAt = (share) => percentile(delays, share).toFixed(1);
  console.log(
    `median ${delayAt(0.5)} ms, 99th percentile ${delayAt(0.99)} ms, most ${delayAt(1)} ms; ${parts.active} active parts of ${parts.all}`,
  );
} finally {
  await bench.close();
}
