// `sync --serve --head` on BSC's client with default settings, and every block's quote compared with the node's:
// node bench/head.mjs [SECONDS] [ws,http,standard] [HOLDERS]
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { measureCapacity } from '../dist/store/capacity.js';
import { engineStatus } from '../dist/store/engine/engine.js';
import { startHostedNode } from '../test/support/hosted-node.mjs';
import { BUSY, PROXY } from '../test/support/route.mjs';
import { CLI, cpuSecondsOf, megabytesOf, openBench, percentile } from './harness.mjs';
import { startHeadChain } from './head-chain.mjs';
import { startServer } from './http.mjs';

const seconds = Number(process.argv[2] ?? 180);
const modes = (process.argv[3] ?? 'ws,http,standard').split(',');
const holders = Number(process.argv[4] ?? 1_000_000);
/** Lets the follower compile its code, and read the busy token's buckets for the first time. */
const WARM_UP_SECONDS = Number(process.env.WARM_UP ?? 60);
const QUOTE_SECONDS = 20;

const chain = await startHeadChain(holders);
const hosted = await startHostedNode(chain.node.url);
const bench = await openBench('head');
const env = { EVM_STATE_HOME: bench.home };
const engine = (await engineStatus(bench.home)).pid;
const MODES = {
  ws: { rpc: chain.socketUrl, database: 'traced' },
  http: { rpc: chain.node.url, database: 'traced' },
  standard: { rpc: hosted.url, database: 'standard' },
};

const memoryOf = (pid, field) =>
  Math.round(megabytesOf(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]));
const diskMegabytes = async () => Math.round((await measureCapacity(bench.store)).used_bytes / 1e6);

async function read(job, url, duration) {
  const workerData = { job, url, seconds: duration, socketUrl: chain.socketUrl, quote: chain.quote };
  return (await once(new Worker(new URL('head-reader.mjs', import.meta.url), { workerData }), 'message'))[0];
}

/** A default node dumps a token only while that stands still, so this comes before the traffic. */
async function onboard() {
  const flags = [`--rpc=${chain.node.url}`, '--database=traced'];
  await bench.cli('sync', `--accounts=${[BUSY, PROXY, ...chain.stores]}`, ...flags);
  return (await bench.cli('track', ...chain.quoteArgs, ...flags)).result;
}

async function onboardStandard() {
  const flags = [`--rpc=${hosted.url}`, '--database=standard'];
  await bench.cli('sync', `--accounts=${chain.stores}`, ...flags);
  return (await bench.cli('track', ...chain.quoteArgs, ...flags)).result;
}

async function follow({ rpc, database }) {
  const args = [CLI, 'sync', '--serve', '--head', '--port=0', `--rpc=${rpc}`, `--database=${database}`];
  const child = spawn(process.execPath, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'ignore', 'pipe'] });
  process.once('exit', () => child.kill('SIGKILL'));
  const url = await new Promise((resolve) =>
    createInterface(child.stderr).on('line', (line) => {
      if (line.startsWith('Serving on ')) resolve(line.split(' ').at(-1));
      else if (!/^(Following|Ingesting|Hashing|Folding|Merging|Refetching)/.test(line)) console.log(line);
    }),
  );
  while (!(await fetch(`${url}/healthz`)).ok) await sleep(100);
  return { url, pid: child.pid, close: () => child.kill() && once(child, 'close') };
}

async function measure(mode) {
  const follower = await follow(MODES[mode]);
  const diskBefore = await diskMegabytes();
  const warming = await read('watch', follower.url, WARM_UP_SECONDS);
  const cpu = () => [follower.pid, engine].map(cpuSecondsOf);
  const [before, first] = [cpu(), await chain.node.head()];
  const course = setInterval(async () => {
    hosted.exchanges.length = 0;
    if (seconds >= 600)
      console.log(
        `${memoryOf(follower.pid, 'VmRSS')} MB resident, ${(await diskMegabytes()) - diskBefore} MB more disk`,
      );
  }, seconds * 50);
  const { blocks, delays, wrong } = await read('watch', follower.url, seconds);
  clearInterval(course);
  const passed = (await chain.node.head()) - first;
  const [own, ofEngine] = cpu().map((now, at) => +((1000 * (now - before[at])) / passed).toFixed(1));
  const row = {
    mode,
    blocks,
    served: delays.length,
    'median ms': Math.round(percentile(delays, 0.5)),
    '95th ms': Math.round(percentile(delays, 0.95)),
    'most ms': Math.round(percentile(delays, 1)),
    '95th ms, cold': Math.round(percentile(warming.delays, 0.95)),
    'CPU ms': own,
    "engine's CPU ms": ofEngine,
    'peak MB': memoryOf(follower.pid, 'VmHWM'),
    'more disk MB': (await diskMegabytes()) - diskBefore,
    'quotes/s': await read('quotesPerSecond', follower.url, QUOTE_SECONDS),
  };
  await follower.close();
  assert.deepEqual([...warming.wrong, ...wrong], []);
  const still = await startServer([CLI, 'serve', '--port=0', `--database=${MODES[mode].database}`], env);
  row['still/s'] = await read('quotesPerSecond', still.url.href, QUOTE_SECONDS);
  await still.close();
  return row;
}

let stop;
try {
  await chain.node.reach('finalized', await chain.node.head());
  const describe = ({ accounts, partial_accounts, slot_count }) =>
    console.log(`${accounts.length} accounts, ${partial_accounts.length} partial, ${slot_count} slots`);
  if (modes.some((mode) => mode !== 'standard')) describe(await onboard());
  stop = chain.keepBusy();
  const rows = [];
  for (const mode of modes) {
    if (mode === 'standard') describe(await onboardStandard());
    rows.push(await measure(mode));
    console.log(JSON.stringify(rows.at(-1)));
  }
  console.table(rows);
} finally {
  await stop?.();
  await Promise.all([chain.node.close(), hosted.close(), bench.close()]);
}
