// A pack is an immutable set of values by key. A checkpoint names a stack of them, in which the last pack with a key counts.
import { BinaryReader, BinaryWriter } from '@bufbuild/protobuf/wire';
import { Cache } from '../chain/cache.js';
import { frozen } from '../chain/collections.js';
import { flatHex, type Hex, toBytes } from '../chain/hex.js';
import { deleteRows } from '../store/deletion.js';
import type { Lock } from '../store/lock.js';
import type { Store } from '../store/store.js';
import type { LayerRef } from './manifest.js';

export type Pack<Value = unknown> = Map<string, Value>;

/** How one kind of pack spells a key and its value in a row. */
export interface Codec<Value> {
  encode(key: string, value: Value): [string, Uint8Array];
  /** Adds to the pack the value that lies between two offsets. */
  decode(pack: Pack<Value>, key: string, bytes: Buffer, start: number, end: number): void;
}

export const JSON_VALUES: Codec<object> = {
  encode: (key, value) => [key, Buffer.from(JSON.stringify(frozen(value)))],
  decode: (pack, key, bytes, start, end) => pack.set(key, frozen(JSON.parse(bytes.toString('utf8', start, end)))),
};

/** A value that is its own key, as a trie node is, is stored once. */
export const HEX_VALUES: Codec<Hex> = {
  encode: (key, value) => [key === value ? '' : key, toBytes(value)],
  decode(pack, key, bytes, start, end) {
    const value = flatHex(bytes.toString('hex', start, end));
    pack.set(key || value, value);
  },
};

interface Sized<Value = unknown> {
  pack: Pack<Value>;
  bytes: number;
}

/** So a process that has read one checkpoint reads only what the next one adds. */
const cache = new Cache<Sized>(({ pack, bytes }) => 2 * bytes + 100 * (pack.size + 1), 64, 300_000);

const cacheKey = ({ database }: Store, id: string): string => `${database} ${id}`;

/** Makes the next read of every pack go to the database. */
export const forgetPacks = (): void => cache.clear();

/** RowBinary spells a string as protobuf does. */
function readRow<Value>(reader: BinaryReader, reply: Buffer, packs: Sized<Value>[], codec: Codec<Value>): void {
  const target = packs[reply.readUInt16LE(reader.pos)] as Sized<Value>;
  reader.pos += 2;
  const keyEnd = reader.uint32() + reader.pos;
  const key = keyEnd > reader.pos ? reply.toString('utf8', reader.pos, keyEnd) : '';
  reader.pos = keyEnd;
  const length = reader.uint32();
  codec.decode(target.pack, key, reply, reader.pos, reader.pos + length);
  reader.pos += length;
  target.bytes += length;
}

/** Those of the packs that have all their rows, by id. */
export async function readPacks<Value>(
  store: Store,
  refs: readonly LayerRef[],
  codec: Codec<Value>,
): Promise<Map<string, Pack<Value>>> {
  const whole = new Map<string, Pack<Value>>();
  const wanted = new Map<string, Sized<Value> & { rows: number }>();
  for (const { id, rows } of refs) {
    const known = cache.get(cacheKey(store, id));
    if (known) whole.set(id, known.pack as Pack<Value>);
    else wanted.set(id, { rows, pack: new Map(), bytes: 0 });
  }
  if (wanted.size === 0) return whole;
  const query = `SELECT toUInt16(indexOf({ids:Array(String)}, pack) - 1), key, value
    FROM packs WHERE pack IN {ids:Array(String)} FORMAT RowBinary`;
  const reply = await store.bytes(query, { ids: [...wanted.keys()] });
  const filling = [...wanted.values()];
  for (const reader = new BinaryReader(reply); reader.pos < reader.len; ) readRow(reader, reply, filling, codec);
  for (const [id, read] of wanted) {
    if (read.pack.size !== read.rows) continue;
    cache.set(cacheKey(store, id), read);
    whole.set(id, read.pack);
  }
  return whole;
}

/** One value of one of these packs, for a key that has the same value wherever it stands. */
export async function readPacked(store: Store, ids: readonly string[], key: string): Promise<unknown> {
  const query =
    'SELECT value FROM packs WHERE pack IN {ids:Array(String)} AND key = {key:String} LIMIT 1 FORMAT RawBLOB';
  const bytes = await store.bytes(query, { ids, key });
  return bytes.length > 0 ? frozen(JSON.parse(bytes.toString())) : undefined;
}

/** Packs on their way into the database. */
export class PackWriter {
  readonly #rows = new BinaryWriter();
  readonly #added = new Map<string, Sized>();

  add<Value>(id: string, pack: Pack<Value>, codec: Codec<Value>): void {
    const name = Buffer.from(id);
    let bytes = 0;
    for (const entry of pack) {
      const [key, value] = codec.encode(...entry);
      this.#rows.bytes(name).bytes(Buffer.from(key)).bytes(value);
      bytes += value.length;
    }
    if (pack.size > 0) this.#added.set(id, { pack, bytes });
  }

  async write(store: Store): Promise<void> {
    if (this.#added.size === 0) return;
    await store.insert('INSERT INTO packs FORMAT RowBinary', this.#rows.finish());
    for (const [id, added] of this.#added) cache.set(cacheKey(store, id), added);
  }
}

/** A query for the columns `layer` and `rows`, of the packs among the parameter `layers`. */
export const COUNT_PACKS =
  'SELECT pack AS layer, count() AS rows FROM packs WHERE pack IN {layers:Array(String)} GROUP BY pack';

export function storedPacks(store: Store): Promise<string[]> {
  return store.names('SELECT pack FROM packs GROUP BY pack');
}

export function dropPacks(store: Store, ids: readonly string[], lock?: Lock): Promise<void> {
  return deleteRows(store, 'packs', 'pack', ids, lock);
}
