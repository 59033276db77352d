// `sync --serve --head --logs` on BSC's client, behind a provider that fails at random, with greedy clients:
// node test/soak/soak.mjs [MINUTES] [http|ws] [SEED]
// It fails on a wrong answer, an unforeseen error, or a follower that does not catch up once its provider is well.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createWriteStream, readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { CLI, cpuSecondsOf, megabytesOf, openBench, percentile } from '../../bench/harness.mjs';
import { measureCapacity } from '../../dist/store/capacity.js';
import { engineStatus } from '../../dist/store/engine/engine.js';
import { SENDER } from '../support/bsc.mjs';
import { listed } from '../support/emitter.mjs';
import { STORE_CODE, write } from '../support/geth-contracts.mjs';
import { address, quantity } from '../support/hex.mjs';
import { BUSY, holder, startRoute } from '../support/route.mjs';
import { seeded } from '../support/seeded.mjs';
import { contractAt, openZeppelin } from '../support/uniswap.mjs';
import { clientsOf, STORE_SLOTS } from './clients.mjs';
import { startFlakyProvider } from './flaky-provider.mjs';

const [minutes = 60, transport = 'http', seed = 'soak'] = process.argv.slice(2);
const HOLDERS = 4000;
const STORES = Array.from({ length: 4 }, (_, n) => address(0x570e00 + n));
/** The node proves 128 blocks, which is 58 s, so the longest outage outlasts that. */
const OUTAGE_SECONDS = [2, 5, 10, 30, 75];
const FAILING_SHARES = [0.01, 0.03, 0.1, 0.3];
const CATCH_UP = { blocks: 6, withinMs: 180_000 };

const random = seeded(seed);
const { below, pick } = random;
const counts = {};
const count = (name, by = 1) => (counts[name] = (counts[name] ?? 0) + by);
const failures = [];
const fail = (who) => (error) => {
  failures.push(error);
  console.log(`${new Date().toISOString()} FAILED ${who}: ${error.message.slice(0, 2000)}`);
  return sleep(1000);
};

const route = await startRoute('bsc', HOLDERS, {
  alloc: Object.fromEntries(STORES.map((store) => [store, { code: STORE_CODE, storage: [[0, 1]] }])),
  kind: 'path-archive',
  debug: true,
  args: ['--ws', '--ws.addr=127.0.0.1', '--ws.port=0', '--ws.api=eth,net,web3,debug'],
});
const { node } = route;
const provider = await startFlakyProvider(node.url, random, count);
const bench = await openBench(`soak-${transport}`);
const token = contractAt(BUSY, openZeppelin('ERC20'), SENDER);

async function traffic() {
  const transfer = () => token.transfer(holder(below(HOLDERS + 200)), BigInt(1 + below(1e9)));
  const store = () => ({ to: pick(STORES), data: write([0, 1].map(() => [below(STORE_SLOTS), below(3)])) });
  await node.send([transfer(), transfer(), store(), store()]);
  if (below(20) === 0) await route.keepTrading().stop();
}

async function startFollower() {
  const flags = ['--serve', '--head', '--logs', '--port=0', '--every=20s', '--lease=2m', '--keep-blocks=200'];
  const args = [CLI, 'sync', ...flags, '--partition-blocks=500', `--rpc=${provider.urls[transport]}`];
  const env = { ...process.env, EVM_STATE_HOME: bench.home };
  const child = spawn(process.execPath, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  process.once('exit', () => child.kill('SIGKILL'));
  const log = createWriteStream(`${bench.path('.')}.log`);
  const url = await new Promise((resolve) =>
    createInterface(child.stderr).on('line', (line) => {
      log.write(`${new Date().toISOString()} ${line}\n`);
      if (line.startsWith('Serving on ')) resolve(line.split(' ').at(-1));
    }),
  );
  return { url, child, ended: once(child, 'close') };
}

/** How long the follower takes to be healthy, and at the node's newest block. */
async function catchUp(url) {
  const began = performance.now();
  for (;;) {
    const health = await (await fetch(`${url}/healthz`)).json();
    const waited = performance.now() - began;
    if (health.ok && (await node.head()) - health.block <= CATCH_UP.blocks) return waited / 1000;
    assert.ok(waited < CATCH_UP.withinMs, `The follower has not caught up: ${JSON.stringify(health)}`);
    await sleep(250);
  }
}

async function soak({ url, child }) {
  const [began, enginePid] = [performance.now(), (await engineStatus(bench.home)).pid];
  const recoveries = [];
  async function weather() {
    provider.weather.share = pick(FAILING_SHARES);
    await sleep(20_000 + below(30_000));
    const [outage, seconds] = [pick([undefined, undefined, 'reset', 'refuse', 'silence']), pick(OUTAGE_SECONDS)];
    provider.weather.outage = outage;
    if (outage) await sleep(seconds * 1000).then(() => count(`provider: outage of ${seconds} s`));
    const was = `${provider.weather.share * 100}% failing${outage ? `, ${outage} for ${seconds} s` : ''}`;
    Object.assign(provider.weather, { share: 0, outage: undefined });
    recoveries.push(await catchUp(url));
    const resident = megabytesOf(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${child.pid}/status`, 'utf8'))[1]);
    const disk = (await measureCapacity(bench.store)).used_bytes / 1e6;
    const cpu = [child.pid, enginePid, node.pid, process.pid].map((pid) => Math.round(cpuSecondsOf(pid)));
    const use = `${resident.toFixed()} MB resident, ${disk.toFixed()} MB on disk, CPU seconds ${cpu.join(' ')}`;
    console.log(`${new Date().toISOString()} ${was}: caught up in ${recoveries.at(-1).toFixed(1)} s; ${use}`);
  }
  const clients = clientsOf({ url, route, stores: STORES, holders: HOLDERS, random, count });
  const isRunning = () => performance.now() - began < minutes * 60_000 && child.exitCode === null;
  await Promise.all(
    Object.entries({ traffic, weather, ...clients }).map(async ([name, visit]) => {
      while (isRunning()) await visit().catch(fail(name));
    }),
  );
  const [median, longest] = [0.5, 1].map((share) => percentile(recoveries, share)?.toFixed(1));
  console.log(`${recoveries.length} recoveries, in ${median} s at the median and ${longest} s at most`);
}

/** What the follower has left verifies, and has every log. */
async function checkDatabase() {
  const { header } = (await bench.cli('sync', '--logs', `--rpc=${node.url}`)).result;
  assert.equal(header.hash, (await node.call('eth_getBlockByNumber', quantity(header.number), false)).hash);
  await bench.cli('verify', 'latest');
  const { logs, ranges } = (await bench.cli('logs', 'latest', `--address=${BUSY}`)).result;
  const range = { address: BUSY, fromBlock: quantity(ranges[0].from_block), toBlock: quantity(header.number) };
  assert.deepEqual(logs, (await node.call('eth_getLogs', range)).map(listed));
  count('compared: stored logs', logs.length);
  count('blocks', header.number);
}

try {
  await node.reach('finalized', await node.head());
  await bench.cli('sync', `--accounts=${[BUSY, ...STORES]}`, `--rpc=${node.url}`);
  await bench.cli('track', ...route.quoteArgs, `--rpc=${node.url}`);
  await bench.cli('sync', '--logs', '--start-block=0', `--rpc=${node.url}`);
  const follower = await startFollower();
  await catchUp(follower.url);
  await soak(follower);
  assert.ok(follower.child.kill(), 'The follower has ended by itself.');
  await follower.ended;
  await checkDatabase();
} finally {
  console.table(Object.fromEntries(Object.entries(counts).sort()));
  await Promise.all([node.close(), provider.close(), bench.close()]);
}
console.log(`${failures.length} failures. The follower's messages are in ${bench.path('.')}.log.`);
process.exitCode = failures.length > 0 ? 1 : 0;
