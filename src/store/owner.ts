import { mkdir, realpath } from 'node:fs/promises';
import { hostname } from 'node:os';
import { InputError, RefusedError } from '../chain/errors.js';
import { addToLedger } from '../disk/ledger.js';
import { hasSchema } from './schema.js';
import type { Store } from './store.js';

/** The one EVM_STATE_HOME that may write to a database. Locks are files in a home, so they bind only that home. */
export interface Owner {
  host: string;
  home: string;
}

async function thisHome(store: Store): Promise<Owner> {
  await mkdir(store.home, { recursive: true });
  return { host: hostname(), home: await realpath(store.home) };
}

export async function takeOwnership(store: Store): Promise<void> {
  await addToLedger(store.home, 'databases', store.database);
  await store.writeRecord('owner', await thisHome(store));
}

/** Deliberately makes this home the owner of a database that exists. Its former owner stops at its next check. */
export async function adoptDatabase(store: Store): Promise<Owner & { database: string }> {
  if (!(await hasSchema(store.asItIs()))) {
    throw new InputError('no_database', `There is no evm-state database ${store.database}. Check --database.`);
  }
  await takeOwnership(store);
  return { database: store.database, ...(await thisHome(store)) };
}

/** Refuses a database that another home owns, and claims one that has no owner. */
export async function assertOwner(store: Store): Promise<void> {
  const [here, owner] = await Promise.all([thisHome(store), store.readRecord<Owner>('owner')]);
  if (owner?.home === here.home && owner.host === here.host) return;
  // The embedded engine's data lies inside the home, so a home that was moved has brought its databases along.
  if (!owner || !store.connection.settings.server) {
    await takeOwnership(store);
    return assertOwner(store);
  }
  throw new RefusedError(
    'not_owner',
    `The database ${store.database} is owned by the EVM_STATE_HOME ${owner.home} on ${owner.host}, not by ${here.home} on ${here.host}. ` +
      'Other homes may only read and pin. To move it here, stop its writers and use `ingest --adopt` or `db adopt`.',
  );
}
