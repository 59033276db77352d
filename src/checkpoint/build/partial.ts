import type { ManifestAccount } from '../../catalog/manifest.js';
import { addressesOf, findAccount, inAddressOrder } from '../../chain/accounts.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { type ProofBundle, provenState, stateChecksum } from '../../proofs/bundle.js';
import type { Unpacked } from './verify-staged.js';

/** A partial account has no layers: its slots are in its proof. */
export function partialEntry(account: ProvenAccount): ManifestAccount {
  const slot_count = account.slots?.size ?? 0;
  return { ...provenState(account), storage: 'partial', slot_count, unknown_slot_count: 0, depth: 0, layers: [] };
}

/** The manifest and the proofs of complete accounts, with partial ones of the same block added. */
export function withPartial(
  manifest: Unpacked,
  bundle: ProofBundle,
  partial: readonly ProvenAccount[],
): { manifest: Unpacked; bundle: ProofBundle } {
  if (partial.length === 0) return { manifest, bundle };
  const added = inAddressOrder(partial);
  const accounts = inAddressOrder([...bundle.accounts, ...added]);
  return {
    manifest: {
      ...manifest,
      state_checksum: stateChecksum(accounts),
      sources: [...manifest.sources, { kind: 'partial', accounts: addressesOf(added) }],
      accounts: inAddressOrder([...manifest.accounts, ...added.map(partialEntry)]),
    },
    bundle: {
      ...bundle,
      accounts,
      extras: bundle.extras?.filter(({ account }) => !findAccount(added, account.address)),
    },
  };
}
