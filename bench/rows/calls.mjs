// Calls on warm state. All sides run the same contracts on the same state, and must give the same results.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { startGeth } from '../../test/support/geth.mjs';
import { CLI, inTurn, openBench, timeProgram } from '../harness.mjs';
import { dumpAccounts, openMarket } from '../market.mjs';
import { timeOverHttp } from './calls-http.mjs';
import { timeFactory, timeInProcess } from './calls-library.mjs';

/** Whole commands, from spawn to exit, on a running engine. */
async function timeFirstQuote(bench, { to, data }, expected, runs) {
  const milliseconds = async (args, text) => {
    const { stdout, seconds } = await timeProgram([process.execPath, CLI, ...args], { EVM_STATE_HOME: bench.home });
    assert.ok(stdout.includes(text), `${args.join(' ')} did not print ${text}`);
    return seconds * 1000;
  };
  const { call_ms, show_ms } = await inTurn(5 * runs, {
    call_ms: () => milliseconds(['call', 'latest', to, data], expected),
    show_ms: () => milliseconds(['show', 'latest'], to),
  });
  return { 'first-quote': { ratio: call_ms / show_ms, call_ms, show_ms } };
}

export async function measureCalls({ runs, note }) {
  note('Calls: the market');
  const [bench, geth] = await Promise.all([openBench('calls'), startGeth()]);
  try {
    const sync = async (addresses) => {
      await geth.finalize();
      await bench.cli('sync', '--rpc', geth.url, ...geth.chainArgs, '--accounts', addresses.join());
      await bench.settle();
    };
    const { calls, untuned, v3Factory } = await openMarket(geth);
    const contracts = Object.entries(await dumpAccounts(geth)).flatMap(([key, { code }]) => (code === '0x' ? [] : key));
    await sync(contracts);
    const [accounts, header] = [await dumpAccounts(geth), await geth.call('eth_getBlockByNumber', 'latest', false)];
    const job = bench.path('job.json');
    writeFileSync(job, JSON.stringify({ chainId: geth.chain.id, header, accounts, calls: Object.values(calls) }));
    const quote = calls['V3 quote, 2 hops'];
    const expected = await geth.call('eth_call', quote, 'latest');

    note('Calls: in process');
    const inProcess = await timeInProcess(bench, { calls, untuned, job, quote }, runs, note);
    note('Calls: over HTTP');
    const overHttp = await timeOverHttp(bench, geth, { calls, accounts, header }, runs, note);
    const first = await timeFirstQuote(bench, quote, expected, runs);
    note("Calls: a factory's pools");
    const factory = await timeFactory(bench, geth, v3Factory, (pools) => sync([...contracts, ...pools]));
    return { ...inProcess, ...overHttp, ...first, ...factory };
  } finally {
    await Promise.all([bench.close(), geth.close()]);
  }
}
