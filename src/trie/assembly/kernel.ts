// The kernel's entry points. The host writes records at `reserve()`, calls one entry and reads the result in place.
// The record layouts are those of ../leaves.ts, and the fault numbers those of ../faults.ts.
import { finishRoot, finishSubtree, pushBranch, pushLeaf } from './builder';
import { CHANGE_BYTES, CHANGE_KEY, netRecords } from './changes';
import { keccakOne } from './gen/keccak';
import {
  BLOCK_BYTES,
  blocksOf,
  growMemoryTo,
  hashQueued,
  hashThree,
  nodeBytesInUse,
  pad,
  padWordBlocks,
  queueHash,
  resetNodes,
  wordBlock,
} from './nodes';
import { ascends, copyWord, isSame, isZero, KEY_NIBBLES, leadingZeroBytes, sharedNibbles } from './words';

export { setTogether } from './nodes';

const LEAF_BYTES = 97;
const LEAF_VALUE = 32;
const LEAF_SLOT = 64;
const LEAF_KNOWN = 96;

const SUBTREE_BYTES = 74;
const SUBTREE_DEPTH = 32;
const SUBTREE_LENGTH = 33;
const SUBTREE_REFERENCE = 34;
const SUBTREE_LEAVES = 66;
const SUBTREE_UNKNOWN = 70;
const MAX_SUBTREE_DEPTH = 4;
/** A list header, two leaves of three bytes and fifteen empty strings. */
const SHORTEST_BRANCH = 22;

enum Fault {
  Unordered = 1,
  Repeated = 2,
  ZeroValue = 3,
  BadFlag = 4,
  StraySlot = 5,
  WrongSlot = 6,
  BadSubtree = 7,
  Overlap = 8,
}

/** Enough nodes to find most of them partners, and few enough to stay in the processor's cache. */
const BATCH_BYTES: usize = 128 * 1024;
const DIGESTS = memory.data(3 * 32, 16);

let faultyRecord: usize = 0;

/** An entry returns the length of its result, or minus a fault. */
function fail(fault: Fault, record: usize): i32 {
  faultyRecord = record;
  return -fault;
}

export function faultyKey(): usize {
  return faultyRecord;
}

/** Makes room for the input and the output, one after the other, and returns where it begins. */
export function reserve(bytes: usize): usize {
  const start = (__heap_base + 15) & ~15;
  growMemoryTo(start + bytes + 64);
  resetNodes(start + bytes);
  return start;
}

/** The hash of any bytes, which it pads in place. */
export function hashBytes(start: usize, end: usize): i32 {
  const blocks = blocksOf(<i32>(end - start));
  pad(start, <i32>(end - start), start + blocks * BLOCK_BYTES);
  keccakOne(start, blocks, DIGESTS);
  copyWord(end, DIGESTS);
  return 32;
}

function nextKnown(from: usize, end: usize, stride: usize): usize {
  let leaf = from;
  while (leaf < end && load<u8>(leaf, LEAF_KNOWN) !== 1) leaf += stride;
  return leaf;
}

/** Hashes the known slots. It stores each hash as the key, or else returns the first leaf whose key differs. */
function hashSlots(start: usize, end: usize, fill: bool, stride: usize = LEAF_BYTES): usize {
  padWordBlocks();
  for (let a = nextKnown(start, end, stride); a < end; ) {
    let b = nextKnown(a + stride, end, stride);
    let c = nextKnown(b + stride, end, stride);
    const next = nextKnown(c + stride, end, stride);
    if (b >= end) b = a;
    if (c >= end) c = b;
    copyWord(wordBlock(0), a + LEAF_SLOT);
    copyWord(wordBlock(1), b + LEAF_SLOT);
    copyWord(wordBlock(2), c + LEAF_SLOT);
    const toA = fill ? a : DIGESTS;
    const toB = fill ? b : DIGESTS + 32;
    const toC = fill ? c : DIGESTS + 64;
    if (a === b) keccakOne(wordBlock(0), 1, toA);
    else hashThree(wordBlock(0), wordBlock(1), wordBlock(2), 1, toA, toB, toC);
    if (!isSame(a, toA)) return a;
    if (a !== b && !isSame(b, toB)) return b;
    if (b !== c && !isSame(c, toC)) return c;
    a = next;
  }
  return 0;
}

export function fillKeys(start: usize, end: usize): i32 {
  hashSlots(start, end, true);
  return <i32>(end - start);
}

export function netChanges(start: usize, end: usize, fill: bool, isLast: bool): i32 {
  if (fill) hashSlots(start + CHANGE_KEY, end, true, CHANGE_BYTES);
  return netRecords(start, end, isLast);
}

function pushSlot(key: usize, shared: i32, word: usize): void {
  const zeros = leadingZeroBytes(word);
  pushLeaf(key, shared, word + zeros, 32 - zeros, true);
}

function writeSubtree(record: usize, leaves: i32, unknown: i32): void {
  const subtree = finishSubtree();
  const reference = record + SUBTREE_REFERENCE;
  copyWord(record, subtree.key);
  store<u8>(record, subtree.depth, SUBTREE_DEPTH);
  store<u8>(record, 32, SUBTREE_LENGTH);
  store<u32>(record, leaves, SUBTREE_LEAVES);
  store<u32>(record, unknown, SUBTREE_UNKNOWN);
  if (leaves === 1) {
    copyWord(reference, subtree.key + LEAF_VALUE);
  } else if (subtree.node.embedded) {
    store<u8>(record, subtree.node.length, SUBTREE_LENGTH);
    memory.fill(reference, 0, 32);
    memory.copy(reference, subtree.node.bytes, subtree.node.length);
  } else {
    queueHash(subtree.node, subtree.depth, reference);
  }
}

/** Leaves in; one subtree record for each bucket out, at `end`. */
export function hashBuckets(start: usize, end: usize, depth: i32, checkSlots: bool): i32 {
  let record = end;
  let leaves = 0;
  let unknown = 0;
  for (let leaf = start; leaf < end; leaf += LEAF_BYTES) {
    const known = load<u8>(leaf, LEAF_KNOWN);
    if (known > 1) return fail(Fault.BadFlag, leaf);
    if (!known && !isZero(leaf + LEAF_SLOT)) return fail(Fault.StraySlot, leaf);
    if (isZero(leaf + LEAF_VALUE)) return fail(Fault.ZeroValue, leaf);

    let shared = -1;
    if (leaf > start) {
      shared = sharedNibbles(leaf - LEAF_BYTES, leaf);
      if (shared === KEY_NIBBLES) return fail(Fault.Repeated, leaf);
      if (!ascends(leaf - LEAF_BYTES, leaf, shared)) return fail(Fault.Unordered, leaf);
      if (shared < depth) {
        writeSubtree(record, leaves, unknown);
        if (nodeBytesInUse() > BATCH_BYTES) hashQueued();
        record += SUBTREE_BYTES;
        leaves = unknown = 0;
        shared = -1;
      }
    }
    pushSlot(leaf, shared, leaf + LEAF_VALUE);
    leaves++;
    unknown += <i32>!known;
  }
  if (leaves) {
    writeSubtree(record, leaves, unknown);
    hashQueued();
    record += SUBTREE_BYTES;
  }
  const wrong = checkSlots ? hashSlots(start, end, false) : 0;
  return wrong ? fail(Fault.WrongSlot, wrong) : <i32>(record - end);
}

function isWellFormed(record: usize): bool {
  const depth = <i32>load<u8>(record, SUBTREE_DEPTH);
  const length = <i32>load<u8>(record, SUBTREE_LENGTH);
  const leaves = load<u32>(record, SUBTREE_LEAVES);
  const reference = record + SUBTREE_REFERENCE;
  if (depth > KEY_NIBBLES || load<u32>(record, SUBTREE_UNKNOWN) > leaves) return false;
  if (depth === KEY_NIBBLES) return leaves === 1 && length === 32 && !isZero(reference);
  if (leaves < 2 || length < SHORTEST_BRANCH || length > 32) return false;
  for (let at = length; at < 32; at++) if (load<u8>(reference + at)) return false;
  return length === 32 || <i32>load<u8>(reference) === 0xc0 + length - 1;
}

/** Gives 0, or minus a fault. Neighbours must part within their first `nibbles`. */
function pushSubtrees(start: usize, end: usize, nibbles: i32): i32 {
  for (let record = start; record < end; record += SUBTREE_BYTES) {
    if (!isWellFormed(record)) return fail(Fault.BadSubtree, record);
    const depth = <i32>load<u8>(record, SUBTREE_DEPTH);
    let shared = -1;
    if (record > start) {
      const previous = record - SUBTREE_BYTES;
      shared = sharedNibbles(previous, record);
      if (shared === KEY_NIBBLES) return fail(Fault.Repeated, record);
      if (!ascends(previous, record, shared)) return fail(Fault.Unordered, record);
      const shallowest = min(nibbles, min(depth, <i32>load<u8>(previous, SUBTREE_DEPTH)));
      if (shared >= shallowest) return fail(Fault.Overlap, record);
    }
    if (depth === KEY_NIBBLES) pushSlot(record, shared, record + SUBTREE_REFERENCE);
    else pushBranch(record, shared, depth, record + SUBTREE_REFERENCE, load<u8>(record, SUBTREE_LENGTH));
  }
  return 0;
}

/** One or more subtree records in, whose keys share `depth` nibbles; the hash of the node there out, at `end`. */
export function rootOfSubtrees(start: usize, end: usize, depth: i32): i32 {
  const fault = pushSubtrees(start, end, MAX_SUBTREE_DEPTH);
  if (fault) return fault;
  finishRoot(end, depth);
  return 32;
}

/** Two or more subtree records in; the one record of all their leaves out, at `end`. */
export function joinSubtrees(start: usize, end: usize): i32 {
  const fault = pushSubtrees(start, end, KEY_NIBBLES);
  if (fault) return fault;
  let leaves = 0;
  let unknown = 0;
  for (let record = start; record < end; record += SUBTREE_BYTES) {
    leaves += load<i32>(record, SUBTREE_LEAVES);
    unknown += load<i32>(record, SUBTREE_UNKNOWN);
  }
  writeSubtree(end, leaves, unknown);
  hashQueued();
  return SUBTREE_BYTES;
}

/**
 * One or more entries of key (32), value length (4, little-endian) and value in; the root out, at `end`.
 * Only tests call this: it lets the consensus vectors, whose values are not slots, check the very binary that ships.
 */
export function rootOfEntries(start: usize, end: usize): i32 {
  let previous: usize = 0;
  for (let entry = start; entry < end; entry += 36 + load<u32>(entry, 32)) {
    const length = load<i32>(entry, 32);
    const shared = previous ? sharedNibbles(previous, entry) : -1;
    if (!length) return fail(Fault.ZeroValue, entry);
    if (shared === KEY_NIBBLES) return fail(Fault.Repeated, entry);
    if (previous && !ascends(previous, entry, shared)) return fail(Fault.Unordered, entry);
    pushLeaf(entry, shared, entry + 36, length, false);
    previous = entry;
  }
  finishRoot(end);
  return 32;
}
