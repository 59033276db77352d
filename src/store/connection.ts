import { randomUUID } from 'node:crypto';
import { unescape as decodeLeniently } from 'node:querystring';
import { getOrAdd } from '../chain/collections.js';
import { InputError } from '../chain/errors.js';
import { describeEndpoint, keepSecret } from '../chain/secrets.js';
import { httpUrl } from '../chain/urls.js';
import { explainDatabaseError, isOutage, serverErrorType } from './database-error.js';
import { connectEngine, type EngineConnection, syncSchema } from './engine/engine.js';
import { bind, type Form, type Params } from './parameters.js';
import { HEARTBEAT, QUERY_SETTINGS, type QuerySettings } from './query-settings.js';
import { Replication } from './replication.js';
import type { ServerSettings, StoreSettings } from './settings.js';
import { type Post, SocketPool } from './socket-pool.js';

const ORDINARY_TIMEOUT_MS = 120_000;
/** How long a statement is given to stop. Someone who interrupts a command is waiting for it to end. */
const CANCEL_MS = { interrupted: 2000, cutOff: 15_000 };

const CHANGES_SCHEMA = /^(--.*\n)*(CREATE|RENAME|DROP) /;

export interface Request {
  query: string;
  /** The database that unqualified names refer to. */
  database?: string;
  params?: Params;
  /** The rows of an INSERT. */
  body?: Uint8Array;
  /** A form with a table for this statement alone. It can be sent only once, so the request names no database. */
  form?: Form<AsyncIterable<Uint8Array | string>>;
  /** Memory for the reply, if it fits. Allocating large replies one after another keeps the garbage collector busy. */
  into?: Buffer;
  /** Two requests with one id never run at once. */
  id?: string;
  /** Work that grows with the data, and so has no deadline. */
  long?: boolean;
  settings?: QuerySettings;
  signal?: AbortSignal;
}

interface Session extends EngineConnection {
  /** By database. A statement that stops others names none, so it never waits for their sockets. */
  pools: Map<string | undefined, SocketPool>;
}

/** The way to one ClickHouse, embedded or not. It connects on first use, and again after an outage. */
export class Connection {
  /** The engine as messages name it. */
  readonly name: string;
  #session: Promise<Session> | undefined;
  readonly #longQueries = new Set<string>();
  readonly #settings: StoreSettings;
  readonly #replication = new Replication(async (name) => {
    const query = 'SELECT engine FROM system.databases WHERE name = {name:String} FORMAT RawBLOB';
    return String(await this.send({ query, params: { name } }));
  });

  constructor(settings: StoreSettings) {
    const { server } = settings;
    this.#settings = settings;
    this.name = server ? `ClickHouse at ${describeEndpoint(serverUrl(server))}` : 'the embedded ClickHouse';
  }

  /** They hold the password, so they are no field that logging a store would show. */
  get settings(): StoreSettings {
    return this.#settings;
  }

  /** Sends one statement and returns the whole reply. */
  async send(request: Request): Promise<Buffer> {
    const chunks: Buffer[] = [];
    const { into } = request;
    let filled = 0;
    for await (const chunk of this.stream(request)) {
      if (into && chunks.length === 0 && filled + chunk.length <= into.length) filled += chunk.copy(into, filled);
      else chunks.push(chunk);
    }
    const start = into?.subarray(0, filled);
    return start && chunks.length === 0 ? start : Buffer.concat(start ? [start, ...chunks] : chunks);
  }

  /** As `send`, for a statement that is safe to repeat: one outage is retried. */
  sendRepeatable(request: Request): Promise<Buffer> {
    return this.send(request).catch((error) => (isOutage(error) ? this.send(request) : Promise.reject(error)));
  }

  async *stream(request: Request): AsyncGenerator<Buffer> {
    this.#session ??= this.#connect();
    const session = this.#session;
    const stop = new AbortController();
    const abort = (): void => stop.abort();
    const deadline = request.long ? undefined : setTimeout(abort, ORDINARY_TIMEOUT_MS);
    request.signal?.addEventListener('abort', abort);
    const id = request.id ?? randomUUID();
    if (request.long) this.#longQueries.add(id);
    try {
      request.signal?.throwIfAborted();
      const { server } = this.settings;
      const { database } = request;
      const opened = await session;
      const pool = getOrAdd(opened.pools, database, () => new SocketPool(opened));
      const { fields, body, boundary } = encode(request, id);
      const attempt = (settings?: QuerySettings) => {
        const all = { ...QUERY_SETTINGS, ...settings, ...(request.long && server && HEARTBEAT), ...fields };
        return pool.post({ fields: all, body, boundary, signal: stop.signal });
      };
      yield* await (server && database ? this.#replication.send(database, stop.signal, attempt) : attempt());
      if (!server && CHANGES_SCHEMA.test(request.query)) await syncSchema(this.settings.home, database);
    } catch (cause) {
      // A server does not notice a lost connection, and would go on writing after the caller has cleaned up.
      const cutOff = this.settings.server && !request.id && serverErrorType(cause) === undefined;
      if (request.long && (request.signal?.aborted || cutOff)) {
        await this.cancel([id], request.signal?.aborted ? CANCEL_MS.interrupted : CANCEL_MS.cutOff).catch(() => {});
      }
      request.signal?.throwIfAborted();
      const late = stop.signal.aborted && new Error(`the statement took over ${ORDINARY_TIMEOUT_MS / 1000} seconds`);
      const error = explainDatabaseError(late || cause, this.name);
      if (isOutage(error) && !this.settings.server && this.#session === session) await this.close();
      throw error;
    } finally {
      clearTimeout(deadline);
      this.#longQueries.delete(id);
      request.signal?.removeEventListener('abort', abort);
    }
  }

  /** Stops this process's long statements, which ClickHouse would otherwise finish after the process has gone. */
  async cancel(ids = [...this.#longQueries], waitMs = CANCEL_MS.interrupted): Promise<void> {
    if (ids.length === 0) return;
    const query = 'KILL QUERY WHERE query_id IN {ids:Array(String)} SYNC';
    // Whatever cut the statement's connection may have taken the pooled ones with it.
    await this.sendRepeatable({ query, params: { ids }, signal: AbortSignal.timeout(waitMs) });
  }

  async close(): Promise<void> {
    const closing = this.#session;
    this.#session = undefined;
    const session = await closing?.catch(() => undefined);
    for (const pool of session?.pools.values() ?? []) pool.close();
    session?.release();
  }

  async #connect(): Promise<Session> {
    const { server, home } = this.settings;
    try {
      const target = server ? { ...withoutLoginInUrl(server), release() {} } : await connectEngine(home);
      keepSecret(target.password);
      return { ...target, pools: new Map() };
    } catch (error) {
      this.#session = undefined;
      throw error;
    }
  }
}

/** The statement is the body, unless rows or a form are. */
function encode(request: Request, id: string): Omit<Post, 'signal'> {
  const { database, params = {}, settings } = request;
  // Rows would begin with whatever space ends the statement. Without them, a user's statement may end in rows of its own.
  const statement = request.body ? request.query.trimEnd() : request.query;
  const { query, fields, form = request.form } = bind(statement, params, !request.body && !request.form);
  const data = form?.content ?? request.body;
  return {
    fields: { ...settings, ...fields, query_id: id, ...(database && { database }), ...(data && { query }) },
    body: data ?? query,
    boundary: form?.boundary,
  };
}

function serverUrl(server: ServerSettings): URL {
  const url = httpUrl(server.url);
  if (!url) {
    throw new InputError('bad_url', 'CH_HTTP_URL must be an http:// or https:// URL, such as http://127.0.0.1:8123.');
  }
  return url;
}

/** A login may be written into the URL, in either of the ways that ClickHouse accepts. */
function withoutLoginInUrl(server: ServerSettings): ServerSettings {
  const url = serverUrl(server);
  return {
    url: url.origin + url.pathname,
    username: decodeLeniently(url.username) || url.searchParams.get('user') || server.username,
    password: decodeLeniently(url.password) || url.searchParams.get('password') || server.password,
  };
}
