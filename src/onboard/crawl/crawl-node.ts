import { VerificationError } from '../../chain/errors.js';
import { type Address, type Hash, type Hex, toBytes, toHex } from '../../chain/hex.js';
import { type DecodedNode, decodeTrieNode, storageWord } from '../../trie/decode-node.js';
import { DIGITS, KEY_NIBBLES, referenceOf, shortNode, type TrieNode } from '../../trie/trie-node.js';

/** A storage trie node at its place, without its encoding. */
export interface CrawlNode {
  /** What its parent holds: its hash, or its RLP if that is under 32 bytes. */
  reference: Hex;
  children: TrieNode['children'];
  /** Where a leaf or an extension leads: the key, or the path of the branch below. A branch has none. */
  end?: string;
  /** Only a leaf has one. */
  value?: Hash;
}

export const referenceTo = (rlp: Hex): Hex => toHex(referenceOf(toBytes(rlp)));

function place(path: string, node: DecodedNode): Omit<CrawlNode, 'reference'> {
  const end = path + (node.kind === 'branch' ? '0' : node.path);
  if (node.kind === 'leaf' ? end.length !== KEY_NIBBLES : end.length > KEY_NIBBLES) {
    throw new Error('The node does not fit a key of 64 nibbles.');
  }
  if (node.kind === 'leaf') return { end, children: [], value: storageWord(node.value) };
  if (node.kind === 'extension') return { end, children: [{ path: end, reference: node.child }] };
  return {
    children: node.children.flatMap((reference, at) => (reference ? { path: path + DIGITS[at], reference } : [])),
  };
}

/** Decodes the node that `reference` has been found to name. */
export function decodeNode(address: Address, path: string, reference: Hex, rlp: Hex): CrawlNode {
  let node: CrawlNode;
  try {
    node = { reference, ...place(path, decodeTrieNode(rlp)) };
  } catch (cause) {
    const message = `The storage trie of ${address} has a malformed node at path "${path}". Check that the chain keeps Ethereum's trie.`;
    throw new VerificationError('bad_trie_node', message, { cause });
  }
  if (node.value !== undefined && BigInt(node.value) === 0n) {
    throw new VerificationError(
      'zero_valued_leaf',
      `The storage trie of ${address} has a leaf with the value zero (hashed slot 0x${node.end}), so no true storage has its root. anvil leaves these behind when a transaction clears a slot or reads an unset one. Use geth, or an account without such slots.`,
    );
  }
  return node;
}

/** The encoding that a leaf or an extension gets when a new branch above pushes it down to `path`. */
export function pushedDown({ end, value, children }: CrawlNode, path: string): Hex | undefined {
  const below = value ?? children[0]?.reference;
  if (!end?.startsWith(path) || below === undefined || (value === undefined && end === path)) return undefined;
  return shortNode({ key: end, depth: end.length, reference: toBytes(below) }, path).rlp;
}
