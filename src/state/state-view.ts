import { findAccount } from '../chain/accounts.js';
import type { Header } from '../chain/header.js';
import type { Address, Hash, Hex } from '../chain/hex.js';
import type { RuleSources } from '../chain/rules/fork-rules.js';
import { parseFork } from '../chain/rules/schedule.js';
import type { ProvenAccount } from '../proofs/account-proof.js';
import type { AccountState } from './account-state.js';
import type { StorageTrie } from './storage-trie.js';

/**
 * The state at one block, from a checkpoint or a portable export. Every answer is proven against the header, or is an
 * error: an account that is not known throws `UntrackedError`, and never reads as empty.
 */
export interface StateView extends RuleSources {
  readonly snapshotId: string;
  /** The tracked accounts, complete and partial, in address order. */
  readonly accounts: readonly AccountState[];

  /** A tracked account, or an extra. */
  account(address: Address): Promise<ProvenAccount>;
  /** A slot's value. A slot that a complete account lacks is a proven zero, and one that a partial account lacks an error. */
  storageAt(address: Address, slot: Hash): Promise<Hash>;
  /** As `account` and `storageAt`, but only what is in memory already. They spare a call from waiting. */
  cachedAccount(address: Address): ProvenAccount | undefined;
  cachedStorageAt(address: Address, slot: Hash): Hash | undefined;
  /** A slot's value with the trie nodes on its path, as eth_getProof gives them. */
  storageProof(address: Address, slot: Hash): Promise<{ value: Hash; proof: Hex[] }>;
  /** A complete account's leaf records in trie order, in chunks, from the hashed slot `from` on. */
  leaves(address: Address, from?: Hash): AsyncIterable<Uint8Array>;
  /** A complete account's storage trie. */
  trieOf(address: Address): StorageTrie;
  /** Up to `count` headers before the block's own, from its parent back. */
  ancestors(count: number): Promise<readonly Header[]>;
  /** The block's encoded transactions, if they were kept or can be had. */
  transactions(): Promise<readonly Hex[] | undefined>;
}

/** The view, listing only those of its accounts that are among these ascending addresses. */
export const narrowedTo = (view: StateView, addresses: readonly Address[]): StateView => ({
  ...view,
  accounts: addresses.flatMap((address) => findAccount(view.accounts, address) ?? []),
});

/** The view, with calls following `fork` whatever it was told before. Without one, the view as it is. */
export function withFork(view: StateView, fork: string | undefined): StateView {
  return fork === undefined ? view : { ...view, fork: parseFork(fork, view.chainId) };
}
