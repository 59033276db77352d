import { type Progress, SILENT } from '../chain/progress.js';
import { Connection } from '../store/connection.js';
import { resolveSettings, type StoreOptions } from '../store/settings.js';
import { Store } from '../store/store.js';

/**
 * A handle on a database. It connects on first use; `store.connection.close()` ends that.
 * A database of an earlier release is migrated when it is first read, which `progress` is told of.
 */
export function openStore(options: StoreOptions = {}, progress: Progress = SILENT): Store {
  const settings = resolveSettings(options);
  const migrate = async (store: Store) => (await import('./migrate.js')).migrate(store, progress);
  return new Store(new Connection(settings), settings.database, { migrate });
}
