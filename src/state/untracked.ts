import { InputError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';

/** A read of an account, or of its storage, that a checkpoint does not hold. */
export class UntrackedError extends InputError {
  readonly address: Address;

  constructor(address: Address, snapshotId: string, part: 'state' | 'storage' = 'state') {
    super(
      'untracked_account',
      `The ${part} of ${address} is not in the checkpoint ${snapshotId}, so it is unknown. Add the account to --accounts.`,
    );
    this.address = address;
  }
}
