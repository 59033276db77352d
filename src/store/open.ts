import { Connection } from './connection.js';
import { resolveSettings, type StoreOptions } from './settings.js';
import { Store } from './store.js';

/** A handle on a database. It connects on first use; `store.connection.close()` ends that. */
export function openStore(options: StoreOptions = {}): Store {
  const settings = resolveSettings(options);
  return new Store(new Connection(settings), settings.database);
}
