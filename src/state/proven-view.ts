import { findAccount } from '../chain/accounts.js';
import { knownChain } from '../chain/chains.js';
import { type Address, EMPTY_ROOT, type Hash, ZERO_HASH } from '../chain/hex.js';
import type { ProvenAccount, ProvenSlot } from '../proofs/account-proof.js';
import type { ProofBundle } from '../proofs/bundle.js';
import { assertTransactions } from '../proofs/transactions.js';
import { type AccountState, accountState } from './account-state.js';
import type { StateView } from './state-view.js';
import { type StorageSource, StorageTrie } from './storage-trie.js';
import { UntrackedError } from './untracked.js';

/** A bundle that gives its accounts one at a time. */
export type ViewProofs = Omit<ProofBundle, 'accounts' | 'headerTrust' | 'finality'> & {
  accountAt(address: Address): ProvenAccount | undefined;
};

/** A view of a manifest that has been compared with its verified bundle. */
export function provenView<Account extends AccountState>(
  manifest: { snapshot_id: string; cancun_time?: number | null; accounts: Account[] },
  bundle: ProofBundle | ViewProofs,
  sourceOf: (account: Account) => StorageSource,
): StateView {
  const { snapshot_id: snapshotId, cancun_time } = manifest;
  const { header, ancestors = [], transactions } = bundle;
  let hasCheckedTransactions = false;
  const extras = new Map(bundle.extras?.map((extra) => [extra.account.address, extra]));
  const tries = new Map<Address, StorageTrie>();
  /** Few of thousands of accounts are read at any one block, so each gets its trie on first use. */
  const findTrie = (address: Address): StorageTrie | undefined => {
    const known = tries.get(address);
    const account = known ? undefined : findAccount(manifest.accounts, address);
    return account?.storage === 'complete'
      ? tries.set(address, new StorageTrie(address, sourceOf(account))).get(address)
      : known;
  };

  const untracked = (address: Address, slot?: Hash): never => {
    const isPartial = findAccount(manifest.accounts, address) !== undefined;
    throw new UntrackedError(
      address,
      snapshotId,
      isPartial ? 'slots' : extras.has(address) ? 'storage' : 'state',
      slot,
    );
  };
  const accountAt =
    'accountAt' in bundle ? bundle.accountAt : (address: Address) => findAccount(bundle.accounts, address);
  const cachedAccount = (address: Address) => accountAt(address) ?? extras.get(address)?.account;
  const trieOf = (address: Address): StorageTrie => findTrie(address) ?? untracked(address);
  /** A slot of a partial account or of an extra. */
  const provenSlot = (address: Address, slot: Hash): ProvenSlot | undefined => {
    const account = cachedAccount(address);
    if (account?.storageRoot === EMPTY_ROOT) return { value: ZERO_HASH, proof: [] };
    return (account?.slots ?? extras.get(address)?.slots)?.get(slot);
  };
  const singleSlot = async (address: Address, slot: Hash) => provenSlot(address, slot) ?? untracked(address, slot);

  return {
    snapshotId,
    chainId: bundle.chainId,
    cancunTime: cancun_time === undefined ? knownChain(bundle.chainId)?.cancunTime : cancun_time,
    fork: bundle.fork,
    nodeForks: bundle.nodeForks,
    header,
    accounts: manifest.accounts.map(accountState),
    cachedAccount,
    cachedStorageAt(address, slot) {
      const trie = findTrie(address);
      return trie ? trie.cachedValueAt(slot) : provenSlot(address, slot)?.value;
    },
    account: async (address) => cachedAccount(address) ?? untracked(address),
    storageAt: (address, slot) =>
      findTrie(address)?.valueAt(slot) ?? singleSlot(address, slot).then(({ value }) => value),
    storageProof: (address, slot) => findTrie(address)?.proofOf(slot) ?? singleSlot(address, slot),
    async *leaves(address, from) {
      if (findTrie(address) || cachedAccount(address)?.storageRoot !== EMPTY_ROOT) yield* trieOf(address).leaves(from);
    },
    trieOf,
    ancestors: async (count) => ancestors.slice(0, count),
    async transactions() {
      if (transactions && !hasCheckedTransactions)
        assertTransactions(header, transactions, `The checkpoint ${snapshotId}`);
      hasCheckedTransactions = true;
      return transactions;
    },
  };
}
