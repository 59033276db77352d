import { InputError, RefusedError } from '../chain/errors.js';
import { quote, randomId } from '../chain/hex.js';
import { hasSchema } from '../store/schema.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';

export interface Pin {
  pin_id: string;
  snapshot_id: string;
  purpose: string;
  created_at: string;
  /** Set for a running process's lease. A pin made by `pin` lasts until `unpin`. */
  expires_at: string | null;
}

/** A release outranks every renewal, even one that is still on its way. */
const RELEASED_VERSION = Number.MAX_SAFE_INTEGER;

type PinRow = Pick<Pin, 'pin_id' | 'snapshot_id' | 'purpose'> & { seconds: number };

function writePin(store: Store, pin: PinRow, version: number): Promise<void> {
  return store.run(statement('catalog/write-pin'), { ...pin, version, released: version === RELEASED_VERSION });
}

async function selectPins(store: Store, pin_id: string): Promise<Pin[]> {
  return (await hasSchema(store)) ? store.rows<Pin>(statement('catalog/active-pins'), { pin_id }) : [];
}

/** Pins and unexpired leases, by the database's clock. */
export const listPins = (store: Store): Promise<Pin[]> => selectPins(store, '');

/** The checkpoints that a pin or a lease holds: all of them, or those `among` some. The schema must exist. */
export async function pinnedIds(store: Store, among?: readonly string[]): Promise<Set<string>> {
  if (among?.length === 0) return new Set();
  const query = `SELECT snapshot_id FROM (${statement('catalog/active-pins')})
    ${among ? 'WHERE snapshot_id IN {among:Array(String)}' : ''}`;
  return new Set(await store.names(query, { pin_id: '', ...(among && { among }) }));
}

export async function findPin(store: Store, id: string): Promise<Pin> {
  const pin_id = id.trim().toLowerCase();
  const [pin] = /^[0-9a-f]{32}$/.test(pin_id) ? await selectPins(store, pin_id) : [];
  if (!pin)
    throw new InputError('no_pin', `The database ${store.database} has no pin ${quote(id)}. \`pins\` lists them.`);
  return pin;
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

/** A pin as its writer holds it. */
export interface Lease {
  pin_id: string;
  /** Makes it end this many seconds from now, on the database's clock. */
  extend(seconds: number): Promise<void>;
  release(): Promise<void>;
}

export interface PinTerms {
  purpose: string;
  /** 0 for a pin that lasts until `unpin`. */
  seconds: number;
  /** The first digits of its id, by which `releaseLeases` finds it. */
  holder?: string;
}

/** The pin keeps the checkpoint only if `assertUnmarked` passes afterwards. */
export async function addPin(store: Store, snapshot_id: string, terms: PinTerms): Promise<Lease> {
  const { purpose, seconds, holder = '' } = terms;
  const pin = { pin_id: holder + randomId().slice(holder.length), snapshot_id, purpose, seconds };
  let version = 0;
  await writePin(store, pin, version);
  return {
    pin_id: pin.pin_id,
    extend: (seconds) => writePin(store, { ...pin, seconds }, ++version),
    release: () => writePin(store, pin, RELEASED_VERSION).catch(() => {}),
  };
}

/** Ends the leases of these checkpoints for good, whoever holds them. */
export function endLeases(store: Store, ids: readonly string[]): Promise<void> {
  return store.run(statement('catalog/end-leases'), { ids });
}

/** Those of these checkpoints of which a lease has ended early. It is known until a day after it would have lapsed. */
export async function withEndedLease(store: Store, ids: readonly string[]): Promise<Set<string>> {
  const query = 'SELECT DISTINCT snapshot_id FROM pins WHERE released = 2 AND snapshot_id IN {ids:Array(String)}';
  const rows = ids.length > 0 ? await store.rows<Pick<Pin, 'snapshot_id'>>(query, { ids }) : [];
  return new Set(rows.map(({ snapshot_id }) => snapshot_id));
}

export function leaseEndedError(id: string): RefusedError {
  return new RefusedError(
    'lease_ended',
    `The lease on the checkpoint ${id} was ended early and the checkpoint pruned, because new ones had no room in the disk budget. Start again from a newer checkpoint. To keep one whatever the budget, \`pin\` it; to keep more, raise the writer's --budget-bytes.`,
  );
}

/** Ends all of one holder's leases with one statement. */
export function releaseLeases(store: Store, holder: string): Promise<void> {
  return store.run(statement('catalog/release-leases'), { prefix: holder, version: RELEASED_VERSION }).catch(() => {});
}
