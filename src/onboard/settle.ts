import pMap from 'p-map';

/** Begins no more work after a failure, and waits for what has begun. Gives the failures in their order in time. */
export async function failuresOf<Item>(
  items: readonly Item[],
  work: (item: Item) => Promise<void>,
  concurrency: number,
): Promise<unknown[]> {
  const failures: unknown[] = [];
  const attempt = async (item: Item): Promise<void> => {
    if (failures.length === 0) await work(item).catch((error) => failures.push(error));
  };
  await pMap(items, attempt, { concurrency });
  return failures;
}
