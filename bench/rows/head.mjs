// `sync --serve --head` on BSC's client with default settings, and every block's quote compared with the node's.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { measureCapacity } from '../../dist/store/capacity.js';
import { engineStatus } from '../../dist/store/engine/engine.js';
import { startHostedNode } from '../../test/support/hosted-node.mjs';
import { BUSY, PROXY } from '../../test/support/route.mjs';
import { CLI, cpuSecondsOf, megabytesOf, openBench, percentile } from '../harness.mjs';
import { startServer } from '../http.mjs';
import { BLOCK_MS, startHeadChain } from './head-chain.mjs';

/** Lets the follower compile its code, and read the busy token's buckets for the first time. */
const WARM_UP_SECONDS = 60;
const QUOTE_SECONDS = 15;

const memoryOf = (pid, field) =>
  Math.round(megabytesOf(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]));

async function read(chain, job, url, seconds) {
  const workerData = { job, url, seconds, socketUrl: chain.socketUrl, quote: chain.quote };
  return (await once(new Worker(new URL('head-reader.mjs', import.meta.url), { workerData }), 'message'))[0];
}

async function follow(flags, env, note) {
  const args = [CLI, 'sync', '--serve', '--head', '--port=0', ...flags];
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'pipe'] });
  process.once('exit', () => child.kill('SIGKILL'));
  const url = await new Promise((resolve) =>
    createInterface(child.stderr).on('line', (line) => {
      if (line.startsWith('Serving on ')) resolve(line.split(' ').at(-1));
      else if (!/^(Following|Ingesting|Hashing|Folding|Merging|Refetching)/.test(line)) note(line);
    }),
  );
  while (!(await fetch(`${url}/healthz`)).ok) await sleep(100);
  return { url, pid: child.pid, close: () => child.kill() && once(child, 'close') };
}

async function measure(chain, bench, { rpc, database }, { seconds, note }) {
  const env = { EVM_STATE_HOME: bench.home };
  const engine = (await engineStatus(bench.home)).pid;
  const follower = await follow([`--rpc=${rpc}`, `--database=${database}`], env, note);
  const disk = async () => (await measureCapacity(bench.store)).used_bytes / 1e6;
  const diskBefore = await disk();
  const warming = await read(chain, 'watch', follower.url, WARM_UP_SECONDS);
  const cpu = () => [follower.pid, engine].map(cpuSecondsOf);
  const [before, first] = [cpu(), await chain.node.head()];
  const course = setInterval(() => note(`${memoryOf(follower.pid, 'VmRSS')} MB resident`), 180_000);
  const { blocks, delays, wrong } = await read(chain, 'watch', follower.url, seconds);
  clearInterval(course);
  const passed = (await chain.node.head()) - first;
  const [own_cpu_ms, engine_cpu_ms] = cpu().map((now, at) => (1000 * (now - before[at])) / passed);
  const figures = {
    blocks,
    served: delays.length,
    median_ms: percentile(delays, 0.5),
    p95_ms: percentile(delays, 0.95),
    own_cpu_ms,
    engine_cpu_ms,
    peak_mb: memoryOf(follower.pid, 'VmHWM'),
    more_disk_mb: (await disk()) - diskBefore,
    quotes_per_second: await read(chain, 'quotesPerSecond', follower.url, QUOTE_SECONDS),
  };
  await follower.close();
  assert.deepEqual([...warming.wrong, ...wrong], []);
  const still = await startServer([CLI, 'serve', '--port=0', `--database=${database}`], env);
  const quoteStill = () => read(chain, 'quotesPerSecond', still.url.href, QUOTE_SECONDS);
  // The first round warms the new server up, which would otherwise flatter the follower.
  figures.still_per_second = await quoteStill().then(quoteStill).finally(still.close);
  return figures;
}

/** The figures of each of the `ways` to reach the node: `ws` and `http` with traces, and `standard` without. */
export async function followHead(plan) {
  const { holders, ways, note } = plan;
  const chain = await startHeadChain(holders);
  const hosted = await startHostedNode(chain.node.url);
  const bench = await openBench('head');
  const targets = {
    ws: { rpc: chain.socketUrl, database: 'traced' },
    http: { rpc: chain.node.url, database: 'traced' },
    standard: { rpc: hosted.url, database: 'standard' },
  };
  async function onboard({ rpc, database }, complete) {
    const flags = [`--rpc=${rpc}`, `--database=${database}`];
    await bench.cli('sync', `--accounts=${complete}`, ...flags);
    const { accounts, partial_accounts, slot_count } = (await bench.cli('track', ...chain.quoteArgs, ...flags)).result;
    note(`${accounts.length} accounts, ${partial_accounts.length} partial, ${slot_count} slots`);
  }
  let stop;
  try {
    await chain.node.reach('finalized', await chain.node.head());
    // A default node dumps a token only while that stands still, so this comes before the traffic.
    if (ways.some((way) => way !== 'standard')) await onboard(targets.http, [BUSY, PROXY, ...chain.stores]);
    stop = chain.keepBusy();
    const measured = {};
    for (const way of ways) {
      if (way === 'standard') await onboard(targets.standard, chain.stores);
      measured[way] = await measure(chain, bench, targets[way], plan);
      note(`${way}: ${JSON.stringify(measured[way])}`);
    }
    return measured;
  } finally {
    await Promise.resolve(stop?.()).finally(() => Promise.all([chain.node.close(), hosted.close(), bench.close()]));
  }
}

export async function measureHead({ size, runs, note }) {
  note('The head');
  // Whole minutes, since a follower publishes once in each.
  const seconds = runs > 1 ? 120 : 60;
  const measured = await followHead({ holders: size / 10, seconds, ways: ['ws', 'http', 'standard'], note });
  const ways = Object.entries(measured);
  const sum = (name) => ways.reduce((total, [, figures]) => total + figures[name], 0);
  const worst = (pick, ratioOf) => {
    const ratios = Object.fromEntries(ways.map(([way, figures]) => [way, ratioOf(figures)]));
    return { ratio: pick(...Object.values(ratios)), ...ratios };
  };
  return {
    'head-served': { ratio: sum('served') / sum('blocks'), blocks: sum('blocks') },
    ...Object.fromEntries(
      ways.map(([way, figures]) => [`head-${way}`, { ratio: figures.p95_ms / BLOCK_MS, ...figures }]),
    ),
    'head-cpu': worst(Math.max, (figures) => (figures.own_cpu_ms + figures.engine_cpu_ms) / BLOCK_MS),
    'head-quotes': worst(Math.min, (figures) => figures.quotes_per_second / figures.still_per_second),
  };
}
