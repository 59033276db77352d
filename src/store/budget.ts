import { statfs } from 'node:fs/promises';
import { BudgetError } from '../chain/errors.js';
import { figure } from '../chain/figures.js';
import { type Capacity, measureCapacity } from './capacity.js';
import type { Connection } from './connection.js';
import { statement } from './statement.js';
import type { Store } from './store.js';
import { wantRoom } from './wanted-room.js';

/** Left free on any disk, so that a prune can still write its marks. */
const RESERVE_BYTES = 64 << 20;
const MEASURE_EVERY_MS = 3000;
const advice = (flag = ''): string =>
  `Nothing is lost. Free space with \`prune-checkpoints${flag}\`, which ends the oldest leases if it must, with \`prune-source\`, \`prune-logs\` or \`compact-bootstrap\`, by removing exports, or with a \`rewind\` to a block that can be proven`;
/** The share of the budget that ingestion leaves to the checkpoint which will let its history be pruned. */
const FOLD_SHARE = 0.1;

const megabytes = (bytes: number): string => `${figure(bytes / 1e6, 4)} MB`;

function lowDisk(where: string, free: number, needed: number): BudgetError {
  const figures = `has ${megabytes(free)} free, and ${megabytes(needed + RESERVE_BYTES)} is needed`;
  return new BudgetError('low_disk', `${where} ${figures}. ${advice()}; then run the command again.`);
}

const diskRoom = (capacity: Capacity): number =>
  capacity.free_disk_bytes - capacity.merge_headroom_bytes - RESERVE_BYTES;

/** What the budget and the disk both leave, once the replaced parts have gone. It may be negative. */
export const freeRoom = (capacity: Capacity): number =>
  Math.min(capacity.available_bytes, diskRoom(capacity) + capacity.replaced_bytes);

/** For work of unknown size that ran out of room and has cleaned up: tells the next prune that what is free now was too little. */
export async function wantMoreRoom(store: Store): Promise<void> {
  await wantRoom(store.home, freeRoom(await measureCapacity(store)));
}

/** The bytes that may still be added. Throws if `needed` is more than that. `spared` is kept back of the budget. */
export function roomIn(capacity: Capacity, needed: number, spared = 0): number {
  const { budget_bytes, used_bytes, merge_headroom_bytes, available_bytes, free_disk_bytes } = capacity;
  if (available_bytes - spared < needed) {
    throw new BudgetError(
      'over_budget',
      `The disk budget of ${megabytes(budget_bytes)} is too small: ${megabytes(used_bytes)} is in use, merges may take ${megabytes(merge_headroom_bytes)}, and this step needs ${megabytes(needed + spared)}. ${advice(` --budget-bytes ${budget_bytes}`)}, or raise --budget-bytes; then run the command again. \`capacity-report\` shows where the bytes are.`,
    );
  }
  const free = diskRoom(capacity);
  if (free < needed) throw lowDisk("ClickHouse's disk", free_disk_bytes, needed + merge_headroom_bytes);
  return Math.min(available_bytes - spared, free);
}

const allowances = new WeakMap<Connection, { bytes: number; measured: number }>();

/** Claims room for `bytes` more. The disk is measured again only every few seconds, or when the room runs out. */
export async function assertRoom(store: Store, bytes: number, { isHistory = false } = {}): Promise<void> {
  const spared = isHistory ? store.connection.settings.budgetBytes * FOLD_SHARE : 0;
  let allowance = allowances.get(store.connection);
  if (!allowance || allowance.bytes < bytes || performance.now() - allowance.measured > MEASURE_EVERY_MS) {
    const capacity = await measureCapacity(store);
    try {
      // Half, because each new byte may also add one to the headroom for merges.
      allowance = { bytes: roomIn(capacity, bytes, spared) / 2, measured: performance.now() };
    } catch (error) {
      await wantRoom(store.home, bytes + spared);
      throw error;
    }
    allowances.set(store.connection, allowance);
  }
  allowance.bytes -= bytes;
}

/** For what can be fetched later. It stops well before ingestion would, and no lease ends for it, so the state goes on. */
export async function assertSpareRoom(store: Store, bytes: number): Promise<void> {
  const capacity = await measureCapacity(store);
  roomIn(capacity, bytes, 2 * FOLD_SHARE * capacity.budget_bytes);
}

/**
 * The check for an output of unknown size, which no measurement sees until it is finished.
 * Call it with the size of each piece before that is written into `directory`.
 */
export function outputBudget(store: Store, directory: string): (bytes: number) => Promise<void> {
  let written = 0;
  let capacity: Promise<Capacity> | undefined;
  return async (bytes) => {
    written += bytes;
    capacity ??= measureCapacity(store);
    roomIn({ ...(await capacity), free_disk_bytes: Number.POSITIVE_INFINITY }, written);
    const { bavail, bsize } = await statfs(directory);
    if (bavail * bsize < bytes + RESERVE_BYTES) throw lowDisk("The output's disk", bavail * bsize, bytes);
  };
}

/**
 * Whether a deletion from the table could start now. Throws if no room is coming either, since ClickHouse
 * would accept the deletion and wait without end.
 */
export async function hasRoomToDelete(store: Store, table: string): Promise<boolean> {
  const query = statement('store/no-room-to-delete');
  const [disk] = await store.rows<{ free: number; needed: number; may_pass: number }>(query, { table });
  if (!disk) return true;
  if (disk.may_pass) return false;
  throw new BudgetError(
    'disk_full',
    `ClickHouse's disk has ${megabytes(disk.free)} free, and it needs ${megabytes(disk.needed)} to delete from ${table}. Free some space, then run the command again.`,
  );
}

/** Runs `work` on a handle whose statements are cancelled as soon as the disk is found over its budget. */
export async function withinBudget<T>(store: Store, work: (watched: Store) => Promise<T>): Promise<T> {
  await assertRoom(store, 0);
  return whileRoomLasts(store, () => assertRoom(store, 0), work);
}

/** Runs `work` on a handle whose statements are cancelled once `assert`, which is called each second, finds no room. */
export function whileRoomLasts<T>(
  store: Store,
  assert: () => Promise<unknown>,
  work: (watched: Store) => Promise<T>,
): Promise<T> {
  const over = new AbortController();
  const check = (): void =>
    void assert().catch((error) => {
      if (error instanceof BudgetError) over.abort(error);
    });
  const timer = setInterval(check, MEASURE_EVERY_MS / 3);
  return work(store.until(over.signal)).finally(() => clearInterval(timer));
}
