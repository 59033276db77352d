import { readdirSync } from 'node:fs';
import { RefusedError } from '../chain/errors.js';
import { redact } from '../chain/secrets.js';
import { assetPath } from '../disk/assets.js';
import { serverErrorType } from './database-error.js';
import { statement } from './statement.js';
import type { Store } from './store.js';

export const SCHEMA_VERSION = 2;
const OLDEST_SERVER = '25.8';

/** On every table: an insert or a merge is on disk before it counts, and replaced parts go soon after. */
const DURABLE = `fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
  old_parts_lifetime = 10, cleanup_delay_period = 5, max_cleanup_delay_period = 30, cleanup_delay_period_random_add = 2`;

/** One command asks many times in a row, so a schema that was seen this recently is taken to be there still. */
const REMEMBER_MS = 1000;
const seenAt = new WeakMap<Store, number>();

/** A record of the database, and whether it holds evm-state's tables at all. One from a newer release is refused, and one from an older migrated. */
export async function readVersioned<Value>(store: Store, key: string): Promise<{ exists: boolean; value?: Value }> {
  seenAt.delete(store);
  const [version, value] = await store.readRecords(['schema_version', key]).catch((error) => {
    if (serverErrorType(error) === 'UNKNOWN_DATABASE' || serverErrorType(error) === 'UNKNOWN_TABLE') return [];
    throw error;
  });
  if (version === undefined) return { exists: false };
  if ((version as number) > SCHEMA_VERSION) {
    throw new RefusedError(
      'newer_schema',
      `The database ${store.database} has schema version ${version}, and this evm-state knows only version ${SCHEMA_VERSION}. Upgrade evm-state.`,
    );
  }
  if ((version as number) < SCHEMA_VERSION) await store.handle.migrate?.(store);
  seenAt.set(store, Date.now());
  return { exists: true, value: value as Value | undefined };
}

export async function hasSchema(store: Store, rememberMs = REMEMBER_MS): Promise<boolean> {
  if (Date.now() - (seenAt.get(store) ?? Number.NEGATIVE_INFINITY) < rememberMs) return true;
  return (await readVersioned(store, 'schema_version')).exists;
}

/** Creates whatever is missing. The version is recorded last, so an interrupted call is finished by the next. */
export async function ensureSchema(store: Store): Promise<void> {
  if (await hasSchema(store, 0)) return;
  await assertRecentServer(store);
  const params = { database: store.database };
  await store.connection.send({ query: 'CREATE DATABASE IF NOT EXISTS {database:Identifier} ENGINE = Atomic', params });
  const tables = await store.rows<{ name: string }>('SHOW TABLES');
  if (tables.length > 0 && !tables.some((table) => table.name === 'meta')) {
    throw new RefusedError(
      'foreign_database',
      `The database ${store.database} holds tables that evm-state did not make. Choose another with --database.`,
    );
  }
  // A first command of an earlier release that was interrupted may have left tables of its own.
  if (tables.length > 0) await store.handle.migrate?.(store);
  await createTables(store);
  await store.writeRecord('schema_version', SCHEMA_VERSION);
}

/** Creates the tables and views that are missing. */
export async function createTables(store: Store, { replacesViews = false } = {}): Promise<void> {
  for (const file of readdirSync(assetPath('sql/schema')).sort()) {
    const definition = withDurability(statement(`schema/${file.replace(/\.sql$/, '')}`));
    await store.run(replacesViews ? definition.replace('VIEW IF NOT EXISTS', 'OR REPLACE VIEW') : definition);
  }
}

/** An older server would take the tables and the blocks, and fail only at the first checkpoint. */
async function assertRecentServer({ connection }: Store): Promise<void> {
  const version = String(await connection.send({ query: 'SELECT version() FORMAT RawBLOB' }));
  if (version.localeCompare(OLDEST_SERVER, 'en', { numeric: true }) >= 0) return;
  throw new RefusedError(
    'old_server',
    `${connection.name} is version ${redact(version)}, and evm-state needs ${OLDEST_SERVER} or later. Upgrade it.`,
  );
}

function withDurability(definition: string): string {
  if (!definition.includes('CREATE TABLE')) return definition;
  return `${definition}${definition.includes('\nSETTINGS') ? ',' : 'SETTINGS'} ${DURABLE}`;
}

/** The identity that ClickHouse gave the database. Dropping and creating it again gives another. */
export async function databaseUuid(store: Store): Promise<string> {
  const [row] = await store.rows<{ uuid: string }>('SELECT uuid FROM system.databases WHERE name = currentDatabase()');
  return row?.uuid ?? '';
}
