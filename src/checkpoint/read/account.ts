import { type Manifest, trackedAccount } from '../../catalog/manifest.js';
import type { Address, Hex } from '../../chain/hex.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { type AccountState, accountState } from '../../state/account-state.js';
import type { Store } from '../../store/store.js';
import { provenBundle } from './verify.js';

/** A tracked account's fields and code, checked against the stored proofs. Only `verify` checks its slot counts. */
export async function readAccount(
  store: Store,
  manifest: Manifest,
  address: Address,
): Promise<AccountState & { code: Hex }> {
  const state = accountState(trackedAccount(manifest, address));
  const { accounts } = await provenBundle(store, manifest);
  const { code } = accounts.find((account) => account.address === address) as ProvenAccount;
  return { ...state, code };
}
