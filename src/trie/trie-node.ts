import { RLP } from '@ethereumjs/rlp';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { asBuffer, type Hex, toBigInt, toHex } from '../chain/hex.js';
import { resultOf } from './faults.js';
import { threadKernel } from './kernel.js';
import { LEAF_BYTES, SUBTREE } from './leaves.js';

/** A node of a storage trie. A path is nibbles as lower-case hex digits, without 0x; the root's is empty. */
export interface TrieNode {
  path: string;
  rlp: Hex;
  /** A reference is the child's hash, or its RLP if that is under 32 bytes. A leaf has no children. */
  children: { path: string; reference: Hex }[];
}

/** Some neighbouring leaves, wherever they hang. The fields are those of a subtree record. */
export interface Subtree {
  key: string;
  depth: number;
  reference: Uint8Array;
}

export const KEY_NIBBLES = 64;
export const DIGITS = [...'0123456789abcdef'];
const NO_CHILD = new Uint8Array();

export function subtreeOfRecord(record: Uint8Array): Subtree {
  const bytes = asBuffer(record);
  const reference = bytes.subarray(SUBTREE.reference, SUBTREE.reference + bytes.readUInt8(SUBTREE.length));
  return { key: bytes.toString('hex', 0, 32), depth: bytes.readUInt8(SUBTREE.depth), reference };
}

export function subtreeOfLeaves(leaves: Buffer, path: string): Subtree | undefined {
  const run = recordsUnder(leaves, LEAF_BYTES, path);
  if (run.length === 0) return undefined;
  const record = resultOf(threadKernel().run({ entry: 'hashBuckets', depth: 0, checkSlots: false }, run));
  return subtreeOfRecord(Buffer.from(record));
}

/** The offset of the first of the sorted records whose key is not below `key`, or the end. */
export function seek(records: Buffer, size: number, key: Uint8Array): number {
  let [low, high] = [0, records.length / size];
  while (low < high) {
    const middle = (low + high) >>> 1;
    let order = 0;
    for (let at = 0; order === 0 && at < key.length; at++) {
      order = (records[middle * size + at] as number) - (key[at] as number);
    }
    if (order < 0) low = middle + 1;
    else high = middle;
  }
  return low * size;
}

/** The sorted records whose keys begin with `path`. */
export function recordsUnder(records: Buffer, size: number, path: string): Buffer {
  const bound = (filler: string): Buffer => Buffer.from(path.padEnd(KEY_NIBBLES, filler), 'hex');
  const last = bound('f');
  const end = seek(records, size, last);
  const inclusive = last.equals(records.subarray(end, end + 32));
  return records.subarray(seek(records, size, bound('0')), inclusive ? end + size : end);
}

export const referenceOf = (rlp: Uint8Array): Uint8Array => (rlp.length < 32 ? rlp : keccak_256(rlp));

export const asItem = (reference: Uint8Array) => (reference.length < 32 ? RLP.decode(reference) : reference);

/** The nibbles of a leaf or an extension as bytes (Yellow Paper, appendix C). */
export function compactPath(nibbles: string, isLeaf: boolean): Uint8Array {
  const isOdd = nibbles.length % 2 === 1;
  return Buffer.from(`${(isLeaf ? 2 : 0) + Number(isOdd)}${isOdd ? '' : '0'}${nibbles}`, 'hex');
}

/** The leaf or extension that leads from nibble `start` to a subtree (Yellow Paper, appendix D). */
function encodeShort({ key, depth, reference }: Subtree, start: number): Uint8Array {
  const isLeaf = depth === KEY_NIBBLES;
  const path = compactPath(key.slice(start, depth), isLeaf);
  return RLP.encode([path, isLeaf ? RLP.encode(toBigInt(reference)) : asItem(reference)]);
}

/** The leaf or extension at `path`, which must end above the subtree's top branch. */
export function shortNode(subtree: Subtree, path: string): TrieNode {
  const { key, depth, reference } = subtree;
  const children = depth === KEY_NIBBLES ? [] : [{ path: key.slice(0, depth), reference: toHex(reference) }];
  return { path, rlp: toHex(encodeShort(subtree, path.length)), children };
}

/** The branch at `path`, over whatever `subtreeAt` finds one nibble further down. */
export function branchNode(path: string, subtreeAt: (path: string) => Subtree | undefined): TrieNode {
  const start = path.length + 1;
  const children: TrieNode['children'] = [];
  const items = DIGITS.map((digit) => {
    const child = subtreeAt(path + digit);
    if (!child) return NO_CHILD;
    const isBranch = child.depth === start && start < KEY_NIBBLES;
    const reference = isBranch ? child.reference : referenceOf(encodeShort(child, start));
    children.push({ path: path + digit, reference: toHex(reference) });
    return asItem(reference);
  });
  return { path, rlp: toHex(RLP.encode([...items, NO_CHILD])), children };
}
