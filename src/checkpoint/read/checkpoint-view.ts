import type { Manifest, ManifestAccount } from '../../catalog/manifest.js';
import { Cache } from '../../chain/cache.js';
import { VerificationError } from '../../chain/errors.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import { Coalescer } from '../../state/coalescer.js';
import { keepLeaves } from '../../state/leaf-cache.js';
import { ProvenTable } from '../../state/proven-table.js';
import { provenView, type ViewProofs } from '../../state/proven-view.js';
import type { StateView } from '../../state/state-view.js';
import type { StorageSource } from '../../state/storage-trie.js';
import type { Store } from '../../store/store.js';
import { hashSubtrees } from '../../trie/storage-root.js';
import { hashStored } from '../layers/hash-stored.js';
import { assertLive } from '../layers/integrity.js';
import { sharedBuckets, sharedTable } from './shared-reads.js';
import { DAMAGED, provenBundle } from './verify.js';

/** Shared, so that an account which did not change costs the next checkpoint no read, and an idle view no memory. */
const tables = new Cache<ProvenTable>(({ size }) => size, 128, 300_000);

/**
 * Opens a checkpoint for reading. Only its proofs are read now. The caller holds a lease on it; if it is pruned all the
 * same, what is cached still answers, and anything else is an error. A caller that has the checkpoint's verified
 * `proofs` may give them.
 */
export async function openCheckpointView(
  store: Store,
  checkpoint: Manifest,
  proofs?: ProofBundle | ViewProofs,
): Promise<StateView> {
  const bundle = proofs ?? (await provenBundle(store, checkpoint, true));
  return provenView(checkpoint, bundle, (account) => storedSource(store, checkpoint, account));
}

function storedSource(store: Store, checkpoint: Manifest, account: ManifestAccount): StorageSource {
  const { address, depth, layers, storage_root } = account;
  const key = [storage_root, depth, layers.at(-1)?.subtrees].join();
  const loads = new Coalescer<string, ProvenTable>();

  async function explain(cause?: unknown): Promise<never> {
    await assertLive(store, checkpoint, layers);
    throw new VerificationError(
      'damaged_storage',
      `The storage of ${address} in the checkpoint ${checkpoint.snapshot_id} does not match its proof. ${DAMAGED}`,
      { cause },
    );
  }

  /** An account of one bucket has no stored table. Its leaves give the one record, and are kept for the read that follows. */
  async function hashOnlyBucket(): Promise<ProvenTable | undefined> {
    const leaves = await sharedBuckets(store, account, [0], true);
    const table = ProvenTable.check(await hashSubtrees([leaves], { depth, checkSlots: true }), depth, storage_root);
    const record = table?.record(0);
    if (record) keepLeaves(address, record, leaves, true);
    return table;
  }

  async function findTable(): Promise<ProvenTable | undefined> {
    if (depth === 0) return hashOnlyBucket();
    const stored = await sharedTable(store, account);
    const table = stored && ProvenTable.check(stored, depth, storage_root);
    if (table) return table;
    // The leaves can stand in for subtree hashes that are damaged.
    for await (const [, records] of hashStored(store, [account]))
      return ProvenTable.check(records, depth, storage_root);
  }

  async function loadTable(): Promise<ProvenTable> {
    const table = await findTable().catch((error) =>
      error instanceof VerificationError ? explain(error) : Promise.reject(error),
    );
    if (!table) return explain();
    tables.set(key, table);
    return table;
  }

  return {
    readsAhead: true,
    cachedTable: () => tables.get(key),
    loadTable: () => loads.run(key, loadTable),
    read: (buckets, _depth, slots) => sharedBuckets(store, account, buckets, slots),
    explain,
  };
}
