// The first mirror of one large account, against a bare COPY of its rows: node bench/mirror.mjs [SLOTS] [RUNS]
// The bare side is psql, reading a file that PostgreSQL itself wrote, into a table made by the mirror's own statement.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { statement } from '../dist/store/statement.js';
import { startPostgres } from '../test/support/postgres.mjs';
import { POSTGRES_BIN } from '../test/support/prerequisites.mjs';
import { inTurn, openBench, timeProgram } from './harness.mjs';
import { Workload } from './workload.mjs';

const [size = 1_000_000, runs = 3] = process.argv.slice(2).map(Number);
const TARGET = 2;
const CHANGED = 100;

const bench = await openBench('mirror');
const server = await startPostgres({});
const db = await server.newDatabase();
const file = bench.path('storage.tsv');
const psql = (command) => timeProgram([join(POSTGRES_BIN, 'psql'), '--no-psqlrc', db.url, '--command', command]);
const mirror = (...flags) => bench.cli('mirror', '--postgres', db.url, '--schema', 'mirrored', ...flags);
const digest = (table) => db.rows(`SELECT count(*), sum(hashtext(${table}::text)) FROM ${table}.storage AS ${table}`);

/** Neither side pays for the pages that the other has left unwritten. */
async function settle() {
  await db.rows('CHECKPOINT');
  await bench.settle();
}

function show(name, { seconds, cpuSeconds, megabytes }) {
  console.log(
    `  ${name}: ${seconds.toFixed(2)} s; the CLI took ${cpuSeconds.toFixed(2)} s of processor and ${megabytes.toFixed(0)} MB`,
  );
  return seconds;
}

try {
  const workload = await Workload.create(size);
  await bench.cli('checkpoint', '--proofs', await bench.advance(workload, workload.history()));
  const { slot_count } = (await mirror()).result;
  await psql(`\\copy (SELECT * FROM mirrored.storage ORDER BY address, hashed_slot) TO '${file}'`);
  console.log(
    `${slot_count} slots, ${(await db.rows('SHOW server_version'))[0].server_version} with its default settings`,
  );

  const seconds = await inTurn(runs, {
    async bare() {
      await db.rows(`DROP SCHEMA IF EXISTS bare CASCADE; CREATE SCHEMA bare; SET search_path = bare;
        ${statement('export/table-storage')}`);
      await settle();
      return (await psql(`\\copy bare.storage FROM '${file}'`)).seconds;
    },
    async mirror() {
      await db.rows('DROP SCHEMA mirrored CASCADE');
      await settle();
      return show('first mirror', await mirror());
    },
  });
  assert.deepEqual(await digest('mirrored'), await digest('bare'));

  await db.rows('VACUUM ANALYZE');
  for (const [name, flags] of Object.entries({ 'next run': [], 'next run, comparing every row': ['--resync'] })) {
    const proofs = await bench.advance(workload, workload.changes(CHANGED));
    await bench.cli('checkpoint', '--base', 'latest', '--proofs', proofs);
    await settle();
    const next = await mirror(...flags);
    assert.equal(next.result.changed_slots, CHANGED);
    show(`${name}, ${CHANGED} slots changed`, next);
  }
  const ratio = seconds.mirror / seconds.bare;
  console.log(`Medians of ${runs}: mirror ${seconds.mirror.toFixed(2)} s, bare COPY ${seconds.bare.toFixed(2)} s`);
  console.log(`Ratio ${ratio.toFixed(2)}, target at most ${TARGET}`);
  if (ratio > TARGET) process.exitCode = 1;
} finally {
  await server.close();
  await bench.close();
}
