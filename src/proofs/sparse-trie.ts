import { getOrAdd } from '../chain/collections.js';
import type { Address, Hash, Hex } from '../chain/hex.js';
import { hashHex } from '../trie/kernel.js';
import {
  type HashedNode,
  type KeyProof,
  NodeSet,
  type Path,
  type ProofSource,
  proofAlong,
  trieKey,
} from './node-set.js';

interface Watched<Key> {
  key: Key;
  hashed: Hash;
  /** The nodes of the key's last proof. */
  nodes: readonly HashedNode[] | undefined;
  /** That proof's path and root, once it has been followed here. */
  path: Path | undefined;
  root: Hash | undefined;
}

function record(watched: Watched<Hex>, root: Hash, path: Path): void {
  watched.nodes = path.nodes;
  watched.path = path;
  watched.root = root;
}

/** Stale nodes are swept out once they may outnumber the live ones by this many. */
const SPARE_NODES = 256;

/**
 * Some watched keys of a trie, addresses or slots, with the nodes that prove them. A node is known by its hash, so it
 * stays good at every root that still has it. Each key keeps the nodes of its last proof, whichever root that was under,
 * and other nodes are swept out. One `prove` runs at a time.
 */
export class SparseTrie<Key extends Hex> implements ProofSource {
  readonly nodes: NodeSet;
  readonly #watched = new Map<Hex, Watched<Key>>();
  #sweepAbove = SPARE_NODES;

  /** `others` may hold nodes of the same trie. */
  constructor(others?: NodeSet) {
    this.nodes = new NodeSet([], others);
  }

  /** Watches a key that was proven before, under any root. The proof need not be trusted. */
  remember(key: Key, proof: readonly Hex[]): void {
    const watched = this.#watch(key);
    // Under one root node a key has one path.
    if (watched.path && watched.path.nodes[0]?.rlp === proof[0]) return;
    watched.nodes = this.nodes.add(proof);
    watched.path = watched.root = undefined;
  }

  /** Proves keys from other nodes, and watches each with the path that it takes there. */
  learningFrom(nodes: NodeSet): ProofSource {
    this.nodes.borrowed = nodes;
    const proofOf = (root: Hash, key: Hex): KeyProof => {
      const watched = this.#watch(key as Key);
      const path = nodes.follow(root, watched.hashed);
      const proof = proofAlong(path);
      record(watched, root, path);
      return proof;
    };
    return { proofOf };
  }

  /** Stops watching all but these distinct keys. */
  keepOnly(keys: readonly Key[]): void {
    if (keys.length === this.#watched.size && keys.every((key) => this.#watched.has(key))) return;
    const kept = new Set<Hex>(keys);
    for (const key of this.#watched.keys()) if (!kept.has(key)) this.#watched.delete(key);
  }

  /** Whether the key's last proof is under this root. */
  isProven(key: Key, root: Hash): boolean {
    return this.#watched.get(key)?.root === root;
  }

  proofOf(root: Hash, key: Hex): KeyProof {
    const watched = this.#watched.get(key);
    return watched?.path && watched.root === root ? proofAlong(watched.path) : this.nodes.proofOf(root, key);
  }

  /**
   * Watches `keys`, and gets the nodes that prove them under a root. `ask` must add its keys' proofs to `nodes`. If it
   * throws, what it has added is kept for a later root. A key whose proof it leaves out stays unproven.
   *
   * Each round asks for one key under each unknown node, since any proof that passes a node shows it. The first round
   * also asks for the keys that were never proven, and for `written`, which need not be watched: the proofs of the keys
   * that were written hold nearly every node that is new.
   */
  async prove(
    root: Hash,
    keys: readonly Key[],
    ask: (keys: Key[]) => Promise<unknown>,
    written: readonly Key[] = [],
  ): Promise<void> {
    this.#sweep();
    let open = this.#settle(
      root,
      keys.map((key) => this.#watch(key)),
    );
    let isReliable = true;
    for (let likely = written; open.size > 0; likely = []) {
      const asked = new Set<Key>();
      const covered = new Set<Hex>();
      for (const key of likely) {
        const { missing } = this.#follow(root, trieKey(key));
        if (missing === undefined || !open.has(missing)) continue;
        asked.add(key);
        covered.add(missing);
      }
      for (const [missing, below] of open) {
        // After a failure, one key at a time could take a round for each.
        const due = isReliable ? below.filter(({ nodes }) => !nodes) : below;
        for (const { key } of due.length > 0 || covered.has(missing) ? due : below.slice(0, 1)) asked.add(key);
      }
      const waiting = [...open.values()].flat();
      try {
        await ask([...asked]);
      } finally {
        open = this.#settle(root, waiting);
      }
      for (const [missing, below] of open) {
        const rest = below.filter(({ key }) => !asked.has(key));
        isReliable &&= rest.length === below.length;
        if (rest.length > 0) open.set(missing, rest);
        else open.delete(missing);
      }
    }
  }

  /** Records the keys that the nodes prove, and gives the others by the first unknown node on their paths. */
  #settle(root: Hash, keys: readonly Watched<Key>[]): Map<Hex, Watched<Key>[]> {
    const open = new Map<Hex, Watched<Key>[]>();
    for (const watched of keys) {
      if (watched.root === root) continue;
      const path = this.#follow(root, watched.hashed, watched.path);
      const { missing } = path;
      if (missing === undefined) record(watched, root, path);
      else if (!open.get(missing)?.push(watched)) open.set(missing, [watched]);
    }
    return open;
  }

  /** A key that meets a malformed node counts as unproven, and the check of its own proof then names the fault. */
  #follow(root: Hash, hashed: Hash, earlier?: Path): Path {
    try {
      return this.nodes.follow(root, hashed, earlier);
    } catch {
      return { nodes: [], missing: hashed };
    }
  }

  #watch(key: Key): Watched<Key> {
    let watched = this.#watched.get(key);
    if (!watched) {
      watched = { key, hashed: hashHex(key), nodes: undefined, path: undefined, root: undefined };
      this.#watched.set(key, watched);
    }
    return watched;
  }

  #sweep(): void {
    if (this.nodes.size <= this.#sweepAbove) return;
    this.nodes.reset([...this.#watched.values()].map(({ nodes = [] }) => nodes));
    this.#sweepAbove = 2 * this.nodes.size + SPARE_NODES;
  }
}

/** The watched slots of several accounts, in a trie for each. */
export class SlotTries extends Map<Address, SparseTrie<Hash>> {
  of(address: Address): SparseTrie<Hash> {
    return getOrAdd(this, address, () => new SparseTrie());
  }

  remember(address: Address, slots: Iterable<[Hash, { proof: readonly Hex[] }]>): void {
    for (const [slot, { proof }] of slots) this.of(address).remember(slot, proof);
  }
}
