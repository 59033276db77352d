// eth_call on `serve`, anvil and geth, by the processor time of the server's process, which only Linux gives.
import { readFileSync } from 'node:fs';
import { callNodeMany, startAnvil } from '../../scripts/demo/chain.mjs';
import { quantity } from '../../test/support/hex.mjs';
import { CLI, geometricMean, inTurn } from '../harness.mjs';
import { load, requestOf, startServer } from '../http.mjs';

const TIMED = ['balanceOf', 'V2 quote, 2 hops', 'V3 quote, 2 hops'];
const BATCH_CALLS = 100;
const CONNECTIONS = 4;
/** Linux counts a process's time in hundredths of a second. */
const TICK_MICROS = 10_000;
const LEAST_MICROS = 500_000;

function cpuMicros(pid) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ')[1].split(' ').slice(11);
  return (Number(user) + Number(system)) * TICK_MICROS;
}

async function microsOfCall({ url, pid }, request) {
  const [before, requests] = [cpuMicros(pid), Math.ceil(800 / request.calls)];
  let count = 0;
  for (; cpuMicros(pid) - before < LEAST_MICROS; count += requests * request.calls)
    await load(new URL(url), [request], requests, CONNECTIONS);
  return (cpuMicros(pid) - before) / count;
}

/** With all state in its own memory, and no log of requests. */
async function startAnvilWith(accounts, header, chainId) {
  const time = String(Number(header.timestamp));
  const anvil = await startAnvil(['--chain-id', String(chainId), '--hardfork', 'prague', '--timestamp', time]);
  const writes = Object.entries(accounts).flatMap(([address, { balance, code, storage }]) => [
    ['anvil_setBalance', address, quantity(BigInt(balance))],
    ['anvil_setCode', address, code],
    ...Object.entries(storage).map((entry) => ['anvil_setStorageAt', address, ...entry]),
  ]);
  await callNodeMany(anvil.url, [['anvil_setLoggingEnabled', false], ...writes]);
  return anvil;
}

export async function timeOverHttp(bench, geth, { calls, accounts, header }, runs, note) {
  if (process.platform !== 'linux') return {};
  const serve = await startServer([CLI, 'serve', '--port', '0'], { EVM_STATE_HOME: bench.home, EVM_STATE_TOKEN: '' });
  const anvil = await startAnvilWith(accounts, header, geth.chain.id);
  const ratios = { batch: {}, single: {} };
  for (const name of TIMED) {
    const call = (id) => ({ jsonrpc: '2.0', id, method: 'eth_call', params: [calls[name], 'latest'] });
    const expected = `"${await geth.call('eth_call', calls[name], 'latest')}"`;
    const bodies = { batch: Array.from({ length: BATCH_CALLS }, (_, id) => call(id)), single: call(1) };
    for (const [way, body] of Object.entries(bodies)) {
      const request = requestOf(body, expected);
      const sides = [serve, anvil, geth].map((server) => () => microsOfCall(server, request));
      await sides[0]();
      const [ours, ...peers] = Object.values(await inTurn(runs, sides));
      note(`${name}, ${way}: ${[ours, ...peers].map((n) => n.toPrecision(3)).join(' / ')} µs on serve / anvil / geth`);
      ratios[way][name] = Math.min(...peers) / ours;
    }
  }
  await Promise.all([serve.close(), anvil.close()]);
  const summary = (way) => ({ ratio: geometricMean(Object.values(ratios[way])), ...ratios[way] });
  return { 'http-batch': summary('batch'), 'http-single': summary('single') };
}
