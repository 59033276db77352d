import { pMapIterable } from 'p-map';
import type { LayerRef } from '../../catalog/manifest.js';
import { inPieces } from '../../chain/collections.js';
import type { Address } from '../../chain/hex.js';
import type { Params } from '../../store/parameters.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { totalRows } from './merge-plan.js';
import { overlay, ROW_BYTES } from './overlay.js';

/** An account's storage: its layers, oldest first. */
export interface Stack {
  address: Address;
  layers: readonly LayerRef[];
  /** Whether other layers lie beneath these, so that a cleared slot is read as a zero. */
  inherits?: boolean;
}

/** How many values a hashed slot's first two bytes take. */
export const PREFIXES = 65_536;
export const ROWS_PER_READ = 100_000;
const PREFIXES_PER_READ = 8192;

/** The rows that meet all of these. A bucket is `width` prefixes wide. */
type Selection = {
  low?: number;
  high?: number;
  prefixes?: readonly number[];
  buckets?: readonly number[];
  width?: number;
};

const EVERYTHING: Selection = { low: 0, high: PREFIXES - 1, prefixes: [], buckets: [], width: 1 };

async function rowsOf(store: Store, stack: Stack, query: string, selection: Params, into?: Buffer): Promise<Buffer> {
  if (stack.layers.length === 0) return Buffer.alloc(0);
  const params = { layers: stack.layers.map(({ id }) => id), address: digits(stack.address), ...selection };
  return store.bytes(query, params, { into });
}

/** All of an account's rows in key order, zeros among them. */
export const readRows = (store: Store, stack: Stack): Promise<Buffer> =>
  rowsOf(store, stack, statement('checkpoint/read-layers'), EVERYTHING);

const readSelection = (store: Store, stack: Stack, selection: Selection, into?: Buffer): Promise<Buffer> =>
  rowsOf(store, stack, statement('checkpoint/read-layers'), { ...EVERYTHING, ...selection }, into).then((rows) =>
    overlay(rows, stack.inherits),
  );

export const digits = (address: Address): string => address.slice(2);

export const prefixesOf = (buckets: readonly number[], width: number): number[] =>
  buckets.flatMap((bucket) => Array.from({ length: width }, (_, at) => bucket * width + at));

/** The leaves of some ascending buckets, in one query. They are not checked. Without `slots`, they may lack their slots. */
export async function readBuckets(
  store: Store,
  stack: Stack,
  buckets: readonly number[],
  depth: number,
  slots = true,
): Promise<Buffer> {
  const [first, last] = [buckets[0], buckets.at(-1)];
  if (first === undefined || last === undefined) return Buffer.alloc(0);
  const width = PREFIXES / 16 ** depth;
  const hasGaps = last - first >= buckets.length;
  // A list of prefixes lets the index skip the gaps. Wide buckets would make it long, and their accounts are small.
  if (width <= 16 && (first === last || hasGaps)) {
    const { layers } = stack;
    const params = {
      prefixes: prefixesOf(buckets, width),
      layer: layers[0]?.id ?? '',
      places: layers.map((_, at) => at + 1),
      slots,
    };
    const name = slots || layers.length > 1 ? 'checkpoint/read-prefixes' : 'checkpoint/read-values';
    return overlay(await rowsOf(store, stack, statement(name), params));
  }
  const range = { low: first * width, high: (last + 1) * width - 1 };
  return readSelection(store, stack, hasGaps ? { ...range, buckets, width } : range);
}

/** How many prefixes hold `most` of so many rows, given that hashed slots spread evenly. */
const widthFor = (rows: number, most: number): number => Math.min(Math.ceil((PREFIXES * most) / rows), PREFIXES);

/** Cuts the prefixes into ranges of about `most` rows each. */
export function prefixRanges(rows: number, most: number): { low: number; high: number }[] {
  const width = widthFor(rows, most);
  return Array.from({ length: Math.ceil(PREFIXES / width) }, (_, at) => ({
    low: at * width,
    high: Math.min((at + 1) * width, PREFIXES) - 1,
  }));
}

/**
 * Streams an account's leaves in trie order, all of them or those under the given ascending prefixes.
 * A chunk's memory is used again once the next chunk is asked for.
 */
export async function* readLeaves(store: Store, stack: Stack, prefixes?: readonly number[]): AsyncGenerator<Buffer> {
  const rows = totalRows(stack.layers);
  const selections: Selection[] = prefixes
    ? inPieces(prefixes, Math.min(widthFor(rows, ROWS_PER_READ), PREFIXES_PER_READ)).map((piece) => ({
        prefixes: piece,
      }))
    : prefixRanges(rows, ROWS_PER_READ);
  const spare: Buffer[] = [];
  const read = async (selection: Selection): Promise<{ memory?: Buffer; leaves: Buffer }> => {
    const memory =
      selections.length > 4 ? (spare.pop() ?? Buffer.allocUnsafeSlow(1.05 * ROWS_PER_READ * ROW_BYTES)) : undefined;
    return { memory, leaves: await readSelection(store, stack, selection, memory) };
  };
  for await (const { memory, leaves } of pMapIterable(selections, read, { concurrency: 2 })) {
    yield leaves;
    if (memory) spare.push(memory);
  }
}
