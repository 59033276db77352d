import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { overlay } from './overlay.js';
import { PREFIXES, type Stack } from './read-leaves.js';

/** The leaves of some ascending buckets, in one query. They are not checked. */
export async function readBuckets(
  store: Store,
  { address, layers }: Stack,
  buckets: readonly number[],
  depth: number,
): Promise<Buffer> {
  const width = PREFIXES / 16 ** depth;
  const [first = 0, last = 0] = [buckets[0], buckets.at(-1)];
  // A list of prefixes lets the index skip the gaps. Wide buckets would make it long, and their accounts are small.
  const listed = last - first >= buckets.length && width <= 16;
  const prefixes = listed
    ? buckets.flatMap((bucket) => Array.from({ length: width }, (_, at) => bucket * width + at))
    : [];
  const params = { layers: layers.map(({ id }) => id), address: address.slice(2), buckets, width, prefixes };
  const range = { low: first * width, high: (last + 1) * width - 1 };
  return overlay(await store.bytes(statement('checkpoint/read-buckets'), { ...params, ...range }));
}
