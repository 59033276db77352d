import { addressesOf, findAccount } from '../chain/accounts.js';
import type { Address, Hash } from '../chain/hex.js';

/** A tracked account, as manifests and results spell it. */
export interface AccountState {
  address: Address;
  exists: boolean;
  nonce: string;
  balance: string;
  code_hash: Hash;
  storage_root: Hash;
  /** Of a partial account only some slots are proven, and any other is unknown. */
  storage: 'complete' | 'partial';
  /** Those that are not zero or, of a partial account, those that are proven. */
  slot_count: number;
  /** Slots known only by their hash. */
  unknown_slot_count: number;
}

export function accountState(account: AccountState): AccountState {
  const { address, exists, nonce, balance, code_hash, storage_root, storage, slot_count, unknown_slot_count } = account;
  return { address, exists, nonce, balance, code_hash, storage_root, storage, slot_count, unknown_slot_count };
}

type Kinded = Pick<AccountState, 'address' | 'storage'>;

const isComplete = ({ storage }: Kinded): boolean => storage === 'complete';

/** A long list is mostly all complete, and is copied several times as fast as it is filtered. */
export const completeOf = <Account extends Kinded>(accounts: readonly Account[]): Account[] =>
  accounts.every(isComplete) ? accounts.slice() : accounts.filter(isComplete);

export const completeAddresses = (accounts: readonly Kinded[]): Address[] => addressesOf(completeOf(accounts));

export const partialOf = <Account extends Kinded>(accounts: readonly Account[]): Account[] =>
  accounts.filter(({ storage }) => storage === 'partial');

export const holdsComplete = (accounts: readonly Kinded[], address: Address): boolean =>
  findAccount(accounts, address)?.storage === 'complete';

/** What a summary says of its accounts. */
export const totalsOf = (accounts: readonly AccountState[]) => ({
  accounts: addressesOf(accounts),
  partial_accounts: addressesOf(partialOf(accounts)),
  slot_count: accounts.reduce((sum, account) => sum + account.slot_count, 0),
});
