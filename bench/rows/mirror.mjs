// The first mirror of one large account, against a bare COPY of its rows.
// The bare side is psql, reading a file that PostgreSQL itself wrote, into a table made by the mirror's own statement.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { statement } from '../../dist/store/statement.js';
import { startPostgres } from '../../test/support/postgres.mjs';
import { POSTGRES_BIN } from '../../test/support/prerequisites.mjs';
import { inTurn, openBench, timeProgram } from '../harness.mjs';
import { Workload } from '../workload.mjs';

const CHANGED = 100;

async function timeMirror(bench, db, { size, runs }) {
  const file = bench.path('storage.tsv');
  const psql = (command) => timeProgram([join(POSTGRES_BIN, 'psql'), '--no-psqlrc', db.url, '--command', command]);
  const mirror = () => bench.cli('mirror', '--postgres', db.url, '--schema', 'mirrored');
  const digest = (table) => db.rows(`SELECT count(*), sum(hashtext(${table}::text)) FROM ${table}.storage AS ${table}`);
  /** Neither side pays for the pages that the other has left unwritten. */
  const settle = () => db.rows('CHECKPOINT').then(bench.settle);

  const workload = await Workload.create(size / 10);
  await bench.cli('checkpoint', '--proofs', await bench.advance(workload, workload.history()));
  const { megabytes } = await mirror();
  await psql(`\\copy (SELECT * FROM mirrored.storage ORDER BY address, hashed_slot) TO '${file}'`);
  const { copy_s, mirror_s } = await inTurn(runs, {
    async copy_s() {
      await db.rows(`DROP SCHEMA IF EXISTS bare CASCADE; CREATE SCHEMA bare; SET search_path = bare;
        ${statement('export/table-storage')}`);
      await settle();
      return (await psql(`\\copy bare.storage FROM '${file}'`)).seconds;
    },
    async mirror_s() {
      await db.rows('DROP SCHEMA mirrored CASCADE');
      await settle();
      return (await mirror()).seconds;
    },
  });
  assert.deepEqual(await digest('mirrored'), await digest('bare'));

  await db.rows('VACUUM ANALYZE');
  const proofs = await bench.advance(workload, workload.changes(CHANGED));
  await bench.cli('checkpoint', '--base', 'latest', '--proofs', proofs);
  await settle();
  const next = await mirror();
  assert.equal(next.result.changed_slots, CHANGED);
  return { ratio: mirror_s / copy_s, mirror_s, copy_s, megabytes, next_s: next.seconds };
}

export async function measureMirror(plan) {
  plan.note('The mirror');
  const [bench, server] = [await openBench('mirror'), await startPostgres({})];
  try {
    return { mirror: await timeMirror(bench, await server.newDatabase(), plan) };
  } finally {
    await server.close();
    await bench.close();
  }
}
