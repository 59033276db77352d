import { findAccount } from '../chain/accounts.js';
import type { Header } from '../chain/header.js';
import type { Address } from '../chain/hex.js';
import type { ProvenAccount } from '../proofs/account-proof.js';
import { type ProofBundle, provenState } from '../proofs/bundle.js';
import type { ExtraAccount } from '../proofs/extras.js';
import type { AccountState } from './account-state.js';
import { provenView } from './proven-view.js';
import type { StateView } from './state-view.js';
import type { StorageOverlay } from './storage-overlay.js';
import type { StorageSource } from './storage-trie.js';

/** The checkpoint that some blocks in memory read their unchanged storage from. */
export interface Anchor {
  view: StateView;
  /** The memory of the overlays on it, which stay for as long as any of its blocks does. */
  bytes: number;
  /** Lets the checkpoint be pruned. */
  release(): void;
}

/** A block in memory, all of which has been verified against its header. */
export interface HeadBlock extends Pick<ProofBundle, 'header' | 'fork' | 'nodeForks'> {
  anchor: Anchor;
  /** From the parent back. */
  ancestors: Header[];
  /** The tracked accounts, in address order. */
  accounts: ProvenAccount[];
  /** Of the complete accounts whose storage has changed since the anchor. */
  overlays: ReadonlyMap<Address, StorageOverlay>;
  /** Roughly the memory that it does not share with its parent, its overlays aside. */
  bytes: number;
}

export const storageOf = ({ anchor, overlays }: HeadBlock, address: Address): StorageSource =>
  overlays.get(address) ?? anchor.view.trieOf(address).source;

function stateOf({ anchor, overlays }: HeadBlock, account: ProvenAccount): AccountState {
  const { address, slots } = account;
  const proven = provenState(account);
  if (slots) return { ...proven, storage: 'partial', slot_count: slots.size, unknown_slot_count: 0 };
  const stored = findAccount(anchor.view.accounts, address) as AccountState;
  const { slotCount = stored.slot_count, unknownSlotCount = stored.unknown_slot_count } =
    overlays.get(address)?.summary ?? {};
  return { ...proven, storage: 'complete', slot_count: slotCount, unknown_slot_count: unknownSlotCount };
}

/** Its id is that of the anchor. */
export function viewOfBlock(block: HeadBlock, extras?: ExtraAccount[]): StateView {
  const { header, fork, nodeForks, accounts, ancestors } = block;
  const { snapshotId, cancunTime, chainId } = block.anchor.view;
  const manifest = {
    snapshot_id: snapshotId,
    cancun_time: cancunTime,
    accounts: accounts.map((account) => stateOf(block, account)),
  };
  const accountAt = (address: Address) => findAccount(accounts, address);
  const proofs = { chainId, header, fork, nodeForks, ancestors, extras, accountAt };
  return provenView(manifest, proofs, ({ address }) => storageOf(block, address));
}
