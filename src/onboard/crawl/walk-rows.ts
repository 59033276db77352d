import type { Hash } from '../../chain/hex.js';
import { LEAF, LEAF_BYTES, writeLeaf } from '../../trie/leaves.js';
import { DIGITS } from '../../trie/trie-node.js';
import type { BaseTrie } from './base-trie.js';
import type { CrawlNode } from './crawl-node.js';
import type { TrieWalk } from './trie-walk.js';

function leafRecord(key: string, value: Hash, slot: Hash | undefined): Buffer {
  const leaf = Buffer.allocUnsafe(LEAF_BYTES).fill(0);
  writeLeaf(leaf, 0, `0x${key}`, value, slot);
  return leaf;
}

/** Zeros for the base's leaves in the places that a node shows to be empty. */
async function* clearedBy(base: BaseTrie, path: string, { end, children }: CrawlNode): AsyncGenerator<Buffer> {
  // Beside a leaf or an extension, all that is not on the way to its end is empty; beside a branch, what has no child.
  const places = DIGITS.map((digit) => path + digit).filter((place) => !children.some((child) => child.path === place));
  const isOnTheWay = (key: string): boolean => end !== undefined && key.startsWith(end);
  for (const place of end === path ? [] : places) {
    for await (const leaves of base.leavesUnder(place)) {
      for (let at = 0; at < leaves.length; at += LEAF_BYTES) {
        if (isOnTheWay(leaves.toString('hex', at, at + 32))) continue;
        yield Buffer.from(leaves.subarray(at, at + LEAF_BYTES)).fill(0, LEAF.value, LEAF.slot);
      }
    }
  }
}

/** A complete walk as leaf records, in no order: all of its storage, or what differs from its base. */
export async function* rowsOf(walk: TrieWalk, slotOf: (key: string) => Hash | undefined): AsyncGenerator<Buffer> {
  const { base } = walk;
  for (const [path, node] of walk.nodes) {
    if (base) yield* clearedBy(base, path, node);
    const { end: key, value } = node;
    if (key === undefined || value === undefined) continue;
    const old = await base?.leafAt(key);
    if (old?.value !== value) yield leafRecord(key, value, old?.slot ?? slotOf(key));
  }
}
