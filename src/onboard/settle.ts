import pMap from 'p-map';
import { WindowMoved } from './storage-fetcher.js';

/**
 * Begins no more work after a failure, and waits for what has begun, so that no request changes a trie that has moved to
 * another block. A failure that a newer block would not mend is thrown first: a lie must not hide behind a refusal.
 */
export async function settleAll<Item>(
  items: readonly Item[],
  work: (item: Item) => Promise<void>,
  concurrency = 32,
): Promise<void> {
  const failures: unknown[] = [];
  const attempt = async (item: Item): Promise<void> => {
    if (failures.length === 0) await work(item).catch((error) => failures.push(error));
  };
  await pMap(items, attempt, { concurrency });
  if (failures.length > 0) throw failures.find((error) => !(error instanceof WindowMoved)) ?? failures[0];
}
