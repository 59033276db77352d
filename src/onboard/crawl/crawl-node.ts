import { type NestedUint8Array, RLP } from '@ethereumjs/rlp';
import { VerificationError } from '../../chain/errors.js';
import { type Address, type Hash, type Hex, toBigInt, toBytes, toHex, toWord } from '../../chain/hex.js';
import { KEY_NIBBLES, referenceOf, shortNode, type TrieNode } from '../../trie/trie-node.js';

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

export const isInline = (reference: Hex): boolean => reference.length < 66;
export const referenceTo = (rlp: Hex): Hex => toHex(referenceOf(toBytes(rlp)));

type Item = Uint8Array | NestedUint8Array;

function childAt(path: string, item: Item | undefined): TrieNode['children'][number] {
  const reference = Array.isArray(item) ? RLP.encode(item) : item;
  const fits = reference && (Array.isArray(item) ? reference.length < 32 : reference.length === 32);
  if (!fits || path.length > KEY_NIBBLES) throw new Error('A child is neither a hash nor a short node.');
  return { path, reference: toHex(reference) };
}

/** Yellow Paper, appendices C and D. */
function decode(path: string, reference: Hex, rlp: Hex): CrawlNode {
  const items = RLP.decode(toBytes(rlp));
  if (!Array.isArray(items)) throw new Error('The node is not a list.');
  if (items.length === 17) {
    const children = items
      .slice(0, 16)
      .flatMap((item, digit) => (item.length === 0 ? [] : [childAt(path + digit.toString(16), item)]));
    return { reference, children };
  }
  const [head, tail] = items;
  const digits = items.length === 2 && head instanceof Uint8Array ? toHex(head).slice(2) : '';
  if (!/^([02]0|[13].)/.test(digits)) throw new Error('The node is no branch, extension or leaf.');
  const flags = Number(digits[0]);
  const end = path + digits.slice(flags & 1 ? 1 : 2);
  if (flags < 2 && end !== path) return { reference, end, children: [childAt(end, tail)] };
  const word = flags >= 2 && end.length === KEY_NIBBLES && tail instanceof Uint8Array && RLP.decode(tail);
  if (!(word instanceof Uint8Array) || word.length > 32) throw new Error('The leaf is not a storage value.');
  return { reference, end, children: [], value: toWord(toBigInt(word)) };
}

/** Decodes the node that `reference` has been found to name. */
export function decodeNode(address: Address, path: string, reference: Hex, rlp: Hex): CrawlNode {
  let node: CrawlNode;
  try {
    node = decode(path, reference, rlp);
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
