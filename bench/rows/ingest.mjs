// Our side is the whole `ingest` command into a new database: start-up, schema, gRPC, gunzip, decoding, checks, encoding
// and inserts. Its provider runs on the same cores. The other side only inserts the same rows, encoded beforehand, in the
// same batches, one batch at a time, into a table that exists.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Batcher } from '../../dist/runner/batcher.js';
import { insertRows } from '../../dist/runner/block-rows.js';
import { DEFAULT_PARTITION_BLOCKS } from '../../dist/runner/open-run.js';
import { inTurn, median, openBench, secondsOf } from '../harness.mjs';
import { CLI_MEGABYTES } from '../targets.mjs';
import { TOKEN, tokenBlocks } from '../token-blocks.mjs';

/** All sides' input is held in memory, about 9 kB for each block. */
const MOST_BLOCKS = 500_000;

async function encodedBatches(count) {
  const batches = [];
  const batcher = new Batcher({
    labels: { source: 'substreams', finality: 'finalized' },
    partitionOf: (number) => number - (number % DEFAULT_PARTITION_BLOCKS),
    isAtHead: () => false,
    write: async ({ rows }) => batches.push(Buffer.from(rows.bytes)),
    onError: assert.fail,
  });
  for (const block of tokenBlocks(count)) await batcher.add(block);
  await batcher.finish();
  return batches;
}

/** By the name of the row, the version of the protocol that its provider speaks. */
const VERSIONS = { ingest: 4, 'ingest-single': 3 };

export async function measureIngest({ size, runs, note }) {
  const blocks = Math.min(size / 10, MOST_BLOCKS);
  note(`Ingest of ${blocks} blocks`);
  const bench = await openBench('ingest');
  const providers = Object.entries(VERSIONS).map(([name, version]) => {
    const child = fork(new URL('ingest-provider.mjs', import.meta.url), [blocks, version]);
    return { name, child, listening: once(child, 'message'), commands: [] };
  });
  try {
    const [batches] = await Promise.all([encodedBatches(blocks), ...providers.map(({ listening }) => listening)]);
    const system = bench.store.sibling('system');
    const bare = bench.store.sibling('bare');
    const contentOf = (store) => store.rows('SELECT count(), toString(sum(cityHash64(*))) FROM state_blocks');
    const ingested = [];
    const ingestFrom = async ({ listening, commands }) => {
      const database = `run_${ingested.length}`;
      const range = ['--accounts', TOKEN, '--start-block', 0, '--stop-block', blocks];
      const [endpoint] = await listening;
      await bench.settle();
      commands.push(await bench.cli('--database', database, 'ingest', ...range, '--endpoint', endpoint));
      ingested.push(await contentOf(system.sibling(database)));
      await system.run('CREATE DATABASE IF NOT EXISTS bare');
      await system.run(`CREATE TABLE IF NOT EXISTS bare.state_blocks AS ${database}.state_blocks`);
      await system.run(`DROP DATABASE ${database} SYNC`);
      return commands.at(-1).seconds;
    };
    const { insert_s, ...times } = await inTurn(runs, {
      ...Object.fromEntries(providers.map((provider) => [provider.name, () => ingestFrom(provider)])),
      async insert_s() {
        await bench.settle();
        const seconds = await secondsOf(async () => {
          for (const rows of batches) await insertRows(bare, rows);
        });
        const inserted = await contentOf(bare);
        for (const rows of ingested)
          assert.deepEqual(rows, inserted, 'Ingest and the bare inserts stored different rows');
        await system.run('DROP DATABASE bare SYNC');
        return seconds;
      },
    });
    const bytes_per_block = Math.round(batches.reduce((sum, rows) => sum + rows.length, 0) / blocks);
    const rowOf = ({ name, commands }) => {
      const [ingest_s, cli_cpu_s] = [times[name], median(commands.map(({ cpuSeconds }) => cpuSeconds))];
      const figures = { ingest_s, insert_s, cli_cpu_s, blocks, blocks_per_s: Math.round(blocks / ingest_s) };
      return [name, { ratio: insert_s / ingest_s, ...figures, bytes_per_block }];
    };
    const ingest_mb = Math.max(...providers.flatMap(({ commands }) => commands.map(({ megabytes }) => megabytes)));
    return {
      ...Object.fromEntries(providers.map(rowOf)),
      'ingest-memory': { ratio: ingest_mb / CLI_MEGABYTES, ingest_mb },
    };
  } finally {
    for (const { child } of providers) child.kill();
    await bench.close();
  }
}
