import { findRun } from '../../runner/run.js';
import { hasSchema } from '../../store/schema.js';
import type { Store } from '../../store/store.js';

/** A sync on a node without traces has no run to record this. */
const KEY = 'checkpoint_database';

/** Where a database's checkpoints are: as the settings say, else as its run or its last sync records, else in the database itself. */
export async function checkpointStore(store: Store): Promise<Store> {
  const name =
    store.connection.settings.checkpointDatabase ??
    (await findRun(store))?.checkpoint_database ??
    ((await hasSchema(store)) ? await store.readRecord<string>(KEY) : undefined);
  return store.sibling(name ?? store.database);
}

/** So that a later sync without the flag does not start afresh, and lose what the destination asks of its blocks. */
export async function rememberCheckpointStore(store: Store, { database }: Store): Promise<void> {
  if (store.connection.settings.checkpointDatabase === undefined) return;
  if (((await store.readRecord(KEY)) ?? store.database) !== database) await store.writeRecord(KEY, database);
}
