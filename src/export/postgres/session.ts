import { pipeline } from 'node:stream/promises';
import pg from 'pg';
import copyStreams from 'pg-copy-streams';
import {
  BudgetError,
  codeOf,
  EvmStateError,
  InputError,
  messageOf,
  RefusedError,
  UnreachableError,
} from '../../chain/errors.js';
import { describeEndpoint } from '../../chain/secrets.js';

const CONNECT_MS = 10_000;
/** SQLSTATEs that pass with time: a lost connection, a deadlock, load, a shutdown, and a standby during a failover. */
const PASSING = /^(08|40|53[234]|55P03|57P0|25006|25P03)/;

/** A URL without a host names a socket, and may still have a user. */
const parse = (text: string): URL | null => URL.parse(text) ?? URL.parse(text.replace('@/', '@localhost/'));

/** The server of a PostgreSQL URL, as it may be shown. */
function describePostgres(text: string): string {
  const url = parse(text);
  // Either is the rest of a password, which has ended the URL's host early.
  const isCut = url?.hash || url?.pathname.includes('@') || (!url?.username && /^\?[^=]*@/.test(url?.search ?? ''));
  if (url && /^postgres(ql)?:\/\//.test(text) && !isCut) return describeEndpoint(url);
  throw new InputError(
    'bad_postgres_url',
    'The URL of PostgreSQL is not valid. Write it like postgres://USER:PASSWORD@HOST:5432/DATABASE, and percent-encode a /, ? or # in the password.',
  );
}

function explain(cause: unknown, server: string): EvmStateError {
  const text = (messageOf(cause) || String(codeOf(cause))).replace(/\.?$/, '.');
  const state = cause instanceof pg.DatabaseError ? (cause.code ?? '') : undefined;
  const where = `PostgreSQL at ${server}`;
  if (/^(28|3D)/.test(state ?? '') || /^SASL|SSL|certificate/.test(state === undefined ? text : '')) {
    const next = "Check the URL's user, password, database and sslmode.";
    const why = text.includes('password must be a') ? 'it wants a password, and none was given.' : text;
    return new UnreachableError('postgres_login', `Cannot log in to ${where}: ${why} ${next}`, { cause });
  }
  if (state === undefined || PASSING.test(state)) {
    const next = 'Check that it runs and takes writes. The tables are at a whole checkpoint.';
    return new UnreachableError('postgres_unreachable', `${where} is not available: ${text} ${next}`, { cause });
  }
  if (state === '53100') {
    return new BudgetError('disk_full', `The disk of ${where} is full. Free some space, then run the command again.`);
  }
  const next = /^(42501|3F000)/.test(state)
    ? 'The user needs USAGE and CREATE on the schema and TEMPORARY on the database, and must own the tables.'
    : 'If you have altered the tables, undo that or drop them.';
  return new RefusedError('postgres_refused', `${where} refused the request: ${text} ${next}`, { cause });
}

/** One connection to PostgreSQL, whose failures are named. Closing it undoes an open transaction. */
export class Session {
  private constructor(
    private readonly client: pg.Client,
    private readonly server: string,
  ) {}

  static async open(url: string): Promise<Session> {
    const server = describePostgres(url);
    let client: pg.Client;
    try {
      client = new pg.Client({
        // So that `sslmode` means what it does to psql.
        connectionString: `${url}${url.includes('?') ? '&' : '?'}uselibpqcompat=true`,
        fallback_application_name: 'evm-state mirror',
        connectionTimeoutMillis: CONNECT_MS,
        keepAlive: true,
        keepAliveInitialDelayMillis: CONNECT_MS,
      });
    } catch (cause) {
      // The file's name is part of the URL, and so is hidden.
      const next = codeOf(cause) === 'ENOENT' ? '. Check the paths in its sslrootcert, sslcert and sslkey.' : '';
      throw new InputError('bad_postgres_url', `Cannot use the URL of PostgreSQL: ${messageOf(cause)}${next}`);
    }
    // A connection that is lost while idle fails its next statement.
    client.on('error', () => {});
    const session = new Session(client, server);
    await client.connect().catch(async (cause) => {
      await session.close();
      throw explain(cause, server);
    });
    return session;
  }

  async rows<Row extends object>(text: string, ...values: unknown[]): Promise<Row[]> {
    const result = await this.client.query<Row>(text, values).catch((cause) => {
      throw explain(cause, this.server);
    });
    return result.rows;
  }

  /** Sends lines in COPY's text format to `target`, a table with its columns, and counts them. */
  async copy(target: string, lines: AsyncIterable<Uint8Array | string>): Promise<number> {
    const stream = this.client.query(copyStreams.from(`COPY ${target} FROM STDIN`));
    let readFailure: unknown;
    async function* watched() {
      try {
        yield* lines;
      } catch (error) {
        readFailure = error;
        throw error;
      }
    }
    await pipeline(watched(), stream).catch((cause) => {
      throw cause === readFailure || cause instanceof EvmStateError ? cause : explain(cause, this.server);
    });
    return stream.rowCount;
  }

  close(): Promise<void> {
    return this.client.end();
  }
}
