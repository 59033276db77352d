// `sync --follow --serve --every 1` on a real geth with 450 ms blocks, through one SIGKILL and one added account, with
// a reader that checks every answer: node bench/follow.mjs [SECONDS] [LEASE]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { toWord } from '../dist/chain/hex.js';
import { measureCapacity } from '../dist/store/capacity.js';
import { mappingSlot, startBusyChain } from '../test/support/busy-chain.mjs';
import { CLI, megabytesOf, openBench, percentile } from './harness.mjs';

const seconds = Number(process.argv[2] ?? 600);
const lease = process.argv[3] ?? '10s';
const BLOCK_MS = 450;
const TOKEN = 'bearer-token-of-the-benchmark';
const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' };

const chain = await startBusyChain();
const [added, ...accounts] = await chain.deploy(...Array(21).fill(100));
const node = await chain.node();
const bench = await openBench('follow');
/** By block: when it became final, and the value that it gave the watched slot. */
const mined = new Map();
const delays = [];
const errors = [];
let follower;
let running = true;

async function start() {
  // A short lease and short history let the disk level off within the run.
  const flags = ['--serve', '--port=0', '--every=1', `--lease=${lease}`, '--keep-blocks=100', '--partition-blocks=100'];
  const child = spawn(process.execPath, [CLI, 'sync', `--accounts=${accounts}`, `--rpc=${node.url}`, ...flags], {
    env: { ...process.env, EVM_STATE_HOME: bench.home, EVM_STATE_TOKEN: TOKEN },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const url = await new Promise((resolve) =>
    createInterface(child.stderr).on('line', (line) => {
      if (line.startsWith('Serving on ')) resolve(line.split(' ').at(-1));
      else if (!/^(Onboarding|Following|Ingesting|Hashing|Folding|Merging)/.test(line)) console.log(line);
    }),
  );
  while (!(await fetch(`${url}/healthz`, { headers })).ok) await sleep(100);
  follower = { child, url };
}

async function mine() {
  for (let n = 1; running; n++) {
    const pause = sleep(BLOCK_MS);
    const touched = [accounts[0], added, ...[1, 2, 3].map((step) => accounts[1 + ((3 * n + step) % 19)])];
    const [receipt] = await chain.transfer(touched, [
      [0, n],
      [1 + (n % 99), n],
      [100 + (n % 50), n % 3],
    ]);
    mined.set(Number(receipt.blockNumber), { at: performance.now(), value: toWord(BigInt(n)) });
    await pause;
  }
}

async function read() {
  const calls = [['eth_blockNumber'], ['eth_getStorageAt', accounts[0], toWord(mappingSlot(0)), 'latest']];
  const body = JSON.stringify(calls.map(([method, ...params], id) => ({ jsonrpc: '2.0', id, method, params })));
  for (let served = await chain.geth.head(); running; await sleep(20)) {
    const asked = follower;
    if (!asked) continue;
    try {
      const [block, slot] = await (await fetch(asked.url, { method: 'POST', headers, body })).json();
      const number = Number(block.result);
      if (!slot.result || (mined.has(number) && slot.result !== mined.get(number).value))
        throw new Error(JSON.stringify(slot));
      for (; served < number; served++)
        delays.push(performance.now() - (mined.get(served + 1)?.at ?? performance.now()));
    } catch (error) {
      if (follower === asked) errors.push(error);
    }
  }
}

const residentMegabytes = (pid) =>
  Math.round(megabytesOf(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]));
const delayAt = (share) => (percentile(delays, share) / 1000).toFixed(2);

try {
  await start();
  const loops = [mine(), read()];
  for (let tenth = 1; tenth <= 10; tenth++) {
    await sleep(seconds * 100);
    const { used_bytes } = await measureCapacity(bench.store);
    console.log(
      `block ${await chain.geth.head()}: ${(used_bytes / 1e6).toFixed(1)} MB on disk, ${residentMegabytes(follower.child.pid)} MB resident`,
    );
    if (tenth === 3)
      await fetch(`${follower.url}/v1/replays`, {
        method: 'POST',
        headers,
        body: JSON.stringify({ accounts: [added] }),
      });
    if (tenth !== 5) continue;
    const { child } = follower;
    follower = undefined;
    child.kill('SIGKILL');
    await once(child, 'close');
    await start();
  }
  running = false;
  await Promise.all(loops);
  const { job } = await (await fetch(`${follower.url}/v1/status`, { headers })).json();
  console.log(
    `${delays.length} of ${mined.size} blocks served; from finality: median ${delayAt(0.5)} s, 95th percentile ${delayAt(0.95)} s, most ${delayAt(1)} s`,
  );
  console.log(`${errors.length} reader errors; the added account's job is ${job.state}`, ...errors.slice(0, 3));
  if (errors.length > 0 || job.state !== 'done') process.exitCode = 1;
} finally {
  running = false;
  if (follower?.child.kill()) await once(follower.child, 'close');
  await Promise.all([node.close(), chain.geth.close(), bench.close()]);
}
