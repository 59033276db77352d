// What proven logs cost. geth has blocks of 150 transactions, each with two logs, of which a third are the tracked
// account's. The yardstick only downloads the same headers, receipts and transactions.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { callNode } from '../../scripts/demo/chain.mjs';
import { EMITTER_ALLOC, EMITTERS, logging } from '../../test/support/emitter.mjs';
import { startGeth } from '../../test/support/geth.mjs';
import { quantity, word } from '../../test/support/hex.mjs';
import { CLI, inTurn, openBench, secondsOf, timeProgram } from '../harness.mjs';
import { startServer } from '../http.mjs';

const [BLOCKS, TRANSACTIONS, ASKED_BLOCKS] = [320, 150, 100];
const [TRACKED] = EMITTERS;

const random = (bits) => BigInt(`0x${randomBytes(bits / 8).toString('hex')}`);
const transfer = (_, at) => logging(EMITTERS[at % 3], [1, random(160), random(160)], word(random(72)));

async function timeSync(geth, bench) {
  const download = async (number) => {
    const { hash } = await geth.call('eth_getBlockByNumber', quantity(number), false);
    await geth.call('eth_getBlockReceipts', hash);
    await geth.call('eth_getBlockByHash', hash, true);
  };
  const numbers = Array.from({ length: BLOCKS }, (_, at) => at + 1);
  const downloadAll = () => secondsOf(() => pMap(numbers, download, { concurrency: 16 }));
  // The first pass warms geth's caches for both sides.
  await downloadAll();
  const download_s = await downloadAll();
  const sync = ['sync', `--rpc=${geth.url}`, `--accounts=${TRACKED}`, '--no-extras'];
  await bench.cli(...sync);
  const { seconds, cpuSeconds, megabytes } = await bench.cli(...sync, '--logs', '--start-block=1');
  await bench.settle();
  const [{ logs, bytes }] = await bench.store.rows(
    "SELECT sum(rows) AS logs, sum(bytes_on_disk) AS bytes FROM system.parts WHERE table = 'logs' AND active",
  );
  assert.equal(logs, (2 * BLOCKS * TRANSACTIONS) / 3);
  const each = { cpu_ms_per_block: (1000 * cpuSeconds) / BLOCKS, bytes_per_log: bytes / logs };
  return { ratio: seconds / download_s, sync_s: seconds, download_s, megabytes, ...each };
}

async function timeReads(geth, bench, runs) {
  const listing = (format) => async () => {
    const command = ['sh', '-c', '"$@" > /dev/null', 'sh', process.execPath, CLI, 'logs', 'latest', '--format', format];
    return (await timeProgram(command, { EVM_STATE_HOME: bench.home })).seconds;
  };
  const lists = await inTurn(runs, { json_s: listing('json'), csv_s: listing('csv'), parquet_s: listing('parquet') });
  const filter = { address: TRACKED, fromBlock: '0x1', toBlock: quantity(ASKED_BLOCKS) };
  const asking = (url) => () => secondsOf(() => callNode(url, 'eth_getLogs', filter));
  const server = await startServer([CLI, 'serve', '--port=0'], { EVM_STATE_HOME: bench.home, EVM_STATE_TOKEN: '' });
  const times = await inTurn(3 * runs, { serve_s: asking(server.url), geth_s: asking(geth.url) }).finally(server.close);
  return { ratio: times.geth_s / times.serve_s, ...times, ...lists };
}

export async function measureLogs({ runs, note }) {
  note('Logs');
  const [geth, bench] = [await startGeth({ alloc: EMITTER_ALLOC }), await openBench('logs')];
  try {
    for (let block = 0; block < BLOCKS; block++) await geth.mine(Array.from({ length: TRANSACTIONS }, transfer));
    await geth.finalize();
    return { 'logs-sync': await timeSync(geth, bench), 'logs-read': await timeReads(geth, bench, runs) };
  } finally {
    await bench.close();
    await geth.close();
  }
}
