import { type NestedUint8Array, RLP } from '@ethereumjs/rlp';
import { LRUCache } from 'lru-cache';
import { EMPTY_ROOT, type Hash, type Hex, hashAt, keccak, toBytes, toHex } from '../chain/hex.js';

/** A branch has 17 items, and a leaf or an extension 2. An item is hex, or a node of under 32 bytes in place. */
type Items = (Hex | Items)[];

interface Node {
  rlp: Hex;
  hash: Hash;
  items?: Items;
}

/** Proofs at neighbouring blocks have most of their nodes in common, which are then hashed and held once. */
const seen = new LRUCache<Hex, Node>({ maxSize: 16 * 2 ** 20, sizeCalculation: ({ rlp }) => 3 * rlp.length + 200 });

const asItems = (list: NestedUint8Array): Items =>
  list.map((item) => (Array.isArray(item) ? asItems(item) : toHex(item)));

function itemsOf(node: Node): Items {
  if (node.items) return node.items;
  const decoded = RLP.decode(toBytes(node.rlp));
  if (!Array.isArray(decoded)) throw new Error(`The trie node ${node.hash} is not a list.`);
  node.items = asItems(decoded);
  return node.items;
}

/** Trie nodes from anywhere. They are found by their hashes alone, so a wrong one is never reached. */
export class NodeSet {
  readonly #nodes = new Map<Hex, Node>();

  constructor(nodes: Iterable<Hex> = []) {
    for (const rlp of nodes) {
      let node = seen.get(rlp);
      if (!node) {
        node = { rlp, hash: keccak(toBytes(rlp)) };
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
    let next: Hex | Items | undefined = root === EMPTY_ROOT ? '0x' : root;
    while (next !== '0x') {
      const items: Items | undefined = typeof next === 'string' ? this.#open(next, proof) : next;
      if (items?.length === 17 && rest !== '') {
        next = items[Number.parseInt(rest.charAt(0), 16)];
        rest = rest.slice(1);
        continue;
      }
      const [encodedPath, child]: Items = items?.length === 2 ? items : [];
      if (typeof encodedPath !== 'string' || !/^0x([02]0|[13].)/.test(encodedPath)) {
        throw new Error('A trie node is malformed.');
      }
      const flags = Number(encodedPath[2]);
      const path = encodedPath.slice(flags & 1 ? 3 : 4);
      if (!rest.startsWith(path)) break;
      rest = rest.slice(path.length);
      if (flags & 2) {
        if (rest !== '' || typeof child !== 'string') throw new Error('A trie leaf is malformed.');
        return { value: toBytes(child), proof };
      }
      next = child;
    }
    return { proof };
  }

  #open(hash: Hex, proof: Hex[]): Items {
    const node = this.#nodes.get(hash);
    if (!node) throw new Error(`The trie node ${hash} is missing.`);
    proof.push(node.rlp);
    return itemsOf(node);
  }
}
