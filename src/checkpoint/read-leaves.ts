import { pMapIterable } from 'p-map';
import { type Address, type Hash, hashAt } from '../chain/hex.js';
import { inPieces, statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { LEAF_BYTES } from '../trie/leaves.js';
import type { LayerRef } from './manifest.js';
import { MAX_LAYERS, totalRows } from './merge-plan.js';
import { lastKeyOffset, overlay, ROW_BYTES } from './overlay.js';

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
  limit?: number;
}

async function readRows(store: Store, { address, layers }: Stack, selection: Selection): Promise<Buffer> {
  if (layers.length === 0) return Buffer.alloc(0);
  const { low = 0, high = PREFIXES - 1, prefixes = [], after = '', limit = Number.MAX_SAFE_INTEGER } = selection;
  const params = { layers: layers.map(({ id }) => id), address: address.slice(2), after: after.slice(2) };
  return store.bytes(statement('read-layers'), { ...params, low, high, prefixes, limit });
}

/**
 * Streams an account's leaves in trie order, all of them or those under the given ascending prefixes.
 * Hashed slots spread evenly, so equal ranges of prefixes make reads of bounded size.
 */
export function readLeaves(store: Store, stack: Stack, prefixes?: readonly number[]): AsyncIterable<Buffer> {
  const width = Math.min(Math.ceil((PREFIXES * ROWS_PER_READ) / totalRows(stack.layers)), PREFIXES);
  const selections: Selection[] = prefixes
    ? inPieces(prefixes, Math.min(width, PREFIXES_PER_READ)).map((piece) => ({ prefixes: piece }))
    : Array.from({ length: Math.ceil(PREFIXES / width) }, (_, at) => ({
        low: at * width,
        high: Math.min((at + 1) * width, PREFIXES) - 1,
      }));
  return pMapIterable(selections, async (selection) => overlay(await readRows(store, stack, selection)), {
    concurrency: 2,
  });
}

/** Up to `count` leaves that follow the key `after`. */
export async function readLeafPage(store: Store, stack: Stack, count: number, after?: Hash): Promise<Buffer> {
  const pieces: Buffer[] = [];
  for (let missing = count, from = after; missing > 0; ) {
    // Deltas repeat and clear keys, so a few more rows are read than leaves are wanted.
    const limit = Math.ceil(stack.layers.length > 1 ? missing * 1.1 + 64 : missing) + MAX_LAYERS + 1;
    const rows = await readRows(store, stack, { after: from, low: from ? Number(from.slice(0, 6)) : 0, limit });
    const isLast = rows.length < limit * ROW_BYTES;
    const whole = isLast ? rows : rows.subarray(0, lastKeyOffset(rows));
    if (!isLast) from = hashAt(whole, whole.length - ROW_BYTES);
    const leaves = overlay(whole).subarray(0, missing * LEAF_BYTES);
    pieces.push(leaves);
    missing = isLast ? 0 : missing - leaves.length / LEAF_BYTES;
  }
  return Buffer.concat(pieces);
}
