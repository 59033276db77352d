import { RefusedError } from '../chain/errors.js';
import { redact } from '../chain/secrets.js';
import { statement } from './statement.js';
import type { Store } from './store.js';

const OLDEST_SERVER = '25.8';
const MANUAL = 'See the replicas in docs/reference/server.md.';

export interface DatabaseTerms {
  /** For a database that can be lost. It may be made on one replica beside a Replicated one, and this is called then. */
  ifLocal?(): void;
}

interface Survey {
  version: string;
  engines: Record<string, string>;
}

/** Creates the database unless it exists, and tells whether its tables have to be replicated ones. */
export async function createDatabase(store: Store, { ifLocal }: DatabaseTerms = {}): Promise<{ replicated: boolean }> {
  const { connection, database } = store;
  const names = [database, connection.settings.database, connection.settings.checkpointDatabase ?? database];
  const reply = await connection.send({ query: statement('store/survey'), params: { names } });
  const { version, engines } = JSON.parse(String(reply)) as Survey;
  // An older server would take the tables and the blocks, and fail only at the first checkpoint.
  if (version.localeCompare(OLDEST_SERVER, 'en', { numeric: true }) < 0) {
    throw new RefusedError(
      'old_server',
      `${connection.name} is version ${redact(version)}, and evm-state needs ${OLDEST_SERVER} or later. Upgrade it.`,
    );
  }
  if (Object.hasOwn(engines, database)) {
    const replicated = engines[database] === 'Replicated';
    if (replicated) await assertQuorumPossible(store);
    return { replicated };
  }
  const beside = names.find((name) => engines[name] === 'Replicated');
  if (beside && !ifLocal) {
    throw new RefusedError(
      'bad_replication',
      `The database ${beside} is Replicated, but ${database} does not exist, and evm-state could create it on this replica only. Create it on every replica as you did ${beside}, then run the command again. ${MANUAL}`,
    );
  }
  if (beside) ifLocal?.();
  // The server's own choice of engine: Atomic, or Shared in ClickHouse Cloud.
  await connection.send({ query: 'CREATE DATABASE IF NOT EXISTS {database:Identifier}', params: { database } });
  return { replicated: false };
}

/** An insert waits for another replica to confirm it, even if there is none. Each shard would hold rows of its own. */
async function assertQuorumPossible(store: Store): Promise<void> {
  const query = 'SELECT count() AS replicas FROM system.clusters WHERE cluster = currentDatabase() GROUP BY shard_num';
  const shards = await store.rows<{ replicas: number }>(query);
  const replicas = shards[0]?.replicas ?? 0;
  if (shards.length === 1 && replicas > 1) return;
  const [found, step] =
    shards.length > 1
      ? [`${shards.length} shards`, 'Create it again with the same shard name on every server']
      : [replicas === 1 ? 'only one replica' : 'no replica that is ready', 'Create it on another server too'];
  throw new RefusedError(
    'bad_replication',
    `The Replicated database ${store.database} has ${found}, and evm-state needs one shard with two replicas or more. ${step}, then run the command again. ${MANUAL}`,
  );
}
