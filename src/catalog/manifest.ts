import { findAccount } from '../chain/accounts.js';
import type { BlockIdentity } from '../chain/block-state.js';
import type { Finality } from '../chain/finality.js';
import type { Address, Hash } from '../chain/hex.js';
import type { HeaderTrust } from '../proofs/trust.js';
import { type AccountState, totalsOf } from '../state/account-state.js';
import { UntrackedError } from '../state/untracked.js';

export const MANIFEST_VERSION = 2;

/** An account's share of one layer, or a whole pack. */
export interface LayerRef {
  id: string;
  rows: number;
}

export interface HashedLayer extends LayerRef {
  /** SHA-256 of the account's subtree table as of this layer, so that a damaged table is never built on. */
  subtrees: string;
}

export interface ManifestAccount extends AccountState {
  /** Nibbles in the path of each stored subtree. At 0 none is stored, and the account is always hashed whole. */
  depth: number;
  /** The base layer, then the deltas. */
  layers: HashedLayer[];
}

/** Where some of a checkpoint's accounts came from. */
export type SourceRecord = { accounts: Address[] } & (
  | {
      kind: 'run';
      database: string;
      database_uuid: string;
      run_id: string;
      module_hash: string;
      package_checksum: string;
      /** The run's own start, and the blocks that this checkpoint took from it. */
      start_block: number;
      first_block: number;
      last_block: number;
      streams: string[];
      final_blocks_only: boolean;
    }
  | { kind: 'range'; requests: number }
  | { kind: 'snap'; requests: number; healed_nodes: number; patched_blocks: number }
  | { kind: 'proofs'; hashes: number; requests: number }
  | { kind: 'head' | 'partial' }
  | { kind: 'import'; exported_snapshot_id: string }
);

export interface HeaderSummary {
  number: number;
  hash: Hash;
  parent_hash: Hash;
  state_root: Hash;
  timestamp: number;
}

export function summarizeHeader({ number, hash, parentHash, stateRoot, timestamp }: BlockIdentity): HeaderSummary {
  return { number, hash, parent_hash: parentHash, state_root: stateRoot, timestamp };
}

export interface Manifest {
  version: number;
  snapshot_id: string;
  published_at: string;
  chain_id: number;
  /** Null where the chain has no Cancun, and absent where no source said. */
  cancun_time?: number | null;
  /** What `--fork` said, as in the proofs. */
  fork?: string;
  header: HeaderSummary;
  header_trust: HeaderTrust;
  /** `finalized`, or `confirmations:N` if the header or any block that led to it had only that. */
  finality: Finality;
  state_checksum: Hash;
  base: string | null;
  /** Set if a sync published it. It then takes the place of the one before, whatever accounts it has let go. */
  by_sync?: true;
  /** Set if a follower published it, so that a follower may also prune it. */
  by_follower?: true;
  sources: SourceRecord[];
  accounts: ManifestAccount[];
  /** All rows of each layer named above, whichever account they belong to. */
  layer_rows: Record<string, number>;
  /** The packs that hold `accounts` and the proofs, each oldest first. */
  packs: { accounts: LayerRef[]; proofs: LayerRef[] };
  /** Leaves that publishing this checkpoint hashed. */
  hashed_leaves: number;
}

/** A published checkpoint. An orphaned one is still proven, but of a block that the chain has dropped. */
export interface Checkpoint extends Manifest {
  orphaned: boolean;
}

export type CheckpointSummary = Omit<
  Checkpoint,
  'version' | 'accounts' | 'layer_rows' | 'packs' | 'cancun_time' | 'by_sync'
> & {
  accounts: Address[];
  /** Those of `accounts` of which only some slots are proven. */
  partial_accounts: Address[];
  slot_count: number;
  layer_count: number;
};

export function summarize(checkpoint: Checkpoint): CheckpointSummary {
  const {
    version: _version,
    cancun_time: _cancun,
    packs: _packs,
    by_sync: _bySync,
    accounts,
    layer_rows,
    ...rest
  } = checkpoint;
  return { ...rest, ...totalsOf(accounts), layer_count: Object.keys(layer_rows).length };
}

export const packsOf = ({ packs }: Pick<Manifest, 'packs'>): LayerRef[] => [...packs.accounts, ...packs.proofs];

export function trackedAccount(manifest: Manifest, address: Address): ManifestAccount {
  const account = findAccount(manifest.accounts, address);
  if (!account) throw new UntrackedError(address, manifest.snapshot_id);
  return account;
}
