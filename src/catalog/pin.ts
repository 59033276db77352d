import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { InputError, RefusedError } from '../chain/errors.js';
import { quote } from '../chain/hex.js';
import { hasSchema } from '../store/schema.js';
import { statement } from '../store/statement.js';
import type { Params, Store } from '../store/store.js';
import { assertLive, findCheckpoint, prunedError } from './catalog.js';
import type { Checkpoint } from './manifest.js';

export interface Pin {
  pin_id: string;
  snapshot_id: string;
  purpose: string;
  created_at: string;
  /** Set for a running process's lease. A pin made by `pin` lasts until `unpin`. */
  expires_at: string | null;
}

const MAX_PURPOSE = 1000;
const LEASE_SECONDS = 120;
/** A release outranks every renewal, even one that is still on its way. */
const RELEASED_VERSION = Number.MAX_SAFE_INTEGER;
/** How long a reader gives a pruner to see its pin and take the mark back. */
const MARK_WAIT_MS = 2000;

type PinRow = Pick<Pin, 'pin_id' | 'snapshot_id' | 'purpose'> & { seconds: number };

function writePin(store: Store, pin: PinRow, version: number): Promise<void> {
  return store.run(statement('catalog/write-pin'), { ...pin, version, released: version === RELEASED_VERSION });
}

function selectPins(store: Store, params: Params): Promise<Pin[]> {
  return store.rows<Pin>(statement('catalog/active-pins'), params);
}

/** Pins and unexpired leases, by the database's clock. */
export async function listPins(store: Store): Promise<Pin[]> {
  return (await hasSchema(store)) ? selectPins(store, { pin_id: '' }) : [];
}

export async function findPin(store: Store, id: string): Promise<Pin> {
  const pin_id = id.trim().toLowerCase();
  const [pin] = /^[0-9a-f]{32}$/.test(pin_id) && (await hasSchema(store)) ? await selectPins(store, { pin_id }) : [];
  if (!pin)
    throw new InputError('no_pin', `The database ${store.database} has no pin ${quote(id)}. \`pins\` lists them.`);
  return pin;
}

/** The reader's half of the handshake with a pruner: write the pin, then see that the checkpoint is not marked. */
async function place(
  store: Store,
  checkpoint: Checkpoint,
  purpose: string,
  seconds: number,
  prefix = '',
): Promise<PinRow> {
  const id = checkpoint.snapshot_id;
  const pin = {
    pin_id: prefix + randomBytes(16).toString('hex').slice(prefix.length),
    snapshot_id: id,
    purpose,
    seconds,
  };
  await writePin(store, pin, 0);
  try {
    const query = `SELECT state FROM prune_marks WHERE number = {number:UInt64} AND snapshot_id = {id:String}
      ORDER BY version DESC LIMIT 1`;
    for (const deadline = Date.now() + MARK_WAIT_MS; ; await sleep(50)) {
      const [mark] = await store.rows<{ state: string }>(query, { id, number: checkpoint.header.number });
      if (mark?.state === 'retired') throw prunedError(id);
      if (mark?.state !== 'marked') break;
      if (Date.now() > deadline) {
        throw new RefusedError(
          'being_pruned',
          `The checkpoint ${id} is being pruned. Choose a newer one. If that prune was interrupted, run it again.`,
        );
      }
    }
    await assertLive(store, checkpoint);
    return pin;
  } catch (error) {
    await writePin(store, pin, RELEASED_VERSION).catch(() => {});
    throw error;
  }
}

/** Keeps a checkpoint from being pruned until `unpin`. */
export async function pinCheckpoint(store: Store, id: string, purpose = ''): Promise<Pin> {
  if (purpose.length > MAX_PURPOSE) {
    throw new InputError('bad_purpose', `A pin's purpose may have up to ${MAX_PURPOSE} characters.`);
  }
  const { pin_id } = await place(store, await findCheckpoint(store, id), purpose, 0);
  return findPin(store, pin_id);
}

export async function unpin(store: Store, id: string): Promise<Pin> {
  const pin = await findPin(store, id);
  if (pin.expires_at !== null) {
    throw new RefusedError(
      'lease',
      `${pin.pin_id} is the lease of a running process. Stop that process; the lease ends by itself at ${pin.expires_at}.`,
    );
  }
  await writePin(store, { ...pin, seconds: 0 }, RELEASED_VERSION);
  return pin;
}

export interface Lease {
  release(): Promise<void>;
}

/** A lease with no timer: it ends on the database's clock unless it is extended. */
export interface TimedLease extends Lease {
  /** Makes the lease end this many seconds from now. */
  extend(seconds: number): Promise<void>;
}

function timedLease(store: Store, pin: PinRow): TimedLease {
  let version = 0;
  return {
    extend: (seconds) => writePin(store, { ...pin, seconds }, ++version),
    release: () => writePin(store, pin, RELEASED_VERSION).catch(() => {}),
  };
}

/** Pins a checkpoint for as long as this process renews it. A lease that lapses is caught by `assertLive`. */
export async function lease(store: Store, checkpoint: Checkpoint, purpose: string): Promise<Lease> {
  const held = timedLease(store, await place(store, checkpoint, purpose, LEASE_SECONDS));
  const renew = (): void => void held.extend(LEASE_SECONDS).catch(() => {});
  const timer = setInterval(renew, (LEASE_SECONDS * 1000) / 4).unref();
  return {
    release() {
      clearInterval(timer);
      return held.release();
    },
  };
}

/** Runs `read` on a leased checkpoint. `read` must call `assertLive` before it acts on what it has read. */
export async function withLease<T>(
  store: Store,
  id: string,
  purpose: string,
  read: (checkpoint: Checkpoint) => Promise<T>,
): Promise<T> {
  const checkpoint = await findCheckpoint(store, id);
  const held = await lease(store, checkpoint, purpose);
  return read(checkpoint).finally(() => held.release());
}

export interface LeaseHolder {
  take(checkpoint: Checkpoint, seconds: number): Promise<TimedLease>;
  /** Ends all of this holder's leases with one statement. */
  releaseAll(): Promise<void>;
}

/** For a reader that keeps thousands of checkpoints. Its leases share the first half of their ids. */
export function leaseHolder(store: Store, purpose: string): LeaseHolder {
  const prefix = randomBytes(8).toString('hex');
  return {
    take: async (checkpoint, seconds) => timedLease(store, await place(store, checkpoint, purpose, seconds, prefix)),
    releaseAll: () =>
      store.run(statement('catalog/release-leases'), { prefix, version: RELEASED_VERSION }).catch(() => {}),
  };
}
