// The ways to find what a block has done to an account's storage. None is trusted.

import * as z from 'zod';
import { listAddresses } from '../../chain/accounts.js';
import { UnreachableError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { type Address, type Hash, hashAt } from '../../chain/hex.js';
import { whenHot, wordSchema } from '../../chain/schemas.js';
import type { Rpc } from '../../net/rpc/rpc.js';
import { type CrawlContext, Crawler, OutOfReach } from '../../onboard/crawl/crawler.js';
import { rowsOf } from '../../onboard/crawl/walk-rows.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import { requestProofAt } from '../../proofs/request-proof.js';
import { writesAt } from '../../state/block-writes.js';
import type { StateView } from '../../state/state-view.js';
import { type StorageChange, StorageOverlay } from '../../state/storage-overlay.js';
import { type StorageSource, StorageTrie } from '../../state/storage-trie.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';
import { sortWrites } from '../../trie/splice.js';

/** A refetch that takes longer is left to a checkpoint, which can outlast the node's window. */
const REFETCH_MS = 10_000;
/** A guess has up to so many slots: those of so many blocks' writes, and all that an account of this size has. */
const GUESS = { slots: 48, blocks: 32, small: 16 };

const valuesSchema = whenHot(
  z.object({ storageProof: z.array(z.object({ key: wordSchema, value: wordSchema })).max(GUESS.slots) }),
);

/** The slots that an account has written lately, and all of a small one's. */
async function likelySlots(trie: StorageTrie): Promise<Hash[]> {
  const slots = new Set<Hash>();
  const add = (leaves: Buffer): void => {
    for (let at = 0; at < leaves.length && slots.size < GUESS.slots; at += LEAF_BYTES)
      if (leaves[at + LEAF.known]) slots.add(hashAt(leaves, at + LEAF.slot));
  };
  let blocks = 0;
  for (const writes of trie.source instanceof StorageOverlay ? trie.source.history() : []) {
    if (++blocks > GUESS.blocks) break;
    add(writes);
  }
  const table = await trie.table();
  if (table.summary.slotCount <= GUESS.small) for (const { leaves } of await trie.buckets(table.buckets())) add(leaves);
  return [...slots];
}

/** From the values that the node gives for the likely slots. That takes one call, where a refetch takes one for each level. */
export async function guessChange(rpc: Rpc, header: Header, address: Address, before: StorageSource) {
  const trie = new StorageTrie(address, before);
  const slots = await likelySlots(trie);
  if (slots.length === 0) return undefined;
  // A node may limit the keys of a call. Any real trouble comes again in the refetch.
  const reply = await requestProofAt(rpc, header.number, address, slots).catch(() => undefined);
  const pairs: string[] = [];
  for (const { key, value } of valuesSchema().safeParse(reply).data?.storageProof ?? [])
    if (value !== (await trie.valueAt(key))) pairs.push(key.slice(2) + value.slice(2));
  const writes = await writesAt(
    Buffer.from(pairs.join(''), 'hex'),
    pairs.map((_, index) => 64 * index),
  );
  return { number: header.number, writes, isCleared: false };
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
