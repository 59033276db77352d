import { Cache } from '../chain/cache.js';
import { EMPTY_ROOT, type Hash, type Hex } from '../chain/hex.js';
import { type DecodedNode, decodeTrieNode, isInline, type Leaf } from '../trie/decode-node.js';
import { nibbleAt } from '../trie/hex-rlp.js';
import { hashHex } from '../trie/kernel.js';

export interface HashedNode {
  rlp: Hex;
  hash: Hash;
  decoded: DecodedNode | undefined;
}

/** Where a key leads. It is proven absent if there is neither a leaf nor a missing node. */
export interface Path {
  /** Empty if one is missing. */
  nodes: HashedNode[];
  leaf?: Leaf;
  /** The hash of the node that would come next. */
  missing?: Hex;
}

/** A key's leaf, or none if the key is proven absent, and the nodes passed on the way. */
export interface KeyProof {
  leaf?: Leaf;
  proof: Hex[];
}

export interface ProofSource {
  /** For an address or a slot. Throws if a node is missing: a proof that stops short proves nothing. */
  proofOf(root: Hash, key: Hex): KeyProof;
}

export function proofAlong({ nodes, leaf, missing }: Path): KeyProof {
  if (missing) throw new Error(`The trie node ${missing} is missing.`);
  return { leaf, proof: nodes.map(({ rlp }) => rlp) };
}

/** Proofs at neighbouring blocks have most of their nodes in common, which are then hashed, decoded and held once. */
const seen = new Cache<HashedNode>(({ rlp }) => 2 * rlp.length + 400, 48, 120_000);
const hashedKeys = new Cache<Hash>(() => 300, 8);
const KEY_END = 66;

const hashNode = (rlp: Hex): HashedNode => ({ rlp, hash: hashHex(rlp), decoded: undefined });

/** Where an address or a slot lies in its trie. */
export function trieKey(key: Hex): Hash {
  let hash = hashedKeys.get(key);
  if (!hash) {
    hash = hashHex(key);
    hashedKeys.set(key, hash);
  }
  return hash;
}

/** Trie nodes from anywhere. They are found by their hashes alone, so a wrong one is never reached. */
export class NodeSet implements ProofSource {
  readonly #nodes = new Map<Hex, HashedNode>();

  /** Nodes that count as this set's until its next `reset`. */
  borrowed: NodeSet | undefined;

  /** A node that is not here is looked for in `others`. */
  constructor(
    nodes: Iterable<Hex> = [],
    private readonly others?: NodeSet,
  ) {
    this.add(nodes);
  }

  get size(): number {
    return this.#nodes.size;
  }

  add(nodes: Iterable<Hex>): HashedNode[] {
    const added: HashedNode[] = [];
    for (const rlp of nodes) {
      let node = seen.get(rlp);
      if (!node) {
        node = hashNode(rlp);
        seen.set(rlp, node);
      }
      this.#nodes.set(node.hash, node);
      added.push(node);
    }
    return added;
  }

  /** For a set that is itself kept for later readers, so that the node need not be remembered apart. */
  hold(rlp: Hex): void {
    const node = seen.peek(rlp) ?? hashNode(rlp);
    this.#nodes.set(node.hash, node);
  }

  /** Holds exactly the nodes of these paths from now on. */
  reset(paths: Iterable<readonly HashedNode[]>): void {
    this.#nodes.clear();
    this.borrowed = undefined;
    for (const path of paths) for (const node of path) this.#nodes.set(node.hash, node);
  }

  /**
   * Follows a hashed key down from a root (Yellow Paper, appendix D). Throws if a node is malformed. `earlier` is the
   * key's whole path under another root: from the first node that the two share, they are the same.
   */
  follow(root: Hash, key: Hash, earlier?: Path): Path {
    const nodes = earlier?.nodes.slice() ?? [];
    let depth = 0;
    let at = 2;
    let leaf: Leaf | undefined;
    let siblings: (Hex | undefined)[] | undefined;
    for (let next: Hex | undefined = root === EMPTY_ROOT ? undefined : root; next; ) {
      let node: DecodedNode;
      if (isInline(next)) node = decodeTrieNode(next);
      else if (nodes[depth]?.hash === next) return { nodes, leaf: earlier?.leaf };
      else {
        const hashed = this.#find(next);
        if (!hashed) return { nodes: [], missing: next };
        // The same text, but the map's own key: the next look-up then compares no characters.
        if (siblings) siblings[nibbleAt(key, at - 1)] = hashed.hash;
        nodes[depth++] = hashed;
        node = hashed.decoded ??= decodeTrieNode(hashed.rlp);
      }
      if (node.kind === 'branch') {
        if (at === KEY_END) throw new Error('A trie branch lies below a whole key.');
        siblings = node.children;
        next = siblings[nibbleAt(key, at++)];
        continue;
      }
      if (key.slice(at, at + node.path.length) !== node.path) break;
      at += node.path.length;
      if (node.kind === 'leaf') {
        if (at !== KEY_END) throw new Error('A trie leaf is malformed.');
        leaf = node;
        break;
      }
      [next, siblings] = [node.child, undefined];
    }
    nodes.length = depth;
    return { nodes, leaf };
  }

  proofOf(root: Hash, key: Hex): KeyProof {
    return proofAlong(this.follow(root, trieKey(key)));
  }

  /** The children of the node with this hash, if it is here and is a well-formed branch. */
  childrenOf(hash: Hex): readonly (Hex | undefined)[] | undefined {
    const node = this.#find(hash);
    try {
      if (node) node.decoded ??= decodeTrieNode(node.rlp);
    } catch {
      return undefined;
    }
    return node?.decoded?.kind === 'branch' ? node.decoded.children : undefined;
  }

  #find(hash: Hex): HashedNode | undefined {
    let node: HashedNode | undefined;
    for (let set: NodeSet | undefined = this; set && !node; set = set.others)
      node = set.#nodes.get(hash) ?? (set.borrowed ? set.borrowed.#find(hash) : undefined);
    return node;
  }
}
