// From one `track` of a three-hop quote to a follower and an export, behind a provider's limits, with every answer
// compared with the node's: node bench/track.mjs [geth|bsc] [HOLDERS] [BLOCKS]
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { callNode } from '../scripts/demo/chain.mjs';
import { startHostedNode } from '../test/support/hosted-node.mjs';
import { BUSY, PROXY, startRoute } from '../test/support/route.mjs';
import { CLI, megabytesOf, openBench } from './harness.mjs';

const client = process.argv[2] ?? 'geth';
const holders = Number(process.argv[3] ?? 1_000_000);
const blocks = Number(process.argv[4] ?? 1000);
/** Long beside the client's own work, so that requests which do not wait for one another overlap. */
const DELAY_MS = 250;
const TRACKS = 5;
const FOLLOWED = `hinted_${TRACKS - 1}`;

const route = await startRoute(client, holders);
const hosted = await startHostedNode(route.node.url, { isFinalAtOnce: client === 'geth' });
const bench = await openBench(`track-${client}`);
const trading = route.keepTrading();

/** Each run has a new database, and other prices than the last. */
async function track(name, refused) {
  Object.assign(hosted.limits, { refused, delayMs: DELAY_MS });
  const runs = [];
  for (let run = 0; run < TRACKS; run++) {
    const { result } = await bench.cli('track', ...route.quoteArgs, '--rpc', hosted.url, `--database=${name}_${run}`);
    const { number } = result.header;
    assert.equal(result.data, await route.quoteAt(number));
    assert.deepEqual(result.partial_accounts, [BUSY, PROXY].sort());
    const ticks = result.result[2].reduce((sum, crossed) => sum + Number(crossed), 0);
    runs.push({ ...(await route.count(hosted.exchanges.splice(0), number)), ticks });
  }
  console.log(`track, ${name}:`);
  console.table(runs);
}

/** Compares the quote at each block that the follower serves, and gives the blocks at which it differed or failed. */
async function watch(url, pid) {
  const first = await route.node.head();
  const memory = [];
  const comparisons = new Map();
  let upgrade;
  for (let served = 0; served < first + blocks; await sleep(20)) {
    assert.ok((await route.node.head()) < first + blocks + 500, 'The follower has stopped.');
    served = await callNode(url, 'eth_blockNumber').then(Number, () => served);
    if (served === 0 || comparisons.has(served)) continue;
    const both = Promise.all([route.quoteAt(served, url), route.quoteAt(served)]);
    comparisons.set(
      served,
      both.then(([own, truth]) => (own === truth ? undefined : 'it differs'), String),
    );
    if (served >= first + blocks / 2) upgrade ??= route.upgrade();
    if (served >= first + (blocks * (memory.length + 1)) / 5)
      memory.push(megabytesOf(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1]).toFixed(0));
  }
  const misses = [];
  for (const [block, miss] of comparisons) if (await miss) misses.push(`block ${block}: ${await miss}`);
  const compared = [...comparisons.keys()];
  const upgraded = await upgrade;
  const swapped = [...trading.blocks].filter((block) => block > first && block <= first + blocks);
  console.log(
    `follower: ${blocks} blocks, ${swapped.length} with swaps; ${compared.length} compared, ${compared.filter((block) => block >= upgraded).length} of them after the upgrade; ${misses.length} misses; MB at each fifth: ${memory.join(', ')}`,
  );
  const calls = hosted.exchanges.flatMap((exchange) => exchange.calls);
  const proofs = calls.filter(({ method }) => method === 'eth_getProof');
  const each = (list) => (list.length / compared.length).toFixed(1);
  console.log(
    `for each checkpoint: ${each(hosted.exchanges)} requests, ${each(calls)} calls, ${each(proofs)} of them proofs, of ${each(proofs.flatMap(({ params }) => params[1]))} slots`,
  );
  return misses;
}

async function follow() {
  Object.assign(hosted.limits, { refused: [], delayMs: 0 });
  const child = spawn(process.execPath, [CLI, 'sync', '--serve', '--port=0', '--every=1', `--rpc=${hosted.url}`], {
    env: { ...process.env, EVM_STATE_HOME: bench.home, CH_DATABASE: FOLLOWED },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const closed = once(child, 'close');
  try {
    const url = await new Promise((resolve, reject) => {
      closed.then(() => reject(new Error('The follower has ended.')));
      createInterface(child.stderr).on('line', (line) => {
        if (line.startsWith('Serving on ')) resolve(line.split(' ').at(-1));
        else if (!/^(Following|Refetching|Crawling|Hashing|Merging)/.test(line)) console.log(`  ${line}`);
      });
    });
    return await watch(url, child.pid);
  } finally {
    child.kill();
    await closed;
  }
}

try {
  await route.node.reach?.('finalized', route.openedAt);
  await track('unhinted', ['eth_createAccessList']);
  await track('hinted', []);
  assert.deepEqual(await follow(), []);
  const { header } = (await bench.cli('export', 'latest', '--output', bench.path('export'), `--database=${FOLLOWED}`))
    .result;
  const truth = await route.quoteAt(header.number);
  await trading.stop();
  await Promise.all([hosted.close(), route.node.close()]);
  assert.equal((await bench.cli('call', bench.path('export'), ...route.quoteArgs)).result.data, truth);
  console.log(`export: the node's quote at block ${header.number}, with the node stopped`);
} finally {
  await trading.stop().catch(() => {});
  await Promise.all([hosted.close(), route.node.close(), bench.close()]);
}
