import { readProofs } from '../../catalog/catalog.js';
import type { Manifest } from '../../catalog/manifest.js';
import { addressesOf, differingAccounts, findAccount } from '../../chain/accounts.js';
import type { Address } from '../../chain/hex.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { trieKey } from '../../proofs/node-set.js';
import { openPieces } from '../../proofs/split-bundle.js';
import { changedPaths, type KnownTrie } from '../../proofs/trie-changes.js';
import type { AccountState } from '../../state/account-state.js';
import type { ViewProofs } from '../../state/proven-view.js';
import type { Store } from '../../store/store.js';
import { isAsProven } from '../build/mismatch.js';
import { assertMatchesProofs, assertPartMatches } from './verify.js';

/** A checkpoint whose every entry is known to be that of its state trie. */
interface Checked extends KnownTrie {
  accounts: readonly AccountState[];
  /** The accounts by their keys in the trie, ascending. */
  keyed?: { key: string; address: Address }[];
}

/**
 * Checks one checkpoint after another against its proofs, at the cost of what differs from the last. An entry that was
 * proven then is proven now, if it is the same and so is the hash of a trie node above it.
 */
export class SuccessiveProofs {
  #last: Checked | undefined;

  async open(store: Store, manifest: Manifest): Promise<ViewProofs> {
    const what = `The checkpoint ${manifest.snapshot_id}`;
    const { head, stack } = await readProofs(store, manifest);
    const { block, nodes, prove } = openPieces(head, stack, what);
    const { accounts } = manifest;
    const next: Checked = { root: block.header.stateRoot, nodes, accounts };
    const doubtful = this.#last && inDoubt(this.#last, next);
    if (doubtful) {
      const entries = doubtful.map((address) => findAccount(accounts, address) as AccountState);
      assertPartMatches({ ...manifest, accounts: entries }, { ...block, accounts: entries.map(prove) }, what);
    } else {
      assertMatchesProofs(manifest, { ...block, accounts: accounts.map(prove) }, what);
    }
    this.#last = next;
    // An account's proof is other nodes at each block, so it is put together only when it is asked for.
    const asked = new Map<Address, ProvenAccount>();
    function accountAt(address: Address): ProvenAccount | undefined {
      const entry = asked.has(address) ? undefined : findAccount(accounts, address);
      if (entry) asked.set(address, prove(entry));
      return asked.get(address);
    }
    return { ...block, accountAt };
  }
}

/** The accounts that `last` does not vouch for. Nothing, if it has another list of accounts. */
function inDoubt(last: Checked, next: Checked): Address[] | undefined {
  const differing = differingAccounts(
    last.accounts,
    next.accounts,
    (old, fresh) =>
      old === fresh || (old.storage === 'complete' && fresh.storage === 'complete' && isAsProven(old, fresh)),
  );
  if (differing.some(({ old, fresh }) => !old || !fresh)) return undefined;
  const doubtful = new Set(addressesOf(differing));
  last.keyed ??= last.accounts
    .map(({ address }) => ({ key: trieKey(address).slice(2), address }))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  next.keyed = last.keyed;
  const paths = changedPaths(last, next);
  let at = 0;
  for (const { key, address } of paths.length > 0 ? last.keyed : []) {
    let path = paths[at];
    while (path !== undefined && path <= key && !key.startsWith(path)) path = paths[++at];
    if (path !== undefined && path <= key) doubtful.add(address);
  }
  return [...doubtful];
}
