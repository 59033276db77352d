import { RefusedError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import type { Store } from '../store/store.js';

/** A database that has this takes its checkpoints from verified votes only, until the user says otherwise. */
export interface ConsensusRecord {
  version: 1;
  chain_id: number;
  trusted_hash: Hash;
  /** The light client's own, once it has read the trusted block. */
  state?: unknown;
}

const KEY = 'consensus';

export const writeConsensusRecord = (store: Store, record: ConsensusRecord | null): Promise<void> =>
  store.writeRecord(KEY, record);

export const readConsensusRecord = (store: Store): Promise<ConsensusRecord | undefined> => store.readRecord(KEY);

/** Makes the database ask for votes from now on. A verified state stays until another hash has led to one. */
export async function requireVotes(store: Store, chainId: number, trustedHash: Hash): Promise<void> {
  if ((await readConsensusRecord(store))?.state) return;
  await writeConsensusRecord(store, { version: 1, chain_id: chainId, trusted_hash: trustedHash });
}

/** For a publication that no votes have proven. `remedy` says how to go on. */
export async function assertNeedsNoVotes(store: Store, remedy: string): Promise<void> {
  if (!(await readConsensusRecord(store))) return;
  throw new RefusedError(
    'weaker_trust',
    `The database ${store.database} takes its blocks from verified votes, and none were verified here for this one. ${remedy}.`,
  );
}
