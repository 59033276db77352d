// The rpc source against a real geth whose every HTTP reply is held back: default settings, and one request at a time.
// Usage: node bench/rpc-latency.mjs [BLOCKS] [DELAY_MS]
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { SILENT } from '../dist/chain/progress.js';
import { rpcBlocks } from '../dist/sources/rpc/rpc.js';
import { hasGeth, startGeth } from '../test/support/geth.mjs';
import { STORE_INIT, write } from '../test/support/geth-contracts.mjs';
import { startHttpServer } from '../test/support/loopback.mjs';

const [BLOCKS = 256, DELAY_MS = 50] = process.argv.slice(2).map(Number);
const TRANSACTIONS = 4;
const TARGET = 10;

/** Each proxy is a new origin, so each run starts with a cold gate. */
async function startSlowProxy(url) {
  const seen = { exchanges: 0, open: 0, mostOpen: 0 };
  const server = await startHttpServer(async (request, response) => {
    seen.exchanges++;
    seen.mostOpen = Math.max(seen.mostOpen, ++seen.open);
    const upstream = request.pipe(
      httpRequest(url, { method: 'POST', headers: { 'content-type': 'application/json' } }),
    );
    const body = await buffer((await once(upstream, 'response'))[0]);
    await sleep(DELAY_MS);
    seen.open--;
    response.end(body);
  });
  return { ...server, seen };
}

async function measure(name, geth, address, options) {
  const proxy = await startSlowProxy(geth.url);
  const { signal } = new AbortController();
  const range = { startBlock: 1, stopBlock: BLOCKS + 1 };
  const request = { chain: geth.chain, accounts: [address], ...range, signal, progress: SILENT, onHead() {} };
  const blocks = [];
  const started = performance.now();
  for await (const block of rpcBlocks(request, { url: proxy.url, ...options })) blocks.push(block);
  const seconds = (performance.now() - started) / 1000;
  await proxy.close();
  const { exchanges, mostOpen } = proxy.seen;
  console.log(
    `${name}: ${seconds.toFixed(2)} s, ${(BLOCKS / seconds).toFixed(1)} blocks/s, ` +
      `${exchanges} HTTP requests, at most ${mostOpen} at once`,
  );
  return { blocks, seconds };
}

if (!hasGeth) {
  console.error('This benchmark needs geth. Run `make geth`, or set GETH_BIN.');
  process.exit(2);
}
const geth = await startGeth();
try {
  const [{ contractAddress: address }] = await geth.mine([{ data: STORE_INIT }]);
  for (let number = 2; number <= BLOCKS; number++) {
    const store = (_, index) => ({ to: address, data: write([[number * 100 + index, number]]) });
    await geth.mine(Array.from({ length: TRANSACTIONS }, store));
  }
  await geth.finalize();
  console.log(`${BLOCKS} blocks of ${TRANSACTIONS} transactions, ${DELAY_MS} ms added to each reply`);
  const fast = await measure('default settings', geth, address, {});
  const slow = await measure('one request at a time', geth, address, { width: 1 });
  assert.deepEqual(fast.blocks, slow.blocks);
  const speedup = slow.seconds / fast.seconds;
  console.log(`${speedup.toFixed(1)} times faster (target: ${TARGET})`);
  if (speedup < TARGET) process.exitCode = 1;
} finally {
  await geth.close();
}
