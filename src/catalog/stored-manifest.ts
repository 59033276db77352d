// A manifest as its row has it: the accounts' entries and each list of addresses lie in packs.

import { addressesOf } from '../chain/accounts.js';
import { topmost } from '../chain/collections.js';
import { type Address, sha256 } from '../chain/hex.js';
import { completeOf } from '../state/account-state.js';
import type { Manifest, ManifestAccount, SourceRecord } from './manifest.js';
import type { Pack } from './packs.js';

/** Each `accounts`, and `complete`, is the key of a list of addresses. */
export type StoredManifest = Omit<Manifest, 'accounts' | 'sources'> & {
  accounts: string;
  complete: string;
  sources: (Omit<SourceRecord, 'accounts'> & { accounts: string })[];
};

/** The part of a manifest that stays in its row, and the values that go into packs. */
export function splitManifest(manifest: Omit<Manifest, 'packs'>): {
  head: Omit<StoredManifest, 'packs'>;
  values: Pack<object>;
} {
  const values: Pack<object> = new Map();
  for (const account of manifest.accounts) values.set(account.address, account);
  const keyOf = (addresses: Address[]): string => {
    const key = `list ${sha256(Buffer.from(addresses.join(), 'latin1'))}`;
    values.set(key, addresses);
    return key;
  };
  const sources = manifest.sources.map((source) => ({ ...source, accounts: keyOf([...source.accounts]) }));
  const [all, whole] = [manifest.accounts, completeOf(manifest.accounts)];
  const accounts = keyOf(addressesOf(all));
  const complete = whole.length === all.length ? accounts : keyOf(addressesOf(whole));
  return { head: { ...manifest, sources, accounts, complete }, values };
}

/** Nothing, if the stack lacks a value. */
export function joinManifest(
  { complete: _key, ...stored }: StoredManifest,
  stack: readonly Pack<object>[],
): Manifest | undefined {
  const find = <Value>(key: string) => topmost(stack, key) as Value | undefined;
  const accounts = find<Address[]>(stored.accounts)?.map(find<ManifestAccount>);
  const sources = stored.sources.map((source) => ({
    ...source,
    accounts: find<Address[]>(source.accounts)?.slice(),
  }));
  const isWhole = accounts?.every(Boolean) && sources.every((source) => source.accounts);
  return isWhole ? ({ ...stored, sources, accounts } as Manifest) : undefined;
}
