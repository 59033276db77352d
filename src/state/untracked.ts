import { InputError } from '../chain/errors.js';
import type { Address, Hash } from '../chain/hex.js';

const NAME_IT = 'Add the account with `track ADDRESS`, or to --accounts.';

/** A read of an account, or of its storage, that a checkpoint does not hold. */
export class UntrackedError extends InputError {
  readonly address: Address;

  /** `part` is what is unknown: all of the account, the storage of an extra, or `slots` of a partial account. */
  constructor(address: Address, snapshotId: string, part: 'state' | 'storage' | 'slots' = 'state', slot?: Hash) {
    const unknown = slot ? `so its slot ${slot} is unknown` : 'so its whole storage cannot be read';
    super(
      part === 'slots' ? 'untracked_slot' : 'untracked_account',
      part === 'slots'
        ? `The checkpoint ${snapshotId} proves only some slots of ${address}, ${unknown}. Run \`track\` with a call that reads what you need, or with the address alone for all of it.`
        : `The ${part} of ${address} is not in the checkpoint ${snapshotId}, so it is unknown. ${NAME_IT}`,
      { accounts: [address], slots: slot ? [{ address, slot }] : part === 'slots' ? [] : undefined },
    );
    this.address = address;
  }
}
