import { type Hash, type Hex, padWord } from '../chain/hex.js';
import { nibbleAt, payloadOf, type RlpItem, rlpItem, rlpItems } from './hex-rlp.js';

/** `path` is nibbles as hex digits. A child is given by its reference: its hash, or its RLP if that is under 32 bytes. */
export type DecodedNode =
  { kind: 'branch'; children: (Hex | undefined)[] } | { kind: 'extension'; path: string; child: Hex } | Leaf;

export interface Leaf {
  kind: 'leaf';
  path: string;
  value: Hex;
}

export const isInline = (reference: Hex): boolean => reference.length < 66;

function referenceIn(rlp: Hex, item: RlpItem): Hex {
  const reference = payloadOf(rlp, item.isList ? { ...item, payload: item.start } : item);
  if (item.isList ? isInline(reference) : reference.length === 66) return reference;
  throw new Error('A child is neither a hash nor a short node.');
}

/** Yellow Paper, appendices C and D. Throws if the node is malformed. */
export function decodeTrieNode(rlp: Hex): DecodedNode {
  const items = rlpItems(rlp);
  if (items.length === 17) {
    items.pop();
    const children = items.map((item) => (item.payload === item.end ? undefined : referenceIn(rlp, item)));
    return { kind: 'branch', children };
  }
  const { 0: head, 1: tail } = items;
  if (items.length === 2 && head && tail && !head.isList) {
    // A path of even length has a zero after its flag.
    const pathAt = Math.min(head.payload + 2 - (nibbleAt(rlp, head.payload) % 2), head.end);
    const flags = rlp.slice(head.payload, pathAt);
    const path = rlp.slice(pathAt, head.end);
    if ((flags === '00' || flags === '1') && path !== '')
      return { kind: 'extension', path, child: referenceIn(rlp, tail) };
    if ((flags === '20' || flags === '3') && !tail.isList) return { kind: 'leaf', path, value: payloadOf(rlp, tail) };
  }
  throw new Error('The node is no branch, extension or leaf.');
}

/** The word that the value of a storage trie's leaf encodes. */
export function storageWord(value: Hex): Hash {
  const item = rlpItem(value);
  if (item.isList || item.end - item.payload > 64) throw new Error('The leaf is not a storage value.');
  return padWord(payloadOf(value, item));
}
