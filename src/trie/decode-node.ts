import { type NestedUint8Array, RLP } from '@ethereumjs/rlp';
import { type Hash, type Hex, toBigInt, toBytes, toHex, toWord } from '../chain/hex.js';

/** `path` is nibbles as hex digits. A child is given by its reference: its hash, or its RLP if that is under 32 bytes. */
export type DecodedNode =
  | { kind: 'branch'; children: (Hex | undefined)[] }
  | { kind: 'extension'; path: string; child: Hex }
  | { kind: 'leaf'; path: string; value: Hex };

export const isInline = (reference: Hex): boolean => reference.length < 66;

function referenceIn(item: Uint8Array | NestedUint8Array | undefined): Hex {
  const reference = Array.isArray(item) ? RLP.encode(item) : item;
  const fits = reference && (Array.isArray(item) ? reference.length < 32 : reference.length === 32);
  if (!fits) throw new Error('A child is neither a hash nor a short node.');
  return toHex(reference);
}

/** Yellow Paper, appendices C and D. Throws if the node is malformed. */
export function decodeTrieNode(rlp: Hex): DecodedNode {
  const items = RLP.decode(toBytes(rlp));
  if (!Array.isArray(items)) throw new Error('The node is not a list.');
  if (items.length === 17) {
    const children = items.slice(0, 16).map((item) => (item.length === 0 ? undefined : referenceIn(item)));
    return { kind: 'branch', children };
  }
  const [head, tail] = items;
  const digits = items.length === 2 && head instanceof Uint8Array ? toHex(head).slice(2) : '';
  // A path of even length has a zero after its flag.
  const [, flags, path = ''] = /^([02]0|[13])(.*)/.exec(digits) ?? [];
  if ((flags === '00' || flags === '1') && path !== '') return { kind: 'extension', path, child: referenceIn(tail) };
  if ((flags === '20' || flags === '3') && tail instanceof Uint8Array)
    return { kind: 'leaf', path, value: toHex(tail) };
  throw new Error('The node is no branch, extension or leaf.');
}

/** The word that the value of a storage trie's leaf encodes. */
export function storageWord(value: Uint8Array): Hash {
  const word = RLP.decode(value);
  if (Array.isArray(word) || word.length > 32) throw new Error('The leaf is not a storage value.');
  return toWord(toBigInt(word));
}
