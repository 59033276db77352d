import { differingAccounts, findAccount, inAddressOrder } from '../chain/accounts.js';
import type { Address, Hash } from '../chain/hex.js';
import { type AccountState, completeOf, holdsComplete } from './account-state.js';
import type { StateView } from './state-view.js';

/** Those of the checkpoints that hold an account which no earlier one holds whole. */
export function cover<Entry extends Pick<StateView, 'accounts'>>(checkpoints: readonly Entry[]): Entry[] {
  const whole = new Set<Address>();
  return checkpoints.filter(({ accounts }, at) => {
    const adds = at === 0 || accounts.some(({ address }) => !whole.has(address));
    for (const { address } of completeOf(accounts)) whole.add(address);
    return adds;
  });
}

function union(all: StateView['accounts'], more: StateView['accounts']): StateView['accounts'] {
  const addsNothing = (old: AccountState, fresh: AccountState) =>
    old.storage === 'complete' || fresh.storage === 'partial';
  const added = differingAccounts(all, more, addsNothing).flatMap(({ fresh }) => fresh ?? []);
  return inAddressOrder([...all.filter(({ address }) => !findAccount(added, address)), ...added]);
}

/** Views of one block hash as one. All are proven against the same state root, so they cannot disagree. */
export function jointView(first: StateView, ...others: StateView[]): StateView {
  const views = [first, ...others];
  /** The view that has the account whole, or else one that has the slot, or else one that has the account. */
  const holder = (address: Address, slot?: Hash): StateView => {
    const holders = views.filter((view) => findAccount(view.accounts, address));
    const whole = holders.find((view) => holdsComplete(view.accounts, address));
    return whole ?? holders.find((view) => slot && view.cachedStorageAt(address, slot)) ?? holders[0] ?? first;
  };
  const { snapshotId, chainId, header } = first;
  let accounts: StateView['accounts'] | undefined;
  return {
    snapshotId,
    chainId,
    header,
    cancunTime: views.find((view) => view.cancunTime !== undefined)?.cancunTime,
    fork: views.find((view) => view.fork)?.fork,
    nodeForks: views.find((view) => view.nodeForks)?.nodeForks,
    get accounts() {
      accounts ??= others.reduce((all, view) => union(all, view.accounts), first.accounts);
      return accounts;
    },
    cachedAccount: (address) => holder(address).cachedAccount(address),
    cachedStorageAt: (address, slot) => holder(address, slot).cachedStorageAt(address, slot),
    account: (address) => holder(address).account(address),
    storageAt: (address, slot) => holder(address, slot).storageAt(address, slot),
    storageProof: (address, slot) => holder(address, slot).storageProof(address, slot),
    leaves: (address, from) => holder(address).leaves(address, from),
    trieOf: (address) => holder(address).trieOf(address),
    async ancestors(count) {
      const lines = await Promise.all(views.map((view) => view.ancestors(count)));
      return lines.reduce((longest, line) => (line.length > longest.length ? line : longest));
    },
    async transactions() {
      for (const view of views) {
        const transactions = await view.transactions();
        if (transactions) return transactions;
      }
    },
  };
}
