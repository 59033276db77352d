import { rm } from 'node:fs/promises';
import { withLock } from '../store/lock.js';
import { databaseUuid } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { blockWriteId } from './block-rows.js';
import { highestBlock } from './history.js';
import { defaultStateDir, findRun, frozenPackagePath, readRunFile, runFilePath } from './run.js';
import type { RunRecord } from './run-record.js';

/** A run that a kill left half recorded or half retired: it has no blocks, and only one of its two records. */
export async function interruptedRun(store: Store): Promise<RunRecord | undefined> {
  const stored = await findRun(store);
  const filed = await readRunFile(stored?.state_dir ?? defaultStateDir(store));
  const run = stored ?? filed;
  if (!run || (stored && filed)) return undefined;
  return run.database_uuid === (await databaseUuid(store)) && !(await highestBlock(store)) ? run : undefined;
}

/** Ends a stopped run and drops its history, so that the database can take another. Its record goes last. */
export function retireRun(store: Store, run: RunRecord): Promise<void> {
  return withLock(store, 'writer', () =>
    withLock(store, 'history', async (lock) => {
      await lock.assertHeld();
      await store.run(
        'TRUNCATE TABLE state_blocks',
        {},
        { id: blockWriteId(store), long: true, settings: { max_table_size_to_drop: '0' } },
      );
      await Promise.all(
        [runFilePath(run.state_dir), frozenPackagePath(run.state_dir)].map((path) => rm(path, { force: true })),
      );
      for (const key of ['floor', 'activity', 'run']) await store.writeRecord(key, null);
    }),
  );
}
