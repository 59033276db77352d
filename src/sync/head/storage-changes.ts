// The ways to find what a block has done to an account's storage. None is trusted.

import { listAddresses } from '../../chain/accounts.js';
import { type BlockState, RECORD_BYTES } from '../../chain/block-state.js';
import { getOrAdd } from '../../chain/collections.js';
import { UnreachableError } from '../../chain/errors.js';
import { type Address, addressAt, asBuffer } from '../../chain/hex.js';
import { type CrawlContext, Crawler, OutOfReach } from '../../onboard/crawl/crawler.js';
import { rowsOf } from '../../onboard/crawl/walk-rows.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { StateView } from '../../state/state-view.js';
import type { StorageChange } from '../../state/storage-overlay.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';
import { sortWrites } from '../../trie/splice.js';
import { fillHashedSlots } from '../../trie/storage-root.js';

/** A refetch that takes longer is left to a checkpoint, which can outlast the node's window. */
const REFETCH_MS = 10_000;
const RECORD = { slot: 20, value: 52 };

export async function changesIn(block: BlockState): Promise<Map<Address, StorageChange>> {
  const storage = asBuffer(block.storage);
  const count = storage.length / RECORD_BYTES.storage;
  const leaves = Buffer.alloc(count * LEAF_BYTES);
  const byAccount = new Map<Address, Buffer[]>();
  for (let index = 0; index < count; index++) {
    const at = index * RECORD_BYTES.storage;
    const leaf = leaves.subarray(index * LEAF_BYTES, (index + 1) * LEAF_BYTES);
    storage.copy(leaf, LEAF.slot, at + RECORD.slot, at + RECORD.value);
    storage.copy(leaf, LEAF.value, at + RECORD.value, at + RECORD_BYTES.storage);
    leaf[LEAF.known] = 1;
    getOrAdd(byAccount, addressAt(storage, at), () => []).push(leaf);
  }
  await fillHashedSlots(leaves);
  const deleted = new Set<Address>();
  for (let at = 0; at < block.deleted.length; at += RECORD_BYTES.deleted) deleted.add(addressAt(block.deleted, at));
  const { number } = block;
  return new Map(
    Array.from(byAccount, ([address, writes]) => [
      address,
      { number, writes: sortWrites(writes), isCleared: deleted.has(address) },
    ]),
  );
}

/** From the trie nodes that differ between the parent and the block. */
export async function refetchChanges(
  context: CrawlContext,
  parent: StateView,
  block: Pick<ProofBundle, 'header' | 'accounts'>,
  accounts: readonly Address[],
): Promise<Map<Address, StorageChange>> {
  const { number } = block.header;
  const crawler = await Crawler.open(context, accounts, { base: parent });
  try {
    await crawler.complete(block, performance.now() + REFETCH_MS);
  } catch (error) {
    if (!(error instanceof OutOfReach)) throw error;
    const message = `The changes to ${listAddresses(error.accounts)} in block ${number} cannot be refetched: ${error.message}. Use a node with traces, or a --source.`;
    throw new UnreachableError('refetch_failed', message);
  } finally {
    void crawler.miner.stop();
  }
  const changes = new Map<Address, StorageChange>();
  for (const walk of crawler.walks) {
    const writes: Buffer[] = [];
    for await (const write of rowsOf(walk, (key) => crawler.slotFor(key))) writes.push(write);
    changes.set(walk.address, { number, writes: sortWrites(writes), isCleared: false });
  }
  return changes;
}
