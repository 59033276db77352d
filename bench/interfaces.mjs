// Times each feature through each interface, on a small token and a large one: node bench/interfaces.mjs [HOLDERS,HOLDERS]
// The chain is geth's, with a route of three Uniswap V3 pools through that token, and a block of trades for each 500 holders.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import WebSocket from 'ws';
import { openState, pinCheckpoint, readLogs, readPage } from '../dist/index.js';
import { quantity, word } from '../test/support/hex.mjs';
import { BUSY, holder, startRoute } from '../test/support/route.mjs';
import { CLI, inTurn, openBench, secondsOf, timeProgram } from './harness.mjs';
import { startServer } from './http.mjs';

const sizes = (process.argv[2] ?? '2000,200000').split(',').map(Number);
const REPEATS = 15;

async function drain(items) {
  for await (const _ of items);
}

/** Each command is run once, with its output thrown away. Returns the first checkpoint's id. */
async function timeCommands({ route, bench, holders }, record) {
  const [rpc, keys, exported] = [`--rpc=${route.node.url}`, bench.path('keys.txt'), bench.path('export')];
  const command = async (name, ...args) => {
    const quiet = ['sh', '-c', '"$@" > /dev/null', 'sh', process.execPath, CLI, ...args];
    record(`CLI: ${name}`, (await timeProgram(quiet, { EVM_STATE_HOME: bench.home })).seconds);
  };
  writeFileSync(keys, Array.from({ length: holders }, (_, n) => holder(n)).join('\n'));
  await route.node.finalize();
  await command('sync, onboarding', 'sync', `--accounts=${BUSY}`, rpc);
  await command('track', 'track', ...route.quoteArgs, rpc);
  const { snapshot_id: first } = (await bench.cli('show', 'latest')).result;
  for (let block = 0; block < holders / 500; block++) await route.trade();
  await route.node.finalize();
  await command('sync, catching up', 'sync', rpc);
  await command('sync --logs', 'sync', rpc, '--logs', '--start-block=1');
  await command('status', 'status');
  await command('call', 'call', 'latest', ...route.quoteArgs);
  await command('call --trace', 'call', 'latest', ...route.quoteArgs, '--trace');
  await command('verify', 'verify', 'latest');
  await command('changes', 'changes', first, 'latest');
  await command('logs', 'logs', 'latest');
  for (const format of ['json', 'csv', 'parquet'])
    await command(`storage --keys, ${format}`, 'storage', 'latest', BUSY, `--keys=${keys}`, `--format=${format}`);
  await command('export', 'export', 'latest', `--output=${exported}`);
  await command('verify-export', 'verify-export', exported);
  await command('import-export', '--database=restored', 'import-export', exported);
  return first;
}

async function timeRequests({ route, bench }, record) {
  const { quote, node } = route;
  const head = await node.head();
  const requests = {
    eth_getStorageAt: [BUSY, word(2), 'latest'],
    eth_getProof: [BUSY, [word(2)], 'latest'],
    eth_call: [quote, 'latest'],
    eth_estimateGas: [quote, 'latest'],
    eth_simulateV1: [{ blockStateCalls: [{ calls: [quote] }] }, 'latest'],
    debug_traceCall: [quote, 'latest', { tracer: 'callTracer' }],
    eth_getBlockByNumber: ['latest', true],
    eth_getLogs: [{ address: BUSY, fromBlock: '0x1', toBlock: quantity(head) }],
  };
  const server = await startServer([CLI, 'serve', '--port=0'], { EVM_STATE_HOME: bench.home, EVM_STATE_TOKEN: '' });
  const socket = new WebSocket(server.url.href.replace('http', 'ws'));
  await once(socket, 'open');
  const headers = { 'content-type': 'application/json' };
  const posting = (url) => async (body) => (await fetch(url, { method: 'POST', headers, body })).text();
  const ways = {
    HTTP: posting(server.url),
    WebSocket: async (body) => String((await Promise.all([once(socket, 'message'), socket.send(body)]))[0][0]),
    'geth, HTTP': posting(node.url),
  };
  for (const [method, params] of Object.entries(requests)) {
    const body = JSON.stringify({ jsonrpc: '2.0', id: 1, method, params });
    const asking = (ask) => () => secondsOf(async () => assert.match(await ask(body), /^.{0,30}"result"/));
    const sides = Object.entries(ways).map(([way, ask]) => [`${way}: ${method}`, asking(ask)]);
    for (const entry of Object.entries(await inTurn(REPEATS, Object.fromEntries(sides)))) record(...entry);
  }
  socket.terminate();
  await server.close();
}

async function timeLibrary({ route, bench: { home, store } }, first, record) {
  const [before, state] = [await openState(first, { home }), await openState('latest', { home })];
  const { pin_id } = await pinCheckpoint(store, 'latest');
  const uses = {
    openState: async () => (await openState('latest', { home })).close(),
    call: () => state.call(route.quote),
    storage: () => drain(state.storage(BUSY)),
    changes: () => drain(before.changes(state)),
    readPage: () => readPage(store, pin_id, { address: BUSY, limit: 1000 }),
    readLogs: () => drain(readLogs(store, 'latest')),
  };
  const sides = Object.entries(uses).map(([name, use]) => [`Library: ${name}`, () => secondsOf(use)]);
  for (const entry of Object.entries(await inTurn(5, Object.fromEntries(sides)))) record(...entry);
  await Promise.all([before.close(), state.close()]);
}

const milliseconds = {};
for (const holders of sizes) {
  const [route, bench] = [await startRoute('geth', holders, { archive: true }), await openBench('interfaces')];
  const record = (name, seconds) => {
    milliseconds[name] = { ...milliseconds[name], [holders]: Number((1000 * seconds).toPrecision(3)) };
  };
  try {
    const setting = { route, bench, holders };
    const first = await timeCommands(setting, record);
    await timeRequests(setting, record);
    await timeLibrary(setting, first, record);
  } finally {
    await Promise.all([bench.close(), route.node.close()]);
  }
}
console.table(milliseconds);
