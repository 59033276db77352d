import { isDeepStrictEqual } from 'node:util';
import { readProofs } from '../../catalog/catalog.js';
import {
  type HeaderSummary,
  type Manifest,
  type ManifestAccount,
  summarizeHeader,
  trackedAccount,
} from '../../catalog/manifest.js';
import { forgetPacks } from '../../catalog/packs.js';
import { findAccount } from '../../chain/accounts.js';
import { VerificationError } from '../../chain/errors.js';
import { type Address, type Hash, type Hex, sha256 } from '../../chain/hex.js';
import { type Progress, SILENT } from '../../chain/progress.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { type ProofBundle, provenState, stateChecksum, storageOf } from '../../proofs/bundle.js';
import type { SparseTrie } from '../../proofs/sparse-trie.js';
import { joinBundle } from '../../proofs/split-bundle.js';
import { assertTransactions } from '../../proofs/transactions.js';
import { type AccountState, accountState, completeOf, totalsOf } from '../../state/account-state.js';
import type { Store } from '../../store/store.js';
import { type StorageSummary, summarizeSubtrees } from '../../trie/storage-root.js';
import { compareWithProof, isAsProven, MismatchError } from '../build/mismatch.js';
import { hashStored } from '../layers/hash-stored.js';
import { assertLive } from '../layers/integrity.js';
import { readSubtreeTables } from '../layers/subtree-table.js';
import { withLease } from './hold.js';

export interface Verified {
  snapshot_id: string;
  header: HeaderSummary;
  state_checksum: Hash;
  accounts: string[];
  /** Those of `accounts` of which only some slots are proven. */
  partial_accounts: string[];
  slot_count: number;
}

/** What a manifest says of the state, whether it lies in the database or in an export. */
export type StateClaim = Pick<Manifest, 'snapshot_id' | 'chain_id' | 'header' | 'state_checksum'> & {
  accounts: AccountState[];
};

/** Checks everything that a manifest repeats from its proofs. `what` names the manifest. */
export function assertMatchesProofs(claim: StateClaim, bundle: ProofBundle, what: string): void {
  assertPartMatches(claim, bundle, what, { 'state checksum': claim.state_checksum === stateChecksum(bundle.accounts) });
}

/** Checks the block, and the accounts that the two are given with. `more` are further findings, by their names. */
export function assertPartMatches(
  claim: StateClaim,
  bundle: ProofBundle,
  what: string,
  more: Record<string, boolean> = {},
): void {
  const isProven = (account: AccountState, at: number): boolean => {
    const proof = bundle.accounts[at];
    if (proof?.address !== account.address || storageOf(proof) !== account.storage) return false;
    return isAsProven(provenState(proof), account) && (!proof.slots || proof.slots.size === account.slot_count);
  };
  const agreement = {
    chain: claim.chain_id === bundle.chainId,
    header: isDeepStrictEqual(claim.header, summarizeHeader(bundle.header)),
    accounts: claim.accounts.length === bundle.accounts.length && claim.accounts.every(isProven),
    ...more,
  };
  const [wrong] = Object.entries(agreement).find(([, agrees]) => !agrees) ?? [];
  if (wrong) {
    throw new VerificationError(
      'manifest_mismatch',
      `${what} disagrees with its proofs on the ${wrong}. It was altered or damaged.`,
    );
  }
}

/** Checks an account's hashed storage against its proof and the counts in its manifest. */
export function assertStorage(
  table: Uint8Array,
  account: AccountState,
  bundle: ProofBundle,
  what: string,
  suspect: string,
): void {
  const summary = summarizeSubtrees(table);
  const proven = provenState(findAccount(bundle.accounts, account.address) as ProvenAccount);
  const mismatches = compareWithProof(proven, { storage_root: summary.root }, [suspect]);
  if (mismatches.length > 0) throw new MismatchError(`${what} does not match its proofs.`, mismatches);
  assertSlotCounts(summary, account, what, suspect);
}

export function assertSlotCounts(found: StorageSummary, account: AccountState, what: string, suspect: string): void {
  const { slotCount, unknownSlotCount } = found;
  if (slotCount !== account.slot_count || unknownSlotCount !== account.unknown_slot_count) {
    throw new VerificationError(
      'manifest_mismatch',
      `${what} holds ${slotCount} slots of ${account.address}, ${unknownSlotCount} of them known only by hash, but its manifest says ${account.slot_count} and ${account.unknown_slot_count}. ${suspect}`,
    );
  }
}

export function verified({ snapshot_id, header, state_checksum, accounts }: StateClaim): Verified {
  return { snapshot_id, header, state_checksum, ...totalsOf(accounts) };
}

/** Reports hashed leaves against the manifest's total. */
export function leafCounter(progress: Progress, task: string, claim: StateClaim): (count: number) => void {
  const total = totalsOf(completeOf(claim.accounts)).slot_count;
  let done = 0;
  return (count) => {
    done += count;
    progress.step({ task, unit: 'slots', done, total });
  };
}

/** The checkpoint's proofs, verified again and compared with its manifest. A view checks the transactions when it is asked for them. */
export async function provenBundle(
  store: Store,
  manifest: Manifest,
  forView = false,
  watcher?: SparseTrie<Address>,
): Promise<ProofBundle> {
  const what = `The checkpoint ${manifest.snapshot_id}`;
  const { head, stack } = await readProofs(store, manifest);
  const bundle = joinBundle(head, stack, manifest.accounts, what, watcher);
  if (bundle.transactions && !forView) assertTransactions(bundle.header, bundle.transactions, what);
  assertMatchesProofs(manifest, bundle, what);
  return bundle;
}

/** A tracked account's fields and code, and a partial one's slots, checked against the stored proofs. Only `verify` checks its slot counts. */
export async function readAccount(
  store: Store,
  manifest: Manifest,
  address: Address,
): Promise<AccountState & { code: Hex; slots?: Record<Hash, Hash> }> {
  const state = accountState(trackedAccount(manifest, address));
  const { accounts } = await provenBundle(store, manifest);
  const { code, slots } = findAccount(accounts, address) as ProvenAccount;
  return {
    ...state,
    code,
    ...(slots && { slots: Object.fromEntries(Array.from(slots, ([slot, { value }]) => [slot, value])) }),
  };
}

export const DAMAGED =
  'The stored rows were changed after publication. Restore the checkpoint from an export, or build it again.';

/** As `assertStorage`, for a table of stored slots. Those that miss the proven root may be of a checkpoint that was pruned. */
export async function assertStored(
  store: Store,
  checkpoint: Manifest,
  bundle: ProofBundle,
  [account, table]: [ManifestAccount, Uint8Array],
): Promise<void> {
  if (summarizeSubtrees(table).root !== account.storage_root) await assertLive(store, checkpoint, account.layers);
  assertStorage(table, account, bundle, `The checkpoint ${checkpoint.snapshot_id}`, DAMAGED);
}

/** Rehashes everything that a checkpoint stores, trusting none of its subtree hashes. */
export function verifyCheckpoint(store: Store, id: string, progress = SILENT): Promise<Verified> {
  forgetPacks();
  return withLease(store, id, 'verify', async (checkpoint) => {
    const what = `The checkpoint ${checkpoint.snapshot_id}`;
    const bundle = await provenBundle(store, checkpoint);
    const onLeaves = leafCounter(progress, 'Verifying', checkpoint);
    const deep = checkpoint.accounts.filter(({ depth }) => depth > 0);
    const tables = await readSubtreeTables(store, deep);
    for await (const [account, table] of hashStored(store, completeOf(checkpoint.accounts), onLeaves)) {
      const { address, depth, layers } = account;
      const stored = depth === 0 ? table : tables.get(address);
      if (!stored) await assertLive(store, checkpoint, layers);
      await assertStored(store, checkpoint, bundle, [account, table]);
      if (!stored || sha256(stored) !== sha256(table)) {
        throw new VerificationError(
          'damaged_subtrees',
          `${what} has the right storage for ${address}, but its stored subtree hashes are damaged. Replace it with \`checkpoint --base ${checkpoint.snapshot_id} --full\`.`,
        );
      }
    }
    await assertLive(store, checkpoint);
    return verified(checkpoint);
  });
}
