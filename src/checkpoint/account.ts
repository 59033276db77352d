import { VerificationError } from '../chain/errors.js';
import { type Address, type Hex, keccak, toBytes } from '../chain/hex.js';
import type { Store } from '../store/store.js';
import { readProofs } from './catalog.js';
import { type AccountState, accountState, type Manifest, trackedAccount } from './manifest.js';

/** A tracked account's fields, with its code. */
export async function readAccount(
  store: Store,
  manifest: Manifest,
  address: Address,
): Promise<AccountState & { code: Hex }> {
  const state = accountState(trackedAccount(manifest, address));
  const { accounts } = await readProofs(store, manifest.snapshot_id);
  const code = accounts.find((account) => account.address === address)?.code as Hex | undefined;
  if (code === undefined || keccak(toBytes(code)) !== state.code_hash) {
    throw new VerificationError(
      'damaged_code',
      `The stored code of ${address} does not match its hash. Run \`verify\` on the checkpoint.`,
    );
  }
  return { ...state, code };
}
