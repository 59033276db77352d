import { LRUCache } from 'lru-cache';
import * as z from 'zod';
import { getOrAdd } from '../../chain/collections.js';
import type { Header } from '../../chain/header.js';
import { type Address, type Hash, type Hex, hashAt, ZERO_HASH } from '../../chain/hex.js';
import type { Rpc } from '../../net/rpc/rpc.js';
import { requestProofAt } from '../../proofs/request-proof.js';
import type { StorageChange } from '../../state/storage-overlay.js';
import { type StorageSource, StorageTrie } from '../../state/storage-trie.js';
import { decodeTrieNode, storageWord } from '../../trie/decode-node.js';
import { LEAF, LEAF_BYTES, writeLeaf } from '../../trie/leaves.js';
import { sortWrites } from '../../trie/splice.js';

/** A guess has up to so many leaves: those written within so many blocks, and all that an account of this size has. */
const GUESS = { leaves: 96, blocks: 256, small: 16 };

/** About 30 MB at most. */
const MOST_ACCOUNTS = 1024;

const replySchema = z.object({ storageProof: z.array(z.object({ proof: z.array(z.string()) })) });

/** A leaf, and a slot whose proof ends at it. That is its own slot if `isOwn`. */
export interface ProbedLeaf {
  key: Hash;
  probe: Hash;
  isOwn: boolean;
}

/** By key, the least recently written first. */
type Written = Map<Hash, ProbedLeaf & { block: number }>;

/** What a proof's last node says of a key. Where it is another's leaf, only the key's own proof shows that it is empty. */
function valueAtEnd(proof: readonly string[], { key, isOwn }: ProbedLeaf): Hash | undefined {
  const node = proof.length > 0 ? decodeTrieNode(proof.at(-1) as Hex) : undefined;
  if (node?.kind === 'leaf' && key.endsWith(node.path)) return storageWord(node.value);
  return isOwn ? ZERO_HASH : undefined;
}

/**
 * Most blocks write what recent ones did. One call for those leaves then gives an account's writes, where a refetch takes
 * a call for each level of the trie. Nothing is checked here: a guess counts only if it gives the proven root.
 */
export class Guesser {
  readonly #written = new LRUCache<Address, Written>({ max: MOST_ACCOUNTS });

  note(address: Address, leaf: ProbedLeaf, block: number): void {
    const leaves = getOrAdd<Address, Written>(this.#written, address, () => new Map());
    leaves.delete(leaf.key);
    leaves.set(leaf.key, { ...leaf, block });
    if (leaves.size > GUESS.leaves) leaves.delete(leaves.keys().next().value as Hash);
  }

  async guess(
    rpc: Rpc,
    { number }: Header,
    address: Address,
    before: StorageSource,
  ): Promise<StorageChange | undefined> {
    const trie = new StorageTrie(address, before);
    const likely = await this.#likely(address, trie, number);
    if (likely.length === 0) return undefined;
    const probes = likely.map(({ probe }) => probe);
    // A node may limit the keys of a call. Any real trouble comes again in the refetch.
    const values = await requestProofAt(rpc, number, address, probes)
      .then((reply) => replySchema.parse(reply).storageProof)
      .then((entries) => likely.map((leaf, at) => valueAtEnd(entries[at]?.proof ?? [], leaf)))
      .catch(() => []);
    const writes: Buffer[] = [];
    for (const [at, value] of values.entries()) {
      const leaf = likely[at] as ProbedLeaf;
      if (value === undefined || value === (await trie.valueUnder(leaf.key))) continue;
      const write = Buffer.alloc(LEAF_BYTES);
      writeLeaf(write, 0, leaf.key, value, leaf.isOwn ? leaf.probe : undefined);
      writes.push(write);
      this.note(address, leaf, number);
    }
    return { number, writes: sortWrites(writes), isCleared: false };
  }

  async #likely(address: Address, trie: StorageTrie, number: number): Promise<ProbedLeaf[]> {
    const likely = new Map<Hash, ProbedLeaf>();
    for (const leaf of this.#written.get(address)?.values() ?? [])
      if (number - leaf.block <= GUESS.blocks) likely.set(leaf.key, leaf);
    const table = await trie.table();
    for (const { leaves } of table.summary.slotCount <= GUESS.small ? await trie.buckets(table.buckets()) : []) {
      for (let at = 0; at < leaves.length; at += LEAF_BYTES) {
        const key = hashAt(leaves, at);
        if (leaves[at + LEAF.known]) likely.set(key, { key, probe: hashAt(leaves, at + LEAF.slot), isOwn: true });
      }
    }
    return [...likely.values()];
  }
}
