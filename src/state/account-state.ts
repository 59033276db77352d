import type { Address, Hash } from '../chain/hex.js';

/** A complete account, as manifests and results spell it. */
export interface AccountState {
  address: Address;
  exists: boolean;
  nonce: string;
  balance: string;
  code_hash: Hash;
  storage_root: Hash;
  slot_count: number;
  /** Slots known only by their hash. */
  unknown_slot_count: number;
}

export function accountState(account: AccountState): AccountState {
  const { address, exists, nonce, balance, code_hash, storage_root, slot_count, unknown_slot_count } = account;
  return { address, exists, nonce, balance, code_hash, storage_root, slot_count, unknown_slot_count };
}
