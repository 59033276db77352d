import { Cache } from '../chain/cache.js';
import { EMPTY_ROOT, type Hash, type Hex, hashAt, toBytes } from '../chain/hex.js';
import { type DecodedNode, decodeTrieNode, isInline } from '../trie/decode-node.js';
import { hashBytes } from '../trie/kernel.js';

interface Node {
  rlp: Hex;
  hash: Hash;
  decoded?: DecodedNode;
}

/** Proofs at neighbouring blocks have most of their nodes in common, which are then hashed and held once. */
const seen = new Cache<Node>(({ rlp }) => 3 * rlp.length + 200, 16);

/** Trie nodes from anywhere. They are found by their hashes alone, so a wrong one is never reached. */
export class NodeSet {
  readonly #nodes = new Map<Hex, Node>();

  constructor(nodes: Iterable<Hex> = []) {
    for (const rlp of nodes) {
      let node = seen.get(rlp);
      if (!node) {
        node = { rlp, hash: hashBytes(toBytes(rlp)) };
        seen.set(rlp, node);
      }
      this.#nodes.set(node.hash, node);
    }
  }

  /**
   * Follows a hashed key down from a root (Yellow Paper, appendix D). Gives the leaf's value, or none if the key is
   * proven absent, and the nodes passed. Throws if one is missing: a proof that stops short proves nothing.
   */
  lookUp(root: Hash, key: Uint8Array): { value?: Buffer; proof: Hex[] } {
    const proof: Hex[] = [];
    let rest = hashAt(key).slice(2);
    for (let next: Hex | undefined = root === EMPTY_ROOT ? undefined : root; next; ) {
      const node: DecodedNode = isInline(next) ? decodeTrieNode(next) : this.#open(next, proof);
      if (node.kind === 'branch') {
        if (rest === '') throw new Error('A trie branch lies below a whole key.');
        next = node.children[Number.parseInt(rest.charAt(0), 16)];
        rest = rest.slice(1);
        continue;
      }
      if (!rest.startsWith(node.path)) break;
      rest = rest.slice(node.path.length);
      if (node.kind === 'leaf') {
        if (rest !== '') throw new Error('A trie leaf is malformed.');
        return { value: toBytes(node.value), proof };
      }
      next = node.child;
    }
    return { proof };
  }

  #open(hash: Hex, proof: Hex[]): DecodedNode {
    const node = this.#nodes.get(hash);
    if (!node) throw new Error(`The trie node ${hash} is missing.`);
    proof.push(node.rlp);
    node.decoded ??= decodeTrieNode(node.rlp);
    return node.decoded;
  }
}
