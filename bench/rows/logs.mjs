// What proven logs cost: `node bench/logs.mjs [BLOCKS]`. geth has blocks of 150 transactions, each with two logs, of
// which a third are the tracked account's. The yardstick only downloads the same headers, receipts and transactions.
import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import { startServer } from '../dist/index.js';
import { callNode } from '../scripts/demo/chain.mjs';
import { EMITTER_ALLOC, EMITTERS, logging } from '../test/support/emitter.mjs';
import { startGeth } from '../test/support/geth.mjs';
import { quantity, word } from '../test/support/hex.mjs';
import { CLI, openBench, secondsOf, timeProgram } from './harness.mjs';

const BLOCKS = Number(process.argv[2] ?? 640);
const TRANSACTIONS = 150;
const [TRACKED] = EMITTERS;

const geth = await startGeth({ alloc: EMITTER_ALLOC });
const bench = await openBench('logs');
try {
  const random = (bits) => BigInt(`0x${randomBytes(bits / 8).toString('hex')}`);
  const transfer = (_, at) => logging(EMITTERS[at % 3], [1, random(160), random(160)], word(random(72)));
  for (let block = 0; block < BLOCKS; block++) await geth.mine(Array.from({ length: TRANSACTIONS }, transfer));
  await geth.finalize();

  const download = async (number) => {
    const { hash } = await geth.call('eth_getBlockByNumber', quantity(number), false);
    await geth.call('eth_getBlockReceipts', hash);
    await geth.call('eth_getBlockByHash', hash, true);
  };
  const numbers = Array.from({ length: BLOCKS }, (_, at) => at + 1);
  const downloadAll = () => secondsOf(() => pMap(numbers, download, { concurrency: 16 }));
  // The first pass warms geth's caches for both sides.
  await downloadAll();
  const rows = [{ what: `download ${BLOCKS} blocks`, seconds: await downloadAll() }];

  const sync = ['sync', `--rpc=${geth.url}`, `--accounts=${TRACKED}`, '--no-extras'];
  await bench.cli(...sync);
  const { seconds, cpuSeconds, megabytes } = await bench.cli(...sync, '--logs', '--start-block=1');
  rows.push({ what: 'sync --logs', seconds, cpu_ms_per_block: (1000 * cpuSeconds) / BLOCKS, megabytes });
  await bench.settle();
  const [{ logs, bytes }] = await bench.store.rows(
    "SELECT sum(rows) AS logs, sum(bytes_on_disk) AS bytes FROM system.parts WHERE table = 'logs' AND active",
  );
  if (logs !== (2 * BLOCKS * TRANSACTIONS) / 3) throw new Error(`${logs} logs were stored.`);
  for (const format of ['json', 'csv', 'parquet']) {
    const command = [
      'sh',
      '-c',
      '"$@" > /dev/null',
      'sh',
      process.execPath,
      CLI,
      'logs',
      'latest',
      `--format=${format}`,
    ];
    rows.push({
      what: `logs as ${format}`,
      seconds: (await timeProgram(command, { EVM_STATE_HOME: bench.home })).seconds,
    });
  }

  const server = await startServer({ checkpoints: bench.store, port: 0, token: '' });
  const filter = { address: TRACKED, fromBlock: '0x1', toBlock: quantity(Math.min(BLOCKS, 100)) };
  for (const [name, url] of Object.entries({ 'evm-state': server.url, geth: geth.url })) {
    const ask = () => secondsOf(() => callNode(url, 'eth_getLogs', filter));
    await ask();
    rows.push({ what: `eth_getLogs of up to 100 blocks from ${name}`, seconds: await ask() });
  }
  await server.close();
  console.table(
    JSON.parse(JSON.stringify(rows, (_, value) => (typeof value === 'number' ? Number(value.toFixed(2)) : value))),
  );
  console.log(`${logs} logs, ${Math.round(bytes / logs)} bytes each on disk`);
} finally {
  await bench.close();
  await geth.close();
}
