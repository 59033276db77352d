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

/** Both sides' input is held in memory, about 7 kB for each block. */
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

export async function measureIngest({ size, runs, note }) {
  const blocks = Math.min(size / 10, MOST_BLOCKS);
  note(`Ingest of ${blocks} blocks`);
  const bench = await openBench('ingest');
  const provider = fork(new URL('ingest-provider.mjs', import.meta.url), [blocks]);
  try {
    const [[endpoint], batches] = await Promise.all([once(provider, 'message'), encodedBatches(blocks)]);
    const system = bench.store.sibling('system');
    const bare = bench.store.sibling('bare');
    const contentOf = (store) => store.rows('SELECT count(), toString(sum(cityHash64(*))) FROM state_blocks');
    const [cpu, memory] = [[], []];
    let ingested;
    const { ingest_s, insert_s } = await inTurn(runs, {
      async ingest_s(run) {
        const database = `run_${run}`;
        const range = ['--accounts', TOKEN, '--start-block', 0, '--stop-block', blocks];
        await bench.settle();
        const { seconds, cpuSeconds, megabytes } = await bench.cli(
          '--database',
          database,
          'ingest',
          ...range,
          '--endpoint',
          endpoint,
        );
        cpu.push(cpuSeconds);
        memory.push(megabytes);
        ingested = await contentOf(system.sibling(database));
        await system.run('CREATE DATABASE bare');
        await system.run(`CREATE TABLE bare.state_blocks AS ${database}.state_blocks`);
        await system.run(`DROP DATABASE ${database} SYNC`);
        return seconds;
      },
      async insert_s() {
        await bench.settle();
        const seconds = await secondsOf(async () => {
          for (const rows of batches) await insertRows(bare, rows);
        });
        assert.deepEqual(ingested, await contentOf(bare), 'Ingest and the bare inserts stored different rows');
        await system.run('DROP DATABASE bare SYNC');
        return seconds;
      },
    });
    const figures = { ingest_s, insert_s, cli_cpu_s: median(cpu), blocks, blocks_per_s: Math.round(blocks / ingest_s) };
    const bytes_per_block = Math.round(batches.reduce((sum, rows) => sum + rows.length, 0) / blocks);
    const ingest_mb = Math.max(...memory);
    return {
      ingest: { ratio: insert_s / ingest_s, ...figures, bytes_per_block },
      'ingest-memory': { ratio: ingest_mb / CLI_MEGABYTES, ingest_mb },
    };
  } finally {
    provider.kill();
    await bench.close();
  }
}
