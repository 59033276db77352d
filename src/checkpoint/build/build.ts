import type { LayerRef, Manifest, SourceRecord } from '../../catalog/manifest.js';
import type { Finality } from '../../chain/finality.js';
import type { Address, Hash } from '../../chain/hex.js';
import type { Progress } from '../../chain/progress.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { ProvenTable } from '../../state/proven-table.js';
import type { Store } from '../../store/store.js';

/** A checkpoint in the making, as a source sees it. */
export interface Build {
  store: Store;
  /** These two have only their complete accounts. */
  bundle: ProofBundle;
  base?: Manifest;
  /** The accounts that the base lacks, or holds otherwise than the bundle proves them. */
  moved: ReadonlySet<Address>;
  progress: Progress;
  /** Names a layer of this build. It is dropped again unless the manifest comes to name it. */
  newLayer(): string;
}

/** What a source can vouch for at the proven block, in the manifest's spelling. A missing field is unknown. */
export interface Observed {
  balance?: string;
  nonce?: string;
  code_hash?: Hash;
}

/** Writes that have been hashed in memory, with the account's subtree table before and after them. */
export interface HashedWrites {
  writes: Buffer;
  before: Buffer;
  after: ProvenTable;
}

/** All of an account's leaves, as they were hashed on their way to the database. */
export interface HashedWhole {
  /** The SHA-256 of the leaf records, in order. */
  digest: string;
  table: Uint8Array;
}

/** One account as a source leaves it: written, but not yet verified. */
export interface StagedAccount {
  address: Address;
  /** Whether the base's layers lie beneath. */
  inherits: boolean;
  /** Absent when the source wrote no rows. */
  layer?: LayerRef;
  /** What `layer` should hold. If it does, the buckets that it touches need not be read and hashed again. */
  hashed?: HashedWrites;
  /** The same, for a layer with nothing beneath. */
  whole?: HashedWhole;
  observed?: Observed;
  /** What would explain a mismatch with the proof, likeliest first. */
  suspects: string[];
}

/** What one source adds to a build. */
export interface Staged {
  source: SourceRecord;
  /** An account that has not `moved`, and of which the source knows no change, may be left out. */
  accounts: StagedAccount[];
  /** The finality of the blocks that it used. */
  finality?: Finality[];
  cancunTime?: number | null;
}
