// Encoded trie nodes, and their deferred hashing.
//
// A parent's size depends only on the sizes of its children, so it is encoded with holes where their hashes belong.
// The hashes are computed later, deepest first. Nodes at one depth are independent and so can go three at a time.
import { keccakOne, keccakThree } from './gen/keccak';
import { copyLoosely, KEY_NIBBLES } from './words';

export const BLOCK_BYTES = 136;
/** Room for `copyLoosely` and the padding to write past the end. */
const SLACK = 32;
const HEADER_BYTES = 16;
/** A branch takes up to four blocks. Only a leaf with a long value takes more, and those share the last queue. */
const SIZE_CLASSES = 5;
const QUEUES = memory.data((KEY_NIBBLES + 1) * SIZE_CLASSES * 4, 16);
const WORD_BLOCKS = memory.data(3 * (BLOCK_BYTES + SLACK), 16);

/** How many blocks an input takes once it is padded. */
export function blocksOf(length: i32): i32 {
  return <i32>(<u32>length / BLOCK_BYTES) + 1;
}

@unmanaged
export class Node {
  next: usize;
  /** Where the hash goes. */
  target: usize;
  length: i32;
  /** Whether the bytes stand in the parent as they are: a node under 32 bytes, or a hash that is already encoded. */
  embedded: bool;

  get bytes(): usize {
    return changetype<usize>(this) + HEADER_BYTES;
  }

  get blocks(): i32 {
    return blocksOf(this.length);
  }

  get referenceLength(): i32 {
    return this.embedded ? this.length : 33;
  }
}

let arenaStart: usize = 0;
let arenaTop: usize = 0;
let memoryEnd: usize = 0;
let deepestQueue = -1;
let together = false;

export function setTogether(on: bool): void {
  together = on;
}

export function growMemoryTo(end: usize): void {
  const missing = <i32>((end + 0xffff) >> 16) - memory.size();
  if (missing > 0 && memory.grow(missing) < 0) unreachable();
  memoryEnd = (<usize>memory.size()) << 16;
}

/** Forgets all nodes. New ones go from `start` upwards. */
export function resetNodes(start: usize): void {
  arenaStart = arenaTop = (start + SLACK + 15) & ~15;
  memory.fill(QUEUES, 0, (deepestQueue + 1) * 4);
  deepestQueue = -1;
}

export function nodeBytesInUse(): usize {
  return arenaTop - arenaStart;
}

export function newNode(length: i32): Node {
  const node = changetype<Node>(arenaTop);
  arenaTop += (HEADER_BYTES + blocksOf(length) * BLOCK_BYTES + SLACK + 15) & ~15;
  if (arenaTop > memoryEnd) growMemoryTo(arenaTop + (1 << 20));
  node.length = length;
  node.embedded = length < 32;
  return node;
}

/** Keccak's pad10*1 after `length` bytes, up to `end`. It may clear 31 bytes beyond. */
export function pad(bytes: usize, length: i32, end: usize): void {
  for (let at = bytes + length; at < end; at += 32) {
    v128.store(at, i64x2.splat(0));
    v128.store(at, i64x2.splat(0), 16);
  }
  store<u8>(bytes + length, 1);
  store<u8>(end - 1, bytes + length === end - 1 ? 0x81 : 0x80);
}

/** One of three blocks, each of which is an input of 32 bytes once `padWordBlocks` has run. */
export function wordBlock(index: i32): usize {
  return WORD_BLOCKS + index * (BLOCK_BYTES + SLACK);
}

export function padWordBlocks(): void {
  for (let index = 0; index < 3; index++) pad(wordBlock(index), 32, wordBlock(index) + BLOCK_BYTES);
}

/** Has `hashQueued` write the node's hash to `target`. `depth` is the nibble at which the node begins. */
export function queueHash(node: Node, depth: i32, target: usize): void {
  const blocks = node.blocks;
  pad(node.bytes, node.length, node.bytes + blocks * BLOCK_BYTES);
  const queue = depth * SIZE_CLASSES + min(blocks, SIZE_CLASSES) - 1;
  node.target = target;
  node.next = load<usize>(QUEUES + 4 * queue);
  store<usize>(QUEUES + 4 * queue, changetype<usize>(node));
  deepestQueue = max(deepestQueue, queue);
}

/** Writes the node as its parent refers to it, and returns the end. */
export function writeReference(at: usize, node: Node, depth: i32): usize {
  if (node.embedded) return copyLoosely(at, node.bytes, node.length);
  store<u8>(at, 0xa0);
  queueHash(node, depth, at + 1);
  return at + 33;
}

/** Hashes three padded inputs of the same size. One may repeat the one before it, with the same place for its hash. */
export function hashThree(a: usize, b: usize, c: usize, blocks: i32, toA: usize, toB: usize, toC: usize): void {
  if (together) {
    keccakThree(a, b, c, blocks, toA, toB, toC);
  } else {
    keccakOne(a, blocks, toA);
    if (b !== a) keccakOne(b, blocks, toB);
    if (c !== b) keccakOne(c, blocks, toC);
  }
}

/** The next node of the queue, if it can be hashed with this one. Otherwise this one again. */
function partnerOf(node: Node): Node {
  const next = changetype<Node>(node.next);
  return node.next && next.blocks === node.blocks ? next : node;
}

/** Fills every hole, then forgets all nodes. */
export function hashQueued(): void {
  for (let queue = deepestQueue; queue >= 0; queue--) {
    let next = load<usize>(QUEUES + 4 * queue);
    store<usize>(QUEUES + 4 * queue, 0);
    while (next) {
      const a = changetype<Node>(next);
      const b = partnerOf(a);
      const c = partnerOf(b);
      if (a === b) keccakOne(a.bytes, a.blocks, a.target);
      else hashThree(a.bytes, b.bytes, c.bytes, a.blocks, a.target, b.target, c.target);
      next = c.next;
    }
  }
  deepestQueue = -1;
  arenaTop = arenaStart;
}
