import type { Checkpoint } from '../../catalog/manifest.js';
import { listAddresses, without } from '../../chain/accounts.js';
import { InputError, RefusedError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { holdsComplete } from '../../state/account-state.js';
import type { SyncMemory } from '../sync-record.js';

export interface Untracked {
  address: Address;
  forgotten_calls: number;
  /** The contracts whose remembered calls reach the account, so that it stays for them. */
  needed_by: Address[];
  /** The first checkpoint since, if a follower has published one. */
  snapshot_id: string | null;
}

/** Forgets that an account was named, learned or imported, and the calls to it. The next checkpoint leaves out what is no longer needed. */
export async function untrackIn(
  memory: SyncMemory,
  latest: Checkpoint | undefined,
  address: Address,
): Promise<Untracked> {
  await memory.adoptImport(latest);
  const { calls = [], unnamed = [], imported, learned: { [address]: wasLearned, ...learned } = {} } = memory.record;
  const kept = calls.filter(({ call }) => call.to !== address);
  const needed_by = [...new Set(kept.filter(({ accounts }) => accounts.includes(address)).map(({ call }) => call.to))];
  const isListed = holdsComplete(latest?.accounts ?? [], address) && !unnamed.includes(address);
  const isAdded = [...memory.record.added, ...(imported?.accounts ?? [])].includes(address);
  if (!isListed && !isAdded && wasLearned === undefined && kept.length === calls.length) {
    if (needed_by.length === 0)
      throw new InputError('not_tracked', `${address} is not tracked. \`show latest\` lists the accounts.`, {
        accounts: [address],
      });
    throw new RefusedError(
      'still_needed',
      `${address} is tracked only because calls to ${listAddresses(needed_by)} reach it. To stop that, \`untrack\` those.`,
      { accounts: needed_by },
    );
  }
  await memory.update(({ added }) => ({
    added: without(added, [address]),
    calls: kept,
    learned,
    imported: imported && { ...imported, accounts: without(imported.accounts, [address]) },
    unnamed: isListed ? [...unnamed, address] : unnamed,
  }));
  return { address, forgotten_calls: calls.length - kept.length, needed_by, snapshot_id: null };
}
