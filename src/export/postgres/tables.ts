// The mirror's tables: whose they are, and which checkpoint they hold.
import pg from 'pg';
import type { Checkpoint } from '../../catalog/manifest.js';
import { InputError, RefusedError } from '../../chain/errors.js';
import { quote } from '../../chain/hex.js';
import { statement } from '../../store/statement.js';
import type { Session } from './session.js';

const TABLES = ['accounts', 'storage', 'code', 'blocks'];
/** The comment on each table that a mirror has made. No other table is ever written. */
const MARK = 'evm-state mirror, version 1';
const MAX_NAME_BYTES = 63;

/** The ClickHouse database of the checkpoints. */
export interface Origin {
  source_database: string;
  source_uuid: string;
}

export interface Position extends Origin {
  snapshot_id: string;
  chain_id: string;
}

export function parseSchema(name: string): string {
  // PostgreSQL would cut a longer name short, and so could reach another schema.
  if (name.trim() !== '' && Buffer.byteLength(name) <= MAX_NAME_BYTES && !name.startsWith('pg_')) return name;
  throw new InputError(
    'bad_schema',
    `${quote(name)} is not a usable schema name. Give 1 to ${MAX_NAME_BYTES} bytes that do not begin with pg_.`,
  );
}

/**
 * Begins a transaction in which only this mirror writes the tables, and makes those that are missing. It gives their
 * schema, and whether all were there. `onWait` is called if another mirror has the turn.
 */
export async function takeTurn(session: Session, chosen: string | undefined, onWait: () => void) {
  // Each statement must see what the mirror before this one committed. One that hangs loses its turn.
  await session.rows(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; SET LOCAL jit = off;
    SET LOCAL idle_in_transaction_session_timeout = '5min'`);
  const [current] = await session.rows<{ name: string | null }>('SELECT current_schema() AS name');
  const schema = chosen ?? current?.name;
  if (!schema) throw new InputError('bad_schema', "No schema of the user's search path exists. Give --schema NAME.");
  const lock = "(hashtext('evm-state mirror'), hashtext($1))";
  const [turn] = await session.rows<{ free: boolean }>(`SELECT pg_try_advisory_xact_lock${lock} AS free`, schema);
  if (!turn?.free) {
    onWait();
    await session.rows(`SELECT pg_advisory_xact_lock${lock}`, schema);
  }

  const ownTables = async (): Promise<string[]> => findOwnTables(session, schema, chosen === undefined);
  const present = await ownTables();
  const name = pg.escapeIdentifier(schema);
  // No other schema is left on the path, so no statement can reach a table of the same name in one.
  await session.rows(`SET LOCAL search_path = ${name}`);
  if (present.length === TABLES.length) return { schema, wereThere: true };
  // `IF NOT EXISTS` would need the right to create a schema even where it exists.
  const known = await session.rows('SELECT FROM pg_namespace WHERE nspname = $1', schema);
  if (known.length === 0) await session.rows(`CREATE SCHEMA ${name}`);
  for (const table of TABLES.filter((table) => !present.includes(table))) {
    await session.rows(statement(`export/table-${table}`));
    await session.rows(`COMMENT ON TABLE ${table} IS '${MARK}'`);
  }
  return { schema, wereThere: false };
}

async function findOwnTables(session: Session, schema: string, onSearchPath: boolean): Promise<string[]> {
  type Found = { name: string; schema: string; mark: string | null };
  const found = await session.rows<Found>(statement('export/find-tables'), TABLES, schema, onSearchPath);
  const foreign = found.filter((table) => table.mark !== MARK || table.schema !== schema);
  if (foreign.length === 0) return found.map(({ name }) => name);
  const names = foreign.map((table) => `${table.schema}.${table.name}`).join(', ');
  throw new RefusedError(
    'foreign_table',
    `PostgreSQL already has ${names}, which this mirror did not make. Nothing was changed. Give the mirror a schema of its own with --schema NAME.`,
  );
}

export async function readPosition(session: Session): Promise<Position | undefined> {
  const [position] = await session.rows<Position>(
    'SELECT snapshot_id, chain_id, source_database, source_uuid FROM blocks',
  );
  return position;
}

/** Two databases that wrote the same tables would undo each other's work at every step. */
export function assertSameOrigin(position: Position, origin: Origin, { chain_id }: Checkpoint): void {
  const isSameChain = Number(position.chain_id) === chain_id;
  if (isSameChain && position.source_uuid === origin.source_uuid) return;
  const [held, own] = [position, origin].map(({ source_database }) => quote(source_database));
  const other = held === own ? `another database that is also named ${held}` : `the database ${held}, not ${own}`;
  const what = isSameChain ? other : `chain ${position.chain_id}, not ${chain_id}`;
  throw new RefusedError(
    'foreign_mirror',
    `These tables mirror ${what}. Use other tables with --schema NAME, or replace what they hold with --resync.`,
  );
}

export async function writePosition(session: Session, origin: Origin, checkpoint: Checkpoint): Promise<void> {
  const { header, chain_id, finality, header_trust, snapshot_id } = checkpoint;
  const row = { ...header, chain_id, finality, header_trust, snapshot_id, ...origin };
  const columns = Object.keys(row).map(pg.escapeIdentifier).join();
  await session.rows('DELETE FROM blocks');
  await session.rows(
    `INSERT INTO blocks (${columns}) SELECT ${columns} FROM json_populate_record(NULL::blocks, $1)`,
    row,
  );
}
