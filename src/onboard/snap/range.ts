// A range of slots from a peer: decoded straight into leaf records, hashed by the kernel, and held against its proof.
import { VerificationError } from '../../chain/errors.js';
import { asBuffer, type Hex, toHex } from '../../chain/hex.js';
import type { StorageRange } from '../../net/p2p/peer.js';
import { malformed, PeerLied } from '../../net/p2p/peer-failed.js';
import type { RlpReader } from '../../net/p2p/rlp-reader.js';
import type { ProvenLeaf } from '../../proofs/account-proof.js';
import { isInline } from '../../trie/decode-node.js';
import { hashBytes } from '../../trie/kernel.js';
import { bucketPath, LEAF, LEAF_BYTES, MAX_SUBTREE_DEPTH } from '../../trie/leaves.js';
import { hashSubtrees } from '../../trie/storage-root.js';
import { type HashedLeaves, KEY_NIBBLES, makesNode, recordsUnder } from '../../trie/trie-node.js';
import { decodeNode } from '../crawl/crawl-node.js';

/** A download is cut into buckets of the greatest depth, whatever the account's size. */
export const DEPTH = MAX_SUBTREE_DEPTH;
export const BUCKETS = 16 ** DEPTH;
/** A list's header, a key with its header, and a value of one byte. */
const LEAST_SLOT_BYTES = 35;
const LAST_KEY = 'f'.repeat(KEY_NIBBLES);

export type Proven = Pick<ProvenLeaf, 'address' | 'storageRoot'>;

/** The lowest key of a bucket, as hex digits. After the last bucket, it is the highest of all. */
export const firstKeyOf = (bucket: number): string =>
  bucket < BUCKETS ? bucketPath(bucket, DEPTH).padEnd(KEY_NIBBLES, '0') : LAST_KEY;

/**
 * Where a request for a bucket begins. From the key 0, a node that stops early may send no proof. No known slot has that
 * hash, and healing would find one.
 */
export const originOf = (bucket: number): string => (bucket > 0 ? firstKeyOf(bucket) : '1'.padStart(KEY_NIBBLES, '0'));

function decodeSlots(slots: RlpReader): Buffer {
  const { data } = slots;
  const leaves = Buffer.alloc(Math.floor((slots.end - slots.at) / LEAST_SLOT_BYTES) * LEAF_BYTES);
  let size = 0;
  for (; !slots.isDone; size += LEAF_BYTES) {
    const end = slots.enter(true);
    const keyEnd = slots.enter(false);
    const key = slots.at;
    slots.at = keyEnd;
    // The value is RLP within RLP.
    const isValue = slots.enter(false) === end && slots.enter(false) === end;
    if (keyEnd - key !== 32 || !isValue || end - slots.at > 32) throw malformed();
    // For so few bytes, a loop is several times faster than `copy`.
    for (let at = 0; at < 32; at++) leaves[size + at] = data[key + at] as number;
    for (let at = slots.at, shift = size + LEAF.slot - end; at < end; at++) leaves[shift + at] = data[at] as number;
    slots.at = end;
  }
  return leaves.subarray(0, size);
}

const unproven = (cause?: unknown): PeerLied => new PeerLied('sent slots that do not match their proof', { cause });

/**
 * Gives the reply's leaves if they are exactly the account's from bucket `first` up to the last of them, and otherwise
 * blames the peer. The buckets before `end` are whole, and there may be none.
 *
 * The walk goes down the proof's nodes, which lie along the range's two edges. Every subtree between the edges must be
 * the one that the leaves make.
 */
export async function checkRange(account: Proven, first: number, { slots, proof }: StorageRange) {
  const leaves = slots ? decodeSlots(slots) : Buffer.alloc(0);
  const table = await hashSubtrees([leaves], { depth: DEPTH, checkSlots: false }).catch((error) =>
    Promise.reject(error instanceof VerificationError ? unproven(error) : error),
  );
  const sent: HashedLeaves = { leaves, table: asBuffer(table), depth: DEPTH };
  const lastLeaf = leaves.length - LEAF_BYTES;
  const keyAt = (at: number): string => leaves.toString('hex', at, at + 32);
  const [from, to] = [originOf(first), lastLeaf < 0 ? originOf(first) : keyAt(lastLeaf)];
  if (lastLeaf >= 0 && keyAt(0) < from) throw unproven();
  const nodes = new Map<Hex, Hex>(proof.map((node) => [hashBytes(node), toHex(node)]));
  const bytesUnder = (path: string): number => recordsUnder(leaves, LEAF_BYTES, path).length;
  let hasMore = false;

  function isOutside(path: string): boolean {
    const isAfter = path > to.slice(0, path.length) || (lastLeaf < 0 && path === to);
    hasMore ||= isAfter;
    return isAfter || path < from.slice(0, path.length);
  }

  function visit(path: string, reference: Hex): void {
    if (isOutside(path) || makesNode(sent, path, reference)) return;
    const rlp = isInline(reference) ? reference : nodes.get(reference);
    if (rlp === undefined) throw unproven();
    const { children, end = path, value } = decodeNode(account.address, path, reference, rlp);
    const expected = children.reduce((sum, child) => sum + bytesUnder(child.path), 0);
    if (bytesUnder(path) !== expected || (value !== undefined && !isOutside(end))) throw unproven();
    for (const child of children) visit(child.path, child.reference);
  }

  visit('', account.storageRoot);
  return { ...sent, end: hasMore ? Number.parseInt(to.slice(0, DEPTH), 16) : BUCKETS };
}
