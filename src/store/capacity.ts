import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { currentExports, readLedger } from '../disk/ledger.js';
import { scratchBytes } from '../disk/scratch-file.js';
import { statement } from './statement.js';
import type { Store } from './store.js';

export interface Capacity {
  budget_bytes: number;
  /** The databases, the work space and the exports. */
  used_bytes: number;
  /** What one background merge may need on top of that. */
  merge_headroom_bytes: number;
  /** The budget less those two. */
  available_bytes: number;
  /** Parts that were merged or dropped, and leave the disk within a minute. The headroom stands for them. */
  replaced_bytes: number;
  /** Free on ClickHouse's disk. */
  free_disk_bytes: number;
  database_bytes: number;
  work_bytes: number;
  export_bytes: number;
  tables: { database: string; table: string; bytes: number; rows: number; parts: number }[];
  exports: { path: string; bytes: number }[];
}

type TableSize = Capacity['tables'][number] & { merge_bytes: number; replaced_bytes: number };

/** The size of a file or folder. Whatever vanishes meanwhile counts as nothing. */
async function sizeOf(path: string): Promise<number> {
  const stats = await lstat(path).catch(() => undefined);
  if (!stats?.isDirectory()) return stats?.size ?? 0;
  const names = await readdir(path).catch(() => []);
  return sum(await Promise.all(names.map((name) => sizeOf(join(path, name)))));
}

const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

/** Measures this home's use of the disk: the databases that it owns or has open, its work space and its exports. */
export async function measureCapacity({ connection, database, home }: Store): Promise<Capacity> {
  const databases = [database, ...(await readLedger(home, 'databases'))];
  const [reply, work, exports] = await Promise.all([
    connection.send({ query: statement('store/table-sizes'), params: { databases } }),
    Promise.all(['work', 'runs', 'engine/data/tmp'].map((name) => sizeOf(join(home, name)))),
    Promise.all((await currentExports(home)).map(async (path) => ({ path, bytes: await sizeOf(path) }))),
  ]);
  const { sizes, free } = JSON.parse(String(reply)) as { sizes: TableSize[]; free: number };
  const parts = {
    database_bytes: sum(sizes.map(({ bytes }) => bytes)),
    work_bytes: sum(work) + scratchBytes(home),
    export_bytes: sum(exports.map(({ bytes }) => bytes)),
  };
  const { budgetBytes } = connection.settings;
  const used = sum(Object.values(parts));
  const headroom = Math.max(0, ...sizes.map(({ merge_bytes }) => merge_bytes));
  return {
    budget_bytes: budgetBytes,
    used_bytes: used,
    merge_headroom_bytes: headroom,
    available_bytes: budgetBytes - used - headroom,
    replaced_bytes: sum(sizes.map(({ replaced_bytes }) => replaced_bytes)),
    free_disk_bytes: free,
    ...parts,
    tables: sizes.map(({ merge_bytes: _merge, replaced_bytes: _replaced, ...table }) => table),
    exports: exports.filter(({ bytes }) => bytes > 0),
  };
}
