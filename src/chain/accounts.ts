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
