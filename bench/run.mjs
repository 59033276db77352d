// `make bench`: measures evm-state beside its peers, and writes localdata/bench.json and localdata/bench.svg.
// SIZE is the large account's slots, ROWS a list of the rows in targets.mjs, RUNS the repeats of each long measurement.
import { mkdirSync, writeFileSync } from 'node:fs';
import { arch, availableParallelism, cpus } from 'node:os';
import { z } from 'zod';
import { assetPath } from '../dist/disk/assets.js';
import { chart } from './chart.mjs';
import { table } from './report.mjs';
import { measureAccount } from './rows/account.mjs';
import { measureCalls } from './rows/calls.mjs';
import { measureIngest } from './rows/ingest.mjs';
import { measureMapper } from './rows/mapper.mjs';
import { measureStartup } from './rows/startup.mjs';
import { judge, ROWS } from './targets.mjs';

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
const entries = judge({
  ...(rows.has('startup') && (await measureStartup(plan))),
  ...(rows.has('calls') && (await measureCalls(plan))),
  ...(rows.has('mapper') && (await measureMapper(plan))),
  ...(rows.has('ingest') && (await measureIngest(plan))),
  ...(await measureAccount(plan)),
});

mkdirSync(assetPath('localdata'), { recursive: true });
const records = entries.map((entry) => ({ ...entry, size, runs, machine }));
writeFileSync(assetPath('localdata/bench.json'), `${JSON.stringify(records, null, 2)}\n`);
writeFileSync(assetPath('localdata/bench.svg'), chart(entries, caption));
note('Wrote localdata/bench.json and localdata/bench.svg');
console.log(`\n${caption}\n\n${table(entries)}`);
