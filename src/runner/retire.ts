import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { withLock } from '../store/lock.js';
import type { Store } from '../store/store.js';
import { blockWriteId } from './block-rows.js';
import { runFilePath } from './run.js';
import type { RunRecord } from './run-record.js';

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
        [runFilePath(run.state_dir), join(run.state_dir, 'package.spkg')].map((path) => rm(path, { force: true })),
      );
      for (const key of ['floor', 'activity', 'run']) await store.writeRecord(key, null);
    }),
  );
}
