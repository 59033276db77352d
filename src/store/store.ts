import { Cache } from '../chain/cache.js';
import { frozen, getOrAdd } from '../chain/collections.js';
import type { Connection, Request } from './connection.js';
import type { Params } from './parameters.js';

type RequestOptions = Pick<Request, 'id' | 'into' | 'long' | 'settings' | 'signal'>;
type Condition = { key: string; value: unknown };
type RecordOptions = Pick<Request, 'id'> & { onlyIf?: Condition };

/** The clause of an INSERT ... SELECT that writes nothing unless a record has this value. */
export const guardOf = ({ key, value }: Condition) => ({
  where: 'WHERE (SELECT argMax(value, version) FROM meta WHERE key = {other:String}) = {expected:String}',
  params: { other: key, expected: JSON.stringify(value) },
});

/** Records by their text. That of a wide run is read several times for each checkpoint, and seldom changes. */
const records = new Cache<{ value: unknown; bytes: number }>(({ bytes }) => 3 * bytes + 100, 8);
const parseRecord = (text: string): unknown =>
  getOrAdd(records, text, () => ({ value: frozen(JSON.parse(text)), bytes: text.length })).value;

interface Handle {
  signal?: AbortSignal;
  /** Brings a database of an earlier release up to date. Without it, such a database is read as it is. */
  migrate?(store: Store): Promise<void>;
}

/** One database. Values reach a statement only as bound parameters or as row data. */
export class Store {
  constructor(
    readonly connection: Connection,
    readonly database: string,
    readonly handle: Handle = {},
  ) {}

  get home(): string {
    return this.connection.settings.home;
  }

  /** Another database of the same engine. */
  sibling(database: string): Store {
    return database === this.database ? this : new Store(this.connection, database, this.handle);
  }

  /** The same database, through a handle whose statements fail, and stop running, once `signal` is aborted. */
  until(signal: AbortSignal): Store {
    return new Store(this.connection, this.database, { ...this.handle, signal });
  }

  /** The same database, through a handle that starts no migration. */
  asItIs(): Store {
    return new Store(this.connection, this.database, { signal: this.handle.signal });
  }

  /** The reply to a query that names its own format. A read is safe to repeat, so one outage is retried. */
  async bytes(query: string, params?: Params, options?: RequestOptions): Promise<Buffer> {
    return this.connection.sendRepeatable(this.#request(query, params, options));
  }

  async rows<Row>(query: string, params?: Params, options?: RequestOptions): Promise<Row[]> {
    const reply = await this.bytes(`${query}\nFORMAT JSONEachRow`, params, options);
    const lines = reply.toString().split('\n').slice(0, -1);
    return lines.map((line) => JSON.parse(line) as Row);
  }

  /** The one column of a query, in its order. Thousands of values are read several times as fast as with `rows`. */
  async names(query: string, params?: Params): Promise<string[]> {
    const reply = await this.bytes(`${query}\nFORMAT JSONCompactColumns`, params);
    return (JSON.parse(reply.toString()) as string[][])[0] ?? [];
  }

  async run(query: string, params?: Params, options?: RequestOptions): Promise<void> {
    await this.connection.send(this.#request(query, params, options));
  }

  /** Runs an INSERT that ends with its format, with `body` as the rows. */
  async insert(query: string, body: Uint8Array, params?: Params, options?: RequestOptions): Promise<void> {
    await this.connection.send({ ...this.#request(query, params, options), body });
  }

  async readRecords(keys: readonly string[]): Promise<unknown[]> {
    // A record is JSON of one line, and that of a wide run is too long to escape and parse a second time.
    const query = `SELECT key, value FROM meta WHERE key IN {keys:Array(String)}
      ORDER BY version DESC, value FORMAT TabSeparatedRaw`;
    const lines = (await this.bytes(query, { keys })).toString().split('\n');
    const textOf = (key: string) => lines.find((line) => line.startsWith(`${key}\t`))?.slice(key.length);
    return keys.map((key) => parseRecord(textOf(key) ?? 'null') ?? undefined);
  }

  async readRecord<Value>(key: string): Promise<Value | undefined> {
    return (await this.readRecords([key]))[0] as Value | undefined;
  }

  /** Writing null removes the record. With `onlyIf`, nothing is written unless that other record has that value. */
  async writeRecord(key: string, value: unknown, { onlyIf, id }: RecordOptions = {}): Promise<void> {
    const guard = onlyIf && guardOf(onlyIf);
    const query = `INSERT INTO meta
      SELECT {key:String}, value, (SELECT max(version) + 1 FROM meta WHERE key = {key:String})
      FROM input('value String') ${guard?.where ?? ''} FORMAT RawBLOB`;
    const params = { key, ...guard?.params };
    await this.insert(query, Buffer.from(JSON.stringify(value)), params, { id });
  }

  #request(query: string, params?: Params, options?: RequestOptions): Request {
    return { query, params, database: this.database, signal: this.handle.signal, ...options };
  }
}
