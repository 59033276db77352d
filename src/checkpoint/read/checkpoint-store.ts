import { findRun } from '../../runner/run.js';
import type { Store } from '../../store/store.js';

/** Where a database's checkpoints are: as the settings say, else as its run records, else in the database itself. */
export async function checkpointStore(store: Store): Promise<Store> {
  const name = store.connection.settings.checkpointDatabase ?? (await findRun(store))?.checkpoint_database;
  return name === undefined ? store : store.sibling(name);
}
