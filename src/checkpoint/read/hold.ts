import { findCheckpoint, isLive } from '../../catalog/catalog.js';
import type { Checkpoint } from '../../catalog/manifest.js';
import { addPin, findPin, type Lease, type Pin, type PinTerms } from '../../catalog/pin.js';
import { assertUnmarked } from '../../catalog/removal.js';
import { InputError } from '../../chain/errors.js';
import type { Store } from '../../store/store.js';
import { assertLive } from '../layers/integrity.js';

const MAX_PURPOSE = 1000;
const LEASE_SECONDS = 120;

/** Pins a checkpoint, unless a pruner came first or its layers are not whole. */
export async function hold(store: Store, checkpoint: Checkpoint, terms: PinTerms): Promise<Lease> {
  const held = await addPin(store, checkpoint.snapshot_id, terms);
  try {
    await assertUnmarked(store, checkpoint.snapshot_id, checkpoint.header.number);
    await assertLive(store, checkpoint);
    return held;
  } catch (error) {
    await held.release();
    throw error;
  }
}

/** Keeps a checkpoint from being pruned until `unpin`. */
export async function pinCheckpoint(store: Store, id: string, purpose = ''): Promise<Pin> {
  if (purpose.length > MAX_PURPOSE) {
    throw new InputError('bad_purpose', `A pin's purpose may have up to ${MAX_PURPOSE} characters.`);
  }
  const { pin_id } = await hold(store, await findCheckpoint(store, id), { purpose, seconds: 0 });
  return findPin(store, pin_id);
}

/** Pins a checkpoint for as long as this process renews it. A lease that lapses or ends early is caught by `assertLive`. */
export async function lease(store: Store, checkpoint: Checkpoint, purpose: string): Promise<Pick<Lease, 'release'>> {
  const held = await hold(store, checkpoint, { purpose, seconds: LEASE_SECONDS });
  async function renew(): Promise<void> {
    // The record of an early end outranks a renewal, but is not kept for ever.
    if (await isLive(store, checkpoint)) await held.extend(LEASE_SECONDS);
  }
  const timer = setInterval(() => renew().catch(() => {}), (LEASE_SECONDS * 1000) / 4).unref();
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
