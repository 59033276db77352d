import { InputError } from './errors.js';
import { type Address, parseAddress } from './hex.js';

export const MAX_ACCOUNTS = 10_000;

/** Sorted and without repeats, so that the order of a list never matters. */
export function normalizeAccounts(addresses: readonly string[]): Address[] {
  const accounts = new Set<Address>();
  for (const text of new Set(addresses)) {
    if (accounts.add(parseAddress(text)).size <= MAX_ACCOUNTS) continue;
    throw new InputError(
      'too_many_accounts',
      `The list has more than the limit of ${MAX_ACCOUNTS} accounts. Split it.`,
    );
  }
  if (accounts.size === 0) throw new InputError('no_accounts', 'The account list is empty. Give at least one address.');
  return [...accounts].sort();
}

export const addressesOf = (accounts: readonly { address: Address }[]): Address[] =>
  accounts.map(({ address }) => address);

export const inAddressOrder = <Account extends { address: Address }>(accounts: readonly Account[]): Account[] =>
  accounts.toSorted((a, b) => (a.address < b.address ? -1 : 1));

/** The account with this address, in a list that is in address order. */
export function findAccount<Account extends { address: Address }>(
  accounts: readonly Account[],
  address: Address,
): Account | undefined {
  for (let low = 0, high = accounts.length; low < high; ) {
    const middle = (low + high) >> 1;
    const account = accounts[middle] as Account;
    if (account.address === address) return account;
    if (account.address < address) low = middle + 1;
    else high = middle;
  }
  return undefined;
}

/** Walks two lists that are in address order, and gives the entries of each address that `isSame` does not pass. */
export function differingAccounts<Old extends { address: Address }, Fresh extends { address: Address }>(
  from: readonly Old[],
  to: readonly Fresh[],
  isSame: (old: Old, fresh: Fresh) => boolean,
): { address: Address; old?: Old; fresh?: Fresh }[] {
  const differing = [];
  for (let [left, right] = [0, 0]; left < from.length || right < to.length; ) {
    const old = from[left];
    const fresh = to[right];
    if (old && fresh && old.address === fresh.address) {
      if (!isSame(old, fresh)) differing.push({ address: old.address, old, fresh });
      left++;
      right++;
    } else if (old && !(fresh && fresh.address < old.address)) {
      differing.push({ address: old.address, old });
      left++;
    } else if (fresh) {
      differing.push({ address: fresh.address, fresh });
      right++;
    }
  }
  return differing;
}

export function listAddresses(addresses: readonly Address[]): string {
  const more = addresses.length > 5 ? ` and ${addresses.length - 5} more` : '';
  return addresses.slice(0, 5).join(', ') + more;
}

export function without(addresses: readonly Address[], others: readonly Address[]): Address[] {
  // Most often nothing has changed, and the two lists are the same.
  if (addresses.every((address, at) => address === others[at])) return [];
  if (others.length === 0) return addresses.slice();
  const excluded = new Set(others);
  return addresses.filter((address) => !excluded.has(address));
}
