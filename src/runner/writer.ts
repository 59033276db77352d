import { RefusedError } from '../chain/errors.js';
import { type Lock, withSchemaAndLock } from '../store/lock.js';
import { takeOwnership } from '../store/owner.js';
import { databaseUuid, ensureSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { type OpenRun, planRun, type RunOptions, saveRun } from './open-run.js';
import { findRun } from './run.js';

/** A run whose writer lock is held. */
export interface Writer extends OpenRun {
  store: Store;
  lock: Lock;
  /** Records a new run. That waits for its first block, so a command with a mistyped endpoint or chain binds nothing. */
  save(): Promise<void>;
  /** Checks that the database is still the one that the run was recorded in, and that the run is still this process's. */
  assertCurrent(): Promise<void>;
}

/** Starts, resumes or adopts the run, and calls `work` as its only writer. */
export async function withWriter<T>(
  store: Store,
  options: RunOptions,
  work: (writer: Writer) => Promise<T>,
): Promise<T> {
  if (options.adopt) {
    // Only its owner migrates a database.
    await ensureSchema(store.asItIs());
    await planRun(store.asItIs(), options);
    await takeOwnership(store);
  }
  return withSchemaAndLock(store, 'writer', async (lock) => {
    const { unsaved, ...open } = await planRun(store, options);
    let saved = !unsaved;
    const save = async (): Promise<void> => {
      if (!saved) await saveRun(store, open);
      saved = true;
    };
    const assertCurrent = async (): Promise<void> => {
      const recorded = saved ? await findRun(store) : open.run;
      if (recorded?.run_id !== open.run.run_id || (await databaseUuid(store)) !== open.run.database_uuid) {
        throw new RefusedError(
          'replaced_database',
          `The database ${store.database} was dropped or replaced while the run was writing to it. Restore it, or start a new run.`,
        );
      }
      await lock.assertHeld();
    };
    if (options.adopt) await save();
    return work({ ...open, store, lock, save, assertCurrent });
  });
}
