import { readdirSync } from 'node:fs';
import { RefusedError } from '../chain/errors.js';
import { assetPath } from '../disk/assets.js';
import { createDatabase, type DatabaseTerms } from './create-database.js';
import { isMissing } from './database-error.js';
import { statement } from './statement.js';
import type { Store } from './store.js';

export const SCHEMA_VERSION = 2;

/**
 * On every table: an insert or a merge is on disk before it counts, and replaced parts go soon after. An insert is never
 * dropped for repeating an earlier one, for which no one query setting serves on every version.
 */
const TABLE_SETTINGS = `fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1,
  old_parts_lifetime = 10, cleanup_delay_period = 5, max_cleanup_delay_period = 30, cleanup_delay_period_random_add = 2,
  replicated_deduplication_window = 0, non_replicated_deduplication_window = 0`;

/** One command asks many times in a row, so a schema that was seen this recently is taken to be there still. */
const REMEMBER_MS = 1000;
const seenAt = new WeakMap<Store, number>();

/** A record of the database, and whether it holds evm-state's tables at all. One from a newer release is refused, and one from an older migrated. */
export async function readVersioned<Value>(store: Store, key: string): Promise<{ exists: boolean; value?: Value }> {
  seenAt.delete(store);
  const [version, value] = await store.readRecords(['schema_version', key]).catch((error) => {
    if (isMissing(error)) return [];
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
export async function ensureSchema(store: Store, terms?: DatabaseTerms): Promise<void> {
  if (await hasSchema(store, 0)) return;
  const { replicated } = await createDatabase(store, terms);
  const tables = await store.rows<{ name: string }>('SHOW TABLES');
  if (tables.length > 0 && !tables.some((table) => table.name === 'meta')) {
    throw new RefusedError(
      'foreign_database',
      `The database ${store.database} holds tables that evm-state did not make. Choose another with --database.`,
    );
  }
  // A first command of an earlier release that was interrupted may have left tables of its own.
  if (tables.length > 0) await store.handle.migrate?.(store);
  await createTables(store, { replicated });
  await store.writeRecord('schema_version', SCHEMA_VERSION);
}

/** Creates the tables and views that are missing. */
export async function createTables(store: Store, { replacesViews = false, replicated = false } = {}): Promise<void> {
  for (const file of readdirSync(assetPath('sql/schema')).sort()) {
    const definition = completed(statement(`schema/${file.replace(/\.sql$/, '')}`), replicated);
    await store.run(replacesViews ? definition.replace('VIEW IF NOT EXISTS', 'OR REPLACE VIEW') : definition);
  }
}

/** ClickHouse Cloud puts its own engines in the place of the plain ones. A Replicated database has to be told. */
function completed(definition: string, replicated: boolean): string {
  if (!definition.includes('CREATE TABLE')) return definition;
  const table = replicated ? definition.replace('\nENGINE = ', '$&Replicated') : definition;
  return `${table}${table.includes('\nSETTINGS') ? ',' : 'SETTINGS'} ${TABLE_SETTINGS}`;
}

/** The identity that ClickHouse gave the database. Dropping and creating it again gives another. */
export async function databaseUuid(store: Store): Promise<string> {
  const [row] = await store.rows<{ uuid: string }>('SELECT uuid FROM system.databases WHERE name = currentDatabase()');
  return row?.uuid ?? '';
}
