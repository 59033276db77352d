import type { Address } from './hex.js';

export const addressesOf = (accounts: readonly { address: Address }[]): Address[] =>
  accounts.map(({ address }) => address);

export function listAddresses(addresses: readonly Address[]): string {
  const more = addresses.length > 5 ? ` and ${addresses.length - 5} more` : '';
  return addresses.slice(0, 5).join(', ') + more;
}

export function without(addresses: readonly Address[], others: readonly Address[]): Address[] {
  const excluded = new Set(others);
  return addresses.filter((address) => !excluded.has(address));
}
