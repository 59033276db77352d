import type { BlockRef } from '../chain/block-state.js';
import { RefusedError } from '../chain/errors.js';
import { serverErrorType } from '../store/database-error.js';
import { dropPartitions } from '../store/deletion.js';
import type { Lock } from '../store/lock.js';
import { onceIdIsFree } from '../store/query-id.js';
import type { Store } from '../store/store.js';

/** The floor: the last block whose history is gone. Continuity is checked from here; rows up to it no longer count. */
export interface PrunedHistory<Folded = unknown> extends BlockRef {
  /** What a bootstrap folded the history into. Absent after a prune. */
  folded?: Folded;
}

export function readPrunedHistory<Folded>(store: Store): Promise<PrunedHistory<Folded> | undefined> {
  return store.readRecord<PrunedHistory<Folded>>('floor');
}

const CLAIM = 'floor_claim';
const claimed = new WeakSet<Lock>();

/** These writes share a query id, so none overlaps another. */
function writeInTurn(
  store: Store,
  lock: Lock,
  ...[key, value, options]: Parameters<Store['writeRecord']>
): Promise<void> {
  const write = async (): Promise<void> => {
    await lock.assertHeld();
    await store.writeRecord(key, value, { ...options, id: `evm-state-floor-${store.database}` });
  };
  return onceIdIsFree(write, ({ cause }) => serverErrorType(cause) === 'QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING');
}

/**
 * Voids any floor that a frozen or killed holder of the history lock has yet to deliver, which could name private layers
 * that are dropped by then. Call it before reading a floor in order to replace it, or to drop what it does not name.
 */
export async function claimPrunedHistory(store: Store, lock: Lock): Promise<void> {
  if (!claimed.has(lock)) await writeInTurn(store, lock, CLAIM, lock.token);
  claimed.add(lock);
}

/** Replaces the floor, unless another process has claimed it since this one did. */
export async function writePrunedHistory(store: Store, lock: Lock, floor: PrunedHistory): Promise<void> {
  await writeInTurn(store, lock, 'floor', floor, { onlyIf: { key: CLAIM, value: lock.token } });
  if (JSON.stringify(await readPrunedHistory(store)) === JSON.stringify(floor)) return;
  throw new RefusedError(
    'lock_lost',
    `Another process has begun to trim the block history of the database ${store.database}, so this one has stopped. Run the command again.`,
  );
}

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
