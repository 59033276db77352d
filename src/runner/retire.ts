import { rm } from 'node:fs/promises';
import { type Lock, withLock } from '../store/lock.js';
import { DROP_ANY_SIZE } from '../store/query-settings.js';
import { databaseUuid } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { blockWriteId } from './block-rows.js';
import { highestBlock } from './history.js';
import { findStateDir } from './open-run.js';
import { claimPrunedHistory } from './pruned-history.js';
import { defaultStateDir, frozenPackagePath, type RunRecord, readRunFile, runFilePath } from './run.js';

/** A run that a kill left half recorded or half retired: it has no blocks, and only one of its two records. */
export async function interruptedRun(store: Store, stored: RunRecord | undefined): Promise<RunRecord | undefined> {
  const state_dir = defaultStateDir(store);
  const run = stored ?? (await readRunFile(state_dir));
  if (!run || (stored && (await findStateDir(store, stored)))) return undefined;
  if (run.database_uuid !== (await databaseUuid(store)) || (await highestBlock(store))) return undefined;
  return stored ?? { ...run, state_dir };
}

/**
 * Ends a stopped run and drops its history, so that the database can take another. Its record goes last.
 * `dropFolded` removes what a bootstrap folded the history into, once the floor no longer names it.
 */
export function retireRun(
  store: Store,
  run: RunRecord,
  dropFolded?: (store: Store, lock: Lock) => Promise<void>,
): Promise<void> {
  return withLock(store, 'writer', () =>
    withLock(store, 'history', async (lock) => {
      await claimPrunedHistory(store, lock);
      await store.run('TRUNCATE TABLE state_blocks', {}, { id: blockWriteId(store), ...DROP_ANY_SIZE });
      await Promise.all(
        [runFilePath(run.state_dir), frozenPackagePath(run.state_dir)].map((path) => rm(path, { force: true })),
      );
      await store.writeRecord('floor', null);
      await dropFolded?.(store, lock);
      for (const key of ['activity', 'run']) await store.writeRecord(key, null);
    }),
  );
}
