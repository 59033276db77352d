// `make bench`: measures evm-state beside its peers, and writes localdata/bench.json and localdata/bench.svg.
// SIZE is the large account's slots, ROWS a list of the rows in targets.mjs, RUNS the repeats of each long measurement.
import { mkdirSync, writeFileSync } from 'node:fs';
import { arch, availableParallelism, cpus } from 'node:os';
import { z } from 'zod';
import { assetPath } from '../dist/disk/assets.js';
import { has } from '../test/support/prerequisites.mjs';
import { chart } from './chart.mjs';
import { table } from './report.mjs';
import { measureAccount } from './rows/account.mjs';
import { measureAccounts } from './rows/accounts.mjs';
import { measureCalls } from './rows/calls.mjs';
import { measureCatalog } from './rows/catalog.mjs';
import { measureHead } from './rows/head.mjs';
import { measureIngest } from './rows/ingest.mjs';
import { measureLogs } from './rows/logs.mjs';
import { measureMapper } from './rows/mapper.mjs';
import { measureMirror } from './rows/mirror.mjs';
import { measureServe } from './rows/serve.mjs';
import { measureSnap } from './rows/snap.mjs';
import { measureStartup } from './rows/startup.mjs';
import { judge, ROWS } from './targets.mjs';

/** The rows besides those of the large account, each with the tools without which it is not measured. */
const MEASURES = {
  startup: [measureStartup],
  calls: [measureCalls, 'geth'],
  mapper: [measureMapper],
  ingest: [measureIngest],
  serve: [measureServe],
  catalog: [measureCatalog],
  accounts: [measureAccounts, 'geth'],
  logs: [measureLogs, 'geth'],
  mirror: [measureMirror, 'postgres'],
  snap: [measureSnap, 'geth', 'bsc'],
  head: [measureHead, 'bsc'],
};

const settings = z
  .object({
    SIZE: z.coerce.number().int().min(100_000).max(15_000_000).multipleOf(100).default(10_000_000),
    RUNS: z.coerce.number().int().min(1).default(3),
    ROWS: z.array(z.enum(ROWS)).default(ROWS),
  })
  .safeParse({ ...process.env, ROWS: process.env.ROWS?.split(',') });
if (!settings.success) {
  console.error(z.prettifyError(settings.error));
  process.exit(2);
}
const { SIZE: size, RUNS: runs } = settings.data;
const rows = new Set(settings.data.ROWS);
const machine = `${cpus()[0].model}, ${availableParallelism()} ${arch()} cores, Node ${process.version}`;
const caption = `${size.toLocaleString('en')} slots on ${machine}`;
const note = (text) => console.error(`[${process.uptime().toFixed(0).padStart(4)} s] ${text}`);
const plan = { size, runs, rows, note };

note(caption);
const measured = await measureAccount(plan);
for (const [row, [measure, ...tools]] of Object.entries(MEASURES)) {
  const missing = tools.filter((tool) => !has(tool));
  if (rows.has(row) && missing.length > 0) note(`The row ${row} needs ${missing.join(' and ')}`);
  else if (rows.has(row)) Object.assign(measured, await measure(plan));
}
const entries = judge(measured);

mkdirSync(assetPath('localdata'), { recursive: true });
const records = entries.map((entry) => ({ ...entry, size, runs, machine }));
writeFileSync(assetPath('localdata/bench.json'), `${JSON.stringify(records, null, 2)}\n`);
writeFileSync(assetPath('localdata/bench.svg'), chart(entries, caption));
note('Wrote localdata/bench.json and localdata/bench.svg');
console.log(`\n${caption}\n\n${table(entries)}`);
