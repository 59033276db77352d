import { MANIFEST_VERSION, type Manifest, type ManifestAccount, summarizeHeader } from '../../catalog/manifest.js';
import { addressesOf, differingAccounts, findAccount } from '../../chain/accounts.js';
import { knownChain } from '../../chain/chains.js';
import { weakestFinality } from '../../chain/finality.js';
import { type Address, EMPTY_ROOT } from '../../chain/hex.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { provenState, stateChecksum } from '../../proofs/bundle.js';
import { rowsByLayer } from '../layers/merge-plan.js';
import { insertSubtreeRows } from '../layers/subtree-table.js';
import type { Build, Staged, StagedAccount } from './build.js';
import type { HashedStack } from './hash-layers.js';
import { type Continued, mergeAndHash } from './merge-and-hash.js';
import { compareWithProof, DAMAGED_BASE, isAsProven, type Mismatch, MismatchError } from './mismatch.js';

export type Unpacked = Omit<Manifest, 'packs'>;

type Storage = Pick<ManifestAccount, 'storage_root' | 'slot_count' | 'unknown_slot_count' | 'depth' | 'layers'>;

function storageOf(stack: HashedStack | undefined): Storage {
  const { root = EMPTY_ROOT, slotCount = 0, unknownSlotCount = 0, depth = 0, layers = [] } = stack ?? {};
  return { storage_root: root, slot_count: slotCount, unknown_slot_count: unknownSlotCount, depth, layers };
}

/** The proven accounts that have no entry, or one that disagrees. */
export function movedAccounts(entries: readonly ManifestAccount[], proven: readonly ProvenAccount[]): Set<Address> {
  const differing = differingAccounts(entries, proven, (entry, proof) => isAsProven(provenState(proof), entry));
  return new Set(addressesOf(differing.filter(({ fresh }) => fresh)));
}

/** Hashes what the sources stored, compares every account with its proof, and gives the manifest. */
export async function verifyStaged(build: Build, id: string, sources: Staged[], full: boolean): Promise<Unpacked> {
  const { store, bundle, base, moved } = build;
  const staged = new Map<Address, StagedAccount>();
  for (const source of sources) for (const account of source.accounts) staged.set(account.address, account);
  const inOrder = bundle.accounts.map(({ address }): Continued => {
    const account = staged.get(address);
    const inherited = base && account?.inherits !== false ? findAccount(base.accounts, address) : undefined;
    return { address, staged: account, inherited };
  });
  const { stacks, hashedLeaves } = await mergeAndHash(build, inOrder, full);
  const mismatches: Mismatch[] = [];
  const accounts = bundle.accounts.map((proof, at): ManifestAccount => {
    const { staged, inherited } = inOrder[at] as Continued;
    const kept = stacks.has(proof.address) ? undefined : inherited;
    // The base's own entry is known at a glance to be stored already.
    const same = moved.has(proof.address) ? undefined : kept;
    if (same && !staged) return same;
    const { storage_root, slot_count, unknown_slot_count, depth, layers } =
      kept ?? storageOf(stacks.get(proof.address));
    const proven = provenState(proof);
    const { balance = proven.balance, nonce = proven.nonce, code_hash = proven.code_hash } = staged?.observed ?? {};
    const rebuilt = { exists: proven.exists, balance, nonce, code_hash, storage_root };
    mismatches.push(...compareWithProof(proven, rebuilt, staged?.suspects ?? [DAMAGED_BASE]));
    return same ?? { ...proven, storage: 'complete', slot_count, unknown_slot_count, depth, layers };
  });
  if (mismatches.length > 0) {
    const subject = `The state at block ${bundle.header.number} does not match its proofs, so nothing was published.`;
    throw new MismatchError(subject, mismatches);
  }
  await insertSubtreeRows(store, Buffer.concat([...stacks.values()].flatMap((stack) => stack?.subtreeRows ?? [])));
  const named = rowsByLayer(accounts.map(({ layers }) => layers));
  // A staged layer still holds the rows of accounts whose share was merged into another.
  const written = rowsByLayer(Array.from(staged.values(), ({ layer }) => (layer ? [layer] : [])));
  const finality = [bundle.finality, ...sources.flatMap((source) => source.finality ?? [])];
  const cancunTimes = [
    ...sources.map((source) => source.cancunTime),
    base?.cancun_time,
    knownChain(bundle.chainId)?.cancunTime,
  ];
  return {
    version: MANIFEST_VERSION,
    snapshot_id: id,
    published_at: new Date().toISOString(),
    chain_id: bundle.chainId,
    cancun_time: cancunTimes.find((time) => time !== undefined),
    ...(bundle.fork && { fork: bundle.fork }),
    header: summarizeHeader(bundle.header),
    header_trust: bundle.headerTrust,
    finality: weakestFinality(finality),
    state_checksum: stateChecksum(bundle.accounts),
    base: base?.snapshot_id ?? null,
    sources: sources.map(({ source }) => source),
    accounts,
    layer_rows: Object.fromEntries(
      Array.from(named, ([layer, rows]) => [layer, base?.layer_rows[layer] ?? written.get(layer) ?? rows]),
    ),
    hashed_leaves: hashedLeaves,
  };
}
