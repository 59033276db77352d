import type { Address, Hash, Hex } from '../chain/hex.js';
import type { ProvenAccount } from '../proofs/account-proof.js';
import type { Header } from '../proofs/header.js';
import type { AccountState } from './manifest.js';

/**
 * The state at one block, from a checkpoint or a portable export. Every answer is proven against the header, or is an
 * error: an account that is not known throws `UntrackedError`, and never reads as empty.
 */
export interface StateView {
  readonly snapshotId: string;
  readonly chainId: number;
  /** Null where the chain has no Cancun, and undefined where that is not known. */
  readonly cancunTime: number | null | undefined;
  readonly header: Header;
  /** The accounts whose whole storage is here, in address order. */
  readonly accounts: readonly AccountState[];

  /** A complete account, or one of which only the leaf and code are proven. */
  account(address: Address): Promise<ProvenAccount>;
  /** A slot's value. A slot that a complete account lacks is a proven zero. */
  storageAt(address: Address, slot: Hash): Promise<Hash>;
  /** A slot's value with the trie nodes on its path, as eth_getProof gives them. */
  storageProof(address: Address, slot: Hash): Promise<{ value: Hash; proof: Hex[] }>;
  /** A complete account's leaf records in trie order, in chunks, from the hashed slot `from` on. */
  leaves(address: Address, from?: Hash): AsyncIterable<Uint8Array>;
}
