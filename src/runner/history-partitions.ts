import type { Lock } from '../store/lock.js';
import { dropPartitions } from '../store/partitions.js';
import type { Store } from '../store/store.js';

/** One partition of `state_blocks`. */
export interface HistoryPartition {
  range_start: number;
  first_block: number;
  last_block: number;
}

export function historyPartitions(store: Store): Promise<HistoryPartition[]> {
  return store.rows(
    'SELECT range_start, min(number) AS first_block, max(number) AS last_block FROM state_blocks GROUP BY 1 ORDER BY 1',
  );
}

export function dropHistory(store: Store, partitions: readonly HistoryPartition[], lock: Lock): Promise<void> {
  const starts = partitions.map(({ range_start }) => range_start);
  return dropPartitions(store, 'state_blocks', starts, lock);
}

/** The first block that must stay: the last one and `keepBlocks` in all, and those after each of the checkpoints. */
export function firstKeptBlock(lastBlock: number, keepBlocks: number, checkpointBlocks: readonly number[]): number {
  return checkpointBlocks.reduce(
    (first, number) => Math.min(first, number + 1),
    lastBlock + 1 - Math.max(keepBlocks, 1),
  );
}
