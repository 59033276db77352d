// Builds a Merkle Patricia trie (Yellow Paper, appendix D) from 32-byte keys in ascending order.
//
// The stack holds finished subtrees that have no parent yet. When a key shares fewer nibbles with the one before it than
// the top entries share with each other, nothing more can join those, and they fold into a branch.
import { hashQueued, Node, newNode, queueHash, writeReference } from './nodes';
import { copyLoosely, copyWord, KEY_NIBBLES, nibbleAt } from './words';

@unmanaged
export class Subtree {
  /** The key of its first leaf. */
  key: usize;
  /** The nibble on which its top branch splits, or KEY_NIBBLES for a single leaf. */
  depth: i32;
  /** Nibbles shared with the entry below, or -1 at the bottom. */
  shared: i32;
  /** The top branch. */
  node: Node;
  value: usize;
  valueLength: i32;
  /** Storage values are RLP strings themselves, so their leaves encode them twice. */
  encodeTwice: bool;
}

const ENTRY_BYTES = 32;
/** Each nibble has at most 15 finished siblings waiting. */
const STACK = memory.data((15 * KEY_NIBBLES + 2) * ENTRY_BYTES, 16);
let height = 0;

function entryAt(index: i32): Subtree {
  return changetype<Subtree>(STACK + index * ENTRY_BYTES);
}

function headerLength(payload: i32): i32 {
  return payload < 56 ? 1 : 5 - (clz(payload) >> 3);
}

/** An RLP header; `base` is 0x80 for a string and 0xc0 for a list. */
function writeHeader(at: usize, base: i32, payload: i32): usize {
  const digits = headerLength(payload) - 1;
  store<u8>(at, digits ? base + 55 + digits : base + payload);
  for (let digit = 0; digit < digits; digit++) store<u8>(at + digits - digit, payload >> (8 * digit));
  return at + 1 + digits;
}

function pathLength(nibbles: i32): i32 {
  return nibbles < 2 ? 1 : 2 + (nibbles >> 1);
}

/** The key's nibbles from `start` to `end` in hex-prefix form (appendix C), as an RLP string. */
function writePath(at: usize, key: usize, start: i32, end: i32): usize {
  const bytes = (end - start) >> 1;
  const odd = (end - start) & 1;
  if (bytes) store<u8>(at++, 0x81 + bytes);
  store<u8>(at++, (end === KEY_NIBBLES ? 0x20 : 0) | (odd ? 0x10 | nibbleAt(key, start) : 0));
  if (!(end & 1)) return copyLoosely(at, key + ((start + odd) >> 1), bytes);
  for (let nibble = start + odd; nibble < end; nibble += 2) {
    store<u8>(at++, (nibbleAt(key, nibble) << 4) | nibbleAt(key, nibble + 1));
  }
  return at;
}

function encodeLeaf(leaf: Subtree, start: i32): Node {
  const length = leaf.valueLength;
  const bare = length === 1 && load<u8>(leaf.value) < 0x80;
  const inner = !bare && leaf.encodeTwice ? 1 + length : length;
  const payload = pathLength(KEY_NIBBLES - start) + (bare ? 1 : headerLength(inner) + inner);
  const node = newNode(headerLength(payload) + payload);
  let at = writePath(writeHeader(node.bytes, 0xc0, payload), leaf.key, start, KEY_NIBBLES);
  if (!bare) at = writeHeader(at, 0x80, inner);
  if (inner > length) store<u8>(at++, 0x80 + length);
  copyLoosely(at, leaf.value, length);
  return node;
}

/** The node that stands for a subtree when it hangs at nibble `start`. */
function attach(subtree: Subtree, start: i32): Node {
  if (subtree.depth === KEY_NIBBLES) return encodeLeaf(subtree, start);
  if (subtree.depth === start) return subtree.node;
  const payload = pathLength(subtree.depth - start) + subtree.node.referenceLength;
  const extension = newNode(headerLength(payload) + payload);
  const at = writePath(writeHeader(extension.bytes, 0xc0, payload), subtree.key, start, subtree.depth);
  writeReference(at, subtree.node, subtree.depth);
  return extension;
}

/** Replaces the top entries, which split on nibble `depth`, with their branch. */
function foldBranch(depth: i32): void {
  let first = height - 1;
  while (entryAt(first).shared === depth) first--;

  let payload = 17;
  for (let index = first; index < height; index++) {
    const child = entryAt(index);
    child.node = attach(child, depth + 1);
    payload += child.node.referenceLength - 1;
  }
  const branch = newNode(headerLength(payload) + payload);
  let at = writeHeader(branch.bytes, 0xc0, payload);
  let position = 0;
  for (let index = first; index < height; index++) {
    const child = entryAt(index);
    const nibble = nibbleAt(child.key, depth);
    v128.store(at, i8x16.splat(<i8>0x80));
    at = writeReference(at + nibble - position, child.node, depth + 1);
    position = nibble + 1;
  }
  v128.store(at, i8x16.splat(<i8>0x80));

  entryAt(first).node = branch;
  entryAt(first).depth = depth;
  height = first + 1;
}

function foldDeeperThan(shared: i32): void {
  while (entryAt(height - 1).shared > shared) foldBranch(entryAt(height - 1).shared);
}

/** Adds a subtree for the caller to fill in. `shared` is -1 for the first of a trie, which drops the one before. */
function push(key: usize, depth: i32, shared: i32): Subtree {
  if (shared < 0) height = 0;
  else foldDeeperThan(shared);
  const subtree = entryAt(height++);
  subtree.key = key;
  subtree.depth = depth;
  subtree.shared = shared;
  return subtree;
}

export function pushLeaf(key: usize, shared: i32, value: usize, length: i32, encodeTwice: bool): void {
  const leaf = push(key, KEY_NIBBLES, shared);
  leaf.value = value;
  leaf.valueLength = length;
  leaf.encodeTwice = encodeTwice;
}

/** Adds a finished branch by its reference: a hash if `length` is 32, or else its RLP. */
export function pushBranch(key: usize, shared: i32, depth: i32, reference: usize, length: i32): void {
  const hashed = <i32>(length === 32);
  const node = newNode(length + hashed);
  node.embedded = true;
  store<u8>(node.bytes, 0xa0);
  copyWord(node.bytes + hashed, reference);
  push(key, depth, shared).node = node;
}

export function finishSubtree(): Subtree {
  foldDeeperThan(-1);
  return entryAt(0);
}

/** Hashes the top node, as it is when it hangs at nibble `start`. */
export function finishRoot(digest: usize, start: i32 = 0): void {
  const root = attach(finishSubtree(), start);
  const alreadyHashed = root.embedded && root.length === 33;
  if (alreadyHashed) copyWord(digest, root.bytes + 1);
  else queueHash(root, 0, digest);
  hashQueued();
}
