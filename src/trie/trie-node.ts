import { RLP } from '@ethereumjs/rlp';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { asBuffer, type Hex, hashAt, toBigInt, toHex } from '../chain/hex.js';
import { isInline } from './decode-node.js';
import { resultOf } from './faults.js';
import { hashHex, threadKernel } from './kernel.js';
import { LEAF_BYTES, SUBTREE, SUBTREE_BYTES } from './leaves.js';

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

/** One subtree record for the leaves under `path`, or no bytes if there are none. */
function recordOfLeaves(leaves: Buffer, path: string): Buffer {
  const run = recordsUnder(leaves, LEAF_BYTES, path);
  if (run.length === 0) return run;
  return Buffer.from(resultOf(threadKernel().run({ entry: 'hashBuckets', depth: 0, checkSlots: false }, run)));
}

export function subtreeOfLeaves(leaves: Buffer, path: string): Subtree | undefined {
  const record = recordOfLeaves(leaves, path);
  return record.length === 0 ? undefined : subtreeOfRecord(record);
}

/** Some storage as its subtree records, with the leaves of those buckets that will be looked into. */
export interface HashedLeaves {
  table: Buffer;
  depth: number;
  leaves: Buffer;
}

/** Whether the leaves under `path`, when they hang there, make the node that `reference` names. */
export function makesNode({ table, depth, leaves }: HashedLeaves, path: string, reference: Hex): boolean {
  const records = path.length <= depth ? recordsUnder(table, SUBTREE_BYTES, path) : recordOfLeaves(leaves, path);
  if (records.length === 0) return false;
  const hash = hashAt(resultOf(threadKernel().run({ entry: 'rootOfSubtrees', depth: path.length }, records)));
  return hash === (isInline(reference) ? hashHex(reference) : reference);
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
