import { pMapIterable } from 'p-map';
import type { Address, Hash } from '../chain/hex.js';
import { inPieces, statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { LEAF_BYTES } from '../trie/leaves.js';
import type { LayerRef } from './manifest.js';
import { totalRows } from './merge-plan.js';
import { overlay, ROW_BYTES } from './overlay.js';

/** An account's storage: its layers, oldest first. */
export interface Stack {
  address: Address;
  layers: readonly LayerRef[];
}

/** How many values a hashed slot's first two bytes take. */
export const PREFIXES = 65_536;
const ROWS_PER_READ = 100_000;
const PREFIXES_PER_READ = 8192;

interface Selection {
  low?: number;
  high?: number;
  prefixes?: number[];
  after?: Hash;
}

async function readRows(
  store: Store,
  { address, layers }: Stack,
  selection: Selection,
  into?: Buffer,
): Promise<Buffer> {
  if (layers.length === 0) return Buffer.alloc(0);
  const { low = 0, high = PREFIXES - 1, prefixes = [], after = '' } = selection;
  const params = { layers: layers.map(({ id }) => id), address: address.slice(2), after: after.slice(2) };
  return store.bytes(statement('read-layers'), { ...params, low, high, prefixes }, { into });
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
    return { memory, leaves: overlay(await readRows(store, stack, selection, memory)) };
  };
  for await (const { memory, leaves } of pMapIterable(selections, read, { concurrency: 2 })) {
    yield leaves;
    if (memory) spare.push(memory);
  }
}

/** Up to `count` leaves that follow the key `after`. */
export async function readLeafPage(store: Store, stack: Stack, count: number, after?: Hash): Promise<Buffer> {
  const rowsPerPrefix = totalRows(stack.layers) / PREFIXES;
  const pieces: Buffer[] = [];
  // Each read takes the prefixes that should hold the missing leaves, with four standard deviations to spare.
  // Deltas repeat and clear keys, so a read can still fall short, and the next then takes more.
  for (
    let missing = count, low = after ? Number(after.slice(0, 6)) : 0, spare = 1;
    missing > 0 && low < PREFIXES;
    spare *= 2
  ) {
    const rows = Math.min((missing + 4 * Math.sqrt(missing)) * spare, 2 * ROWS_PER_READ);
    const high = Math.min(low + Math.ceil(rows / rowsPerPrefix), PREFIXES - 1);
    const leaves = overlay(await readRows(store, stack, { low, high, after })).subarray(0, missing * LEAF_BYTES);
    pieces.push(leaves);
    missing -= leaves.length / LEAF_BYTES;
    low = high + 1;
  }
  return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
}
