import { RLP } from '@ethereumjs/rlp';
import { asBuffer, EMPTY_ROOT, type Hash, toBytes } from '../chain/hex.js';
import { hashBytes } from './kernel.js';
import { asItem, compactPath, DIGITS } from './trie-node.js';

interface Entry {
  key: string;
  value: Uint8Array;
}

const NONE = new Uint8Array();

/** A node as its parent holds it. A block's receipts are hundreds of kilobytes, so the kernel hashes them. */
const itemOf = (rlp: Uint8Array) => (rlp.length < 32 ? asItem(rlp) : toBytes(hashBytes(rlp)));

/** The node over entries that share `start` nibbles. No RLP begins with another, so no branch holds a value. */
function encodeNode(entries: Entry[], start: number): Uint8Array {
  const { key, value } = entries[0] as Entry;
  if (entries.length === 1) return RLP.encode([compactPath(key.slice(start), true), value]);
  const child = (under: Entry[], depth: number) => (under.length > 0 ? itemOf(encodeNode(under, depth)) : NONE);
  let fork = start;
  while (entries.every((entry) => entry.key[fork] === key[fork])) fork++;
  if (fork > start) return RLP.encode([compactPath(key.slice(start, fork), false), child(entries, fork)]);
  const under = (digit: string) => entries.filter((entry) => entry.key[start] === digit);
  return RLP.encode([...DIGITS.map((digit) => child(under(digit), start + 1)), NONE]);
}

/** The root of a trie that has each value under the RLP of its index, as a block has its transactions. */
export function listRoot(values: readonly Uint8Array[]): Hash {
  const entries = values.map((value, index) => ({ key: asBuffer(RLP.encode(index)).toString('hex'), value }));
  return entries.length === 0 ? EMPTY_ROOT : hashBytes(encodeNode(entries, 0));
}
