// Memory of one process while a stream of 4.5 kB blocks outruns the database: node bench/ingest-memory.mjs [BLOCKS]
import { randomFillSync } from 'node:crypto';
import { toWord, ZERO_HASH } from '../dist/chain/hex.js';
import { ingest } from '../dist/index.js';
import { openBench } from './harness.mjs';
import { CHAIN, LARGE, NO_CHANGES } from './workload.mjs';

const count = Number(process.argv[2] ?? 1_000_000);
const empty = { ...NO_CHANGES, stateRoot: ZERO_HASH, timestamp: 0 };
const writes = randomFillSync(Buffer.alloc(54 * 84));
const megabytes = [];

async function* blocks() {
  for (let number = 0; number < count; number++) {
    if ((number + 1) % (count / 10) === 0) megabytes.push(Math.round(process.memoryUsage.rss() / 1e6));
    yield {
      ...empty,
      number,
      hash: toWord(BigInt(number + 1)),
      parentHash: toWord(BigInt(number)),
      storage: Buffer.from(writes),
    };
  }
}

const bench = await openBench('ingest-memory');
try {
  const started = performance.now();
  await ingest(bench.store, {
    chain: CHAIN,
    accounts: [LARGE],
    startBlock: 0,
    source: { name: 'files', finality: 'finalized', blocks },
  });
  console.log(
    `${Math.round((count * 1000) / (performance.now() - started))} blocks/s; MB after each tenth: ${megabytes.join(' ')}`,
  );
} finally {
  await bench.close();
}
