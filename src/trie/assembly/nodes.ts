// Encoded trie nodes, and their deferred hashing.
//
// A parent's size depends only on the sizes of its children, so it is encoded with holes where their hashes belong.
// The hashes are computed later, deepest first. Nodes at one depth are independent and so can go two at a time.
import { keccakOne, keccakTwo } from './gen/keccak';
import { copyLoosely, KEY_NIBBLES } from './words';

export const BLOCK_BYTES = 136;
/** Room for `copyLoosely` and the padding to write past the end. */
const SLACK = 16;
const HEADER_BYTES = 16;
/** A branch takes up to four blocks. Only a leaf with a long value takes more, and those share the last queue. */
const SIZE_CLASSES = 5;
const QUEUES = memory.data((KEY_NIBBLES + 1) * SIZE_CLASSES * 4, 16);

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
    return this.length / BLOCK_BYTES + 1;
  }

  get referenceLength(): i32 {
    return this.embedded ? this.length : 33;
  }
}

let arenaStart: usize = 0;
let arenaTop: usize = 0;
let memoryEnd: usize = 0;
let deepestQueue = -1;
let paired = false;

export function setPaired(on: bool): void {
  paired = on;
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
  arenaTop += (HEADER_BYTES + (length / BLOCK_BYTES + 1) * BLOCK_BYTES + SLACK + 15) & ~15;
  if (arenaTop > memoryEnd) growMemoryTo(arenaTop + (1 << 20));
  node.length = length;
  node.embedded = length < 32;
  return node;
}

/** Keccak's pad10*1 after `length` bytes, up to `end`. It may clear 15 bytes beyond. */
export function pad(bytes: usize, length: i32, end: usize): void {
  for (let at = bytes + length; at < end; at += 16) v128.store(at, i64x2.splat(0));
  store<u8>(bytes + length, 1);
  store<u8>(end - 1, load<u8>(end - 1) | 0x80);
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

/** Hashes two padded inputs of the same size. */
export function hashBoth(left: usize, right: usize, blocks: i32, leftDigest: usize, rightDigest: usize): void {
  if (paired) {
    keccakTwo(left, right, blocks, leftDigest, rightDigest);
  } else {
    keccakOne(left, blocks, leftDigest);
    keccakOne(right, blocks, rightDigest);
  }
}

/** Fills every hole, then forgets all nodes. */
export function hashQueued(): void {
  for (let queue = deepestQueue; queue >= 0; queue--) {
    let next = load<usize>(QUEUES + 4 * queue);
    store<usize>(QUEUES + 4 * queue, 0);
    while (next) {
      const node = changetype<Node>(next);
      const other = changetype<Node>(node.next);
      if (node.next && other.blocks === node.blocks) {
        hashBoth(node.bytes, other.bytes, node.blocks, node.target, other.target);
        next = other.next;
      } else {
        keccakOne(node.bytes, node.blocks, node.target);
        next = node.next;
      }
    }
  }
  deepestQueue = -1;
  arenaTop = arenaStart;
}
