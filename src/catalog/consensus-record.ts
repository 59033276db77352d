import { RefusedError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import type { Store } from '../store/store.js';
import type { Manifest } from './manifest.js';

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

/** Where there is none, a checkpoint that votes have proven is as good as a trusted hash. */
export async function readConsensusRecord(store: Store, latest?: Manifest): Promise<ConsensusRecord | undefined> {
  const record = await store.readRecord<ConsensusRecord>(KEY);
  if (record || latest?.header_trust !== 'consensus') return record;
  return { version: 1, chain_id: latest.chain_id, trusted_hash: latest.header.hash };
}

/** For a publication that no votes have proven. `remedy` says how to go on. */
export async function assertNeedsNoVotes(store: Store, latest: Manifest | undefined, remedy: string): Promise<void> {
  if (!(await readConsensusRecord(store, latest))) return;
  throw new RefusedError(
    'weaker_trust',
    `The database ${store.database} takes its blocks from verified votes, and none were verified here for this one. ${remedy}.`,
  );
}
