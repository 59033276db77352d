import { BinaryReader } from '@bufbuild/protobuf/wire';
import { pMapIterable } from 'p-map';
import { type Address, asBuffer } from '../../chain/hex.js';
import type { Params } from '../../store/parameters.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { totalRows } from './merge-plan.js';
import { overlay } from './overlay.js';
import { digits, PREFIXES, prefixesOf, ROWS_PER_READ, readLeaves, type Stack } from './read-leaves.js';

/** An account's leaves: all of them, or those of some ascending buckets. */
export interface Wanted extends Stack {
  depth: number;
  buckets?: readonly number[];
}

export const ACCOUNTS_PER_READ = 2500;
/** Above this, a statement of its own is a small part of what an account's rows cost. */
const SMALL_ROWS = 10_000;

const widthOf = ({ buckets, depth }: Wanted): number => PREFIXES / (buckets ? 16 ** depth : 1);
const rowsOf = (wanted: Wanted): number =>
  (totalRows(wanted.layers) * (wanted.buckets?.length ?? 1) * widthOf(wanted)) / PREFIXES;

/** Runs a statement that gives each of these accounts one string of bytes, made of the rows of its stack. */
export async function readByAccount(
  store: Store,
  name: 'read-accounts' | 'read-subtrees',
  stacks: readonly Stack[],
  params: Params,
): Promise<(address: Address) => Buffer> {
  const layers = [...new Set(stacks.flatMap((stack) => stack.layers.map(({ id }) => id)))];
  const parts = stacks.flatMap((stack) => stack.layers.map(({ id }) => digits(stack.address) + id));
  const places = stacks.flatMap((stack) => stack.layers.map((_, at) => at + 1));
  const all = { ...params, layers, parts, places };
  const reply = parts.length > 0 ? await store.bytes(statement(`checkpoint/${name}`), all) : Buffer.alloc(0);
  const found = new Map<string, Buffer>();
  // RowBinary spells a string as protobuf does.
  for (const reader = new BinaryReader(reply); reader.pos < reader.len; ) {
    reader.pos += 20;
    found.set(reply.toString('hex', reader.pos - 20, reader.pos), asBuffer(reader.bytes()));
  }
  return (address) => found.get(digits(address)) ?? Buffer.alloc(0);
}

/** The leaves of different accounts, with one statement for each width of bucket among them. They are not checked. */
export async function readTogether(store: Store, batch: readonly Wanted[]): Promise<Buffer[]> {
  const rows = new Map<Wanted, Buffer>();
  for (const width of new Set(batch.map(widthOf))) {
    const alike = batch.filter((wanted) => widthOf(wanted) === width);
    const owners = alike.flatMap(({ address, buckets = [0] }) => buckets.map(() => digits(address)));
    const buckets = alike.flatMap((wanted) => wanted.buckets ?? [0]);
    const rowsFor = await readByAccount(store, 'read-accounts', alike, { width, owners, buckets });
    for (const wanted of alike) rows.set(wanted, rowsFor(wanted.address));
  }
  return batch.map((wanted) => overlay(rows.get(wanted) as Buffer, wanted.inherits));
}

/** Each account with a stream of its leaves, which must be read before the next. Small accounts share statements, and come first. */
export async function* readEach<W extends Wanted>(
  store: Store,
  accounts: readonly W[],
): AsyncGenerator<[W, Buffer[] | AsyncIterable<Buffer>]> {
  const batches: W[][] = [];
  const large: W[] = [];
  let room = 0;
  for (const wanted of accounts) {
    const rows = rowsOf(wanted);
    if (rows > SMALL_ROWS) {
      large.push(wanted);
      continue;
    }
    const weight = Math.max(rows, ROWS_PER_READ / ACCOUNTS_PER_READ);
    if (weight > room) {
      batches.push([]);
      room = ROWS_PER_READ;
    }
    batches.at(-1)?.push(wanted);
    room -= weight;
  }
  const read = async (batch: W[]) => ({ batch, leaves: await readTogether(store, batch) });
  for await (const { batch, leaves } of pMapIterable(batches, read, { concurrency: 2 })) {
    for (const [at, wanted] of batch.entries()) yield [wanted, [leaves[at] as Buffer]];
  }
  for (const wanted of large) {
    yield [wanted, readLeaves(store, wanted, wanted.buckets && prefixesOf(wanted.buckets, widthOf(wanted)))];
  }
}
