import { differingAccounts, findAccount } from '../chain/accounts.js';
import type { Address } from '../chain/hex.js';
import type { StateView } from './state-view.js';

/** Those of the checkpoints that hold an account which no earlier one holds. */
export function cover<Entry extends Pick<StateView, 'accounts'>>(checkpoints: readonly Entry[]): Entry[] {
  const seen = new Set<Address>();
  return checkpoints.filter(({ accounts }) => {
    const before = seen.size;
    for (const { address } of accounts) seen.add(address);
    return seen.size > before;
  });
}

function union(all: StateView['accounts'], more: StateView['accounts']): StateView['accounts'] {
  const added = differingAccounts(all, more, () => true).flatMap(({ fresh }) => fresh ?? []);
  return all.concat(added).sort((a, b) => (a.address < b.address ? -1 : 1));
}

/** Views of one block hash as one. All are proven against the same state root, so they cannot disagree. */
export function jointView(first: StateView, ...others: StateView[]): StateView {
  const views = [first, ...others];
  const holder = (address: Address): StateView => views.find((view) => findAccount(view.accounts, address)) ?? first;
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
    cachedStorageAt: (address, slot) => holder(address).cachedStorageAt(address, slot),
    account: (address) => holder(address).account(address),
    storageAt: (address, slot) => holder(address).storageAt(address, slot),
    storageProof: (address, slot) => holder(address).storageProof(address, slot),
    leaves: (address, from) => holder(address).leaves(address, from),
    trieOf: (address) => holder(address).trieOf(address),
    async ancestors(count) {
      const lines = await Promise.all(views.map((view) => view.ancestors(count)));
      return lines.reduce((longest, line) => (line.length > longest.length ? line : longest));
    },
    transactions: () => views.find((view) => view.transactions())?.transactions(),
  };
}
