import pRetry from 'p-retry';
import { RefusedError } from '../chain/errors.js';
import { serverErrorType } from '../store/database-error.js';
import type { Lock } from '../store/lock.js';
import type { Store } from '../store/store.js';
import { type PrunedHistory, readFloor } from './history.js';

const CLAIM = 'floor_claim';
const claimed = new WeakSet<Lock>();

/** Writes a record of `meta` if `condition` holds. These writes share a query id, so none overlaps another. */
async function writeIf(store: Store, lock: Lock, key: string, value: unknown, condition: string): Promise<void> {
  const query = `INSERT INTO meta
    SELECT {key:String}, value, (SELECT max(version) + 1 FROM meta WHERE key = {key:String})
    FROM input('value String') WHERE ${condition} FORMAT RawBLOB`;
  const write = async (): Promise<void> => {
    await lock.assertHeld();
    const params = { key, claim: JSON.stringify(lock.token) };
    await store.insert(query, Buffer.from(JSON.stringify(value)), params, { id: `evm-state-floor-${store.database}` });
  };
  await pRetry(write, {
    retries: 12,
    minTimeout: 50,
    maxTimeout: 10_000,
    shouldRetry: ({ error }) => serverErrorType(error.cause) === 'QUERY_WITH_SAME_ID_IS_ALREADY_RUNNING',
  });
}

/**
 * Voids any floor that a frozen or killed holder of the history lock has yet to deliver, which could name private layers
 * that are dropped by then. Call it before reading a floor in order to replace it, or to drop what it does not name.
 */
export async function claimFloor(store: Store, lock: Lock): Promise<void> {
  if (!claimed.has(lock)) await writeIf(store, lock, CLAIM, lock.token, 'true');
  claimed.add(lock);
}

/** Replaces the floor, unless another process has claimed it since this one did. */
export async function writeFloor(store: Store, lock: Lock, floor: PrunedHistory): Promise<void> {
  const isClaimant = `(SELECT argMax(value, version) FROM meta WHERE key = '${CLAIM}') = {claim:String}`;
  await writeIf(store, lock, 'floor', floor, isClaimant);
  if (JSON.stringify(await readFloor(store)) === JSON.stringify(floor)) return;
  throw new RefusedError(
    'lock_lost',
    `Another process has begun to trim the block history of the database ${store.database}, so this one has stopped. Run the command again.`,
  );
}
