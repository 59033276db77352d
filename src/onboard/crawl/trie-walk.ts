import { type Address, EMPTY_ROOT, type Hash, type Hex } from '../../chain/hex.js';
import { isInline } from '../../trie/decode-node.js';
import type { BaseTrie } from './base-trie.js';
import { type CrawlNode, decodeNode, pushedDown, referenceTo } from './crawl-node.js';

/** Leaves and unseen nodes that one crawl holds, over all its accounts. */
export const MAX_CRAWL_SLOTS = 200_000;

/** Encoded nodes by their Keccak-256. */
export type NodesByHash = ReadonlyMap<Hex, Hex>;

const NO_NODES: NodesByHash = new Map();

/** What is known of one account's storage trie. A node gets in only under the reference that its parent holds. */
export class TrieWalk {
  root: Hash | undefined;
  /** By path, the nodes under `root` that are known and differ from the base's. */
  nodes = new Map<string, CrawlNode>();
  /** By path, the hashes of the nodes that are still unseen. The walk is complete when there are none. */
  readonly open = new Map<string, Hex>();
  /** How many of `nodes` are leaves. */
  leaves = 0;
  /** The last node at each path under earlier roots, until the walk is complete. */
  #earlier = new Map<string, CrawlNode>();

  constructor(
    readonly address: Address,
    /** Whatever equals this trie is not walked. */
    readonly base?: BaseTrie,
    /** Told of each leaf that was not there at an earlier root. */
    private readonly onLeaf?: (key: string, value: Hash) => Promise<void>,
  ) {}

  /** The least number of leaves that the complete walk will have. */
  get size(): number {
    return this.leaves + this.open.size;
  }

  /** The part of the key space that lies under unseen nodes, from 0 to 1. */
  get unseenShare(): number {
    let share = 0;
    for (const path of this.open.keys()) share += 16 ** -path.length;
    return share;
  }

  /** Starts again from a proven storage root, with every node whose hash still holds, and any that are `fetched`. */
  async moveTo(root: Hash, fetched = NO_NODES): Promise<void> {
    if (root === this.root) return;
    for (const [path, node] of this.nodes) this.#earlier.set(path, node);
    this.nodes = new Map();
    this.open.clear();
    this.leaves = 0;
    await this.#change(async () => {
      if (root !== EMPTY_ROOT && root !== this.base?.root) await this.#visit('', root, fetched);
      this.root = root;
    });
    this.tidy();
  }

  /** Goes down from these open paths as far as the nodes lead. */
  absorb(paths: readonly string[], fetched: NodesByHash): Promise<void> {
    return this.#change(async () => {
      for (const path of paths) {
        const reference = this.open.get(path);
        if (reference && this.open.delete(path)) await this.#visit(path, reference, fetched);
      }
    });
  }

  /** Once the walk is complete, forgets the nodes of earlier roots. No `absorb` may be under way. */
  tidy(): void {
    if (this.open.size === 0) this.#earlier = new Map();
  }

  /** A change that fails halfway leaves a gap that is not in `open`, so the next `moveTo` must walk again. */
  async #change(work: () => Promise<void>): Promise<void> {
    await work().catch((error) => {
      this.root = undefined;
      throw error;
    });
  }

  async #visit(path: string, reference: Hex, fetched: NodesByHash): Promise<void> {
    // Equal subtrees have one hash, so a single proof can unfold into any number of leaves.
    if (this.size > MAX_CRAWL_SLOTS) return void this.open.set(path, reference);
    const old = await this.base?.trie.nodeAt(path);
    if (old && referenceTo(old.rlp) === reference) return;
    let node = this.#earlier.get(path);
    if (node?.reference !== reference) {
      const rlp = isInline(reference) ? reference : (fetched.get(reference) ?? this.#pushedDown(path, reference));
      if (rlp === undefined) return void this.open.set(path, reference);
      node = decodeNode(this.address, path, reference, rlp);
      if (node.value) await this.onLeaf?.(node.end as string, node.value);
    }
    this.nodes.set(path, node);
    if (node.value) this.leaves++;
    // The base's own parent tells which children are unchanged, without reading them.
    const before = new Map(old?.children.map((child) => [child.path, child.reference]));
    for (const child of node.children) {
      if (before.get(child.path) !== child.reference) await this.#visit(child.path, child.reference, fetched);
    }
  }

  /** A known leaf that a new neighbour has pushed deeper has a new hash, but needs no probe. */
  #pushedDown(path: string, reference: Hex): Hex | undefined {
    for (let length = path.length - 1; length >= 0; length--) {
      const above = this.#earlier.get(path.slice(0, length));
      const rlp = above && pushedDown(above, path);
      if (rlp && referenceTo(rlp) === reference) return rlp;
    }
    return undefined;
  }
}
