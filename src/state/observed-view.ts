import type { Address, Hash } from '../chain/hex.js';
import type { StateView } from './state-view.js';
import { UntrackedError } from './untracked.js';

/** Told of each read of an account or a slot, and whether the view holds it. */
export type Observer = (address: Address, slot: Hash | undefined, isHeld: boolean) => void;

export function observedView(view: StateView, observe: Observer): StateView {
  const peeked = <Value>(value: Value, address: Address, slot?: Hash): Value => {
    if (value !== undefined) observe(address, slot, true);
    return value;
  };
  const read = <Value>(reading: Promise<Value>, address: Address, slot?: Hash): Promise<Value> =>
    reading.then(
      (value) => peeked(value, address, slot),
      (error) => {
        if (error instanceof UntrackedError) observe(address, slot, false);
        throw error;
      },
    );
  return {
    ...view,
    cachedAccount: (address) => peeked(view.cachedAccount(address), address),
    cachedStorageAt: (address, slot) => peeked(view.cachedStorageAt(address, slot), address, slot),
    account: (address) => read(view.account(address), address),
    storageAt: (address, slot) => read(view.storageAt(address, slot), address, slot),
    storageProof: (address, slot) => read(view.storageProof(address, slot), address, slot),
  };
}
