import PQueue from 'p-queue';
import { inPieces } from '../../chain/collections.js';
import { type Hash, type Hex, hashAt, keccak, toBytes, toHex } from '../../chain/hex.js';
import { PeerLied } from '../../net/p2p/peer-failed.js';
import { isInline } from '../../trie/decode-node.js';
import { hashBytes } from '../../trie/kernel.js';
import { bucketPath, LEAF, LEAF_BYTES, SUBTREE_BYTES, writeLeaf } from '../../trie/leaves.js';
import { bucketsOf, eachLeaf } from '../../trie/splice.js';
import { compactPath, type HashedLeaves, makesNode, recordsUnder } from '../../trie/trie-node.js';
import { type CrawlNode, decodeNode } from '../crawl/crawl-node.js';
import { drain } from './drain.js';
import type { Peers, Target } from './peers.js';
import type { Proven } from './range.js';
import type { WorkingCopy } from './working-copy.js';

/** A node loads about twice as many for one request, and those on the way to a path count too. */
const PATHS_PER_REQUEST = 512;

interface Wanted {
  path: string;
  reference: Hex;
}

type Placed = CrawlNode & { path: string };

const byPathDescending = (a: Wanted, b: Wanted): number => (a.path < b.path ? 1 : -1);

/**
 * One pass over the account's trie at one block. It asks only for the nodes that the copy does not make itself, and
 * mends the copy as it goes, from the lowest keys up. So few paths wait at any time, and a pass that loses its block
 * leaves less for the next.
 */
export class Healing {
  readonly #wanted: Wanted[];
  readonly #mending = new PQueue({ concurrency: 1 });

  constructor(
    private readonly account: Proven,
    private readonly copy: WorkingCopy,
  ) {
    this.#wanted = [{ path: '', reference: account.storageRoot }];
  }

  /** The share of the keys that the pass has not got beyond, when it is not running. */
  get unseen(): number {
    const next = this.#wanted.at(-1);
    return next ? 1 - Number(`0x${next.path.padEnd(8, '0').slice(0, 8)}`) / 2 ** 32 : 0;
  }

  async run(peers: Peers, target: Target, onNodes: (count: number) => void): Promise<void> {
    const id = { stateRoot: target.header.stateRoot, accountHash: keccak(toBytes(this.account.address)) };
    const take = () => (this.#wanted.length > 0 ? this.#wanted.splice(-PATHS_PER_REQUEST).reverse() : undefined);
    const fetch = async (batch: Wanted[]): Promise<void> => {
      let left = batch;
      try {
        const paths = batch.map(({ path }) => compactPath(path, false));
        const nodes = await peers.ask(
          target,
          (peer, bytes) => peer.trieNodes(id, paths, bytes),
          async (reply) => reply.map((rlp, at) => this.#check(batch[at] as Wanted, rlp)),
        );
        const below: Wanted[] = [];
        for (const few of inPieces(nodes, this.copy.batch)) await this.#mending.add(() => this.#mend(few, below));
        left = [...below, ...batch.slice(nodes.length)];
        onNodes(nodes.length);
      } finally {
        this.#wanted.push(...left);
        this.#wanted.sort(byPathDescending);
      }
    };
    await drain(take, fetch, peers.lanes);
  }

  #check({ path, reference }: Wanted, rlp: Buffer): Placed {
    if (hashBytes(rlp) !== reference) throw new PeerLied('sent a trie node that does not match its hash');
    return this.#place({ path, reference }, toHex(rlp));
  }

  #place({ path, reference }: Wanted, rlp: Hex): Placed {
    return { path, ...decodeNode(this.account.address, path, reference, rlp) };
  }

  /** Makes the copy agree with all that these nodes show, and adds their children that differ to `below`. */
  async #mend(nodes: Placed[], below: Wanted[]): Promise<void> {
    const { copy } = this;
    const { table, depth } = copy;
    const deep = nodes.map(({ path, end = path }) => end).filter((path) => path.length >= depth);
    const buckets = [...new Set(deep.map((path) => Number(`0x0${path.slice(0, depth)}`)))].sort((a, b) => a - b);
    const own: HashedLeaves = { table, depth, leaves: await copy.read(buckets) };
    const writes: Buffer[] = [];
    // The list grows by the children that lie within their parents.
    for (const node of nodes) {
      const { path, children, end, value } = node;
      if (path.length < depth) await this.#clearAbove(node);
      else writes.push(...strays(node, recordsUnder(own.leaves, LEAF_BYTES, path)));
      if (end !== undefined && value !== undefined) writes.push(leafWrite(own.leaves, end, value));
      for (const child of children.filter(({ path, reference }) => !makesNode(own, path, reference))) {
        if (isInline(child.reference)) nodes.push(this.#place(child, child.reference));
        else below.push(child);
      }
    }
    await copy.write(writes);
  }

  /** For a node above the buckets, which may show any number of them to be empty. */
  async #clearAbove(node: Placed): Promise<void> {
    if (node.children.length === 16) return;
    const { copy } = this;
    const { table, depth } = copy;
    const isKept = (bucket: number) => node.children.some(({ path }) => bucketPath(bucket, depth).startsWith(path));
    const buckets = bucketsOf(recordsUnder(table, SUBTREE_BYTES, node.path), SUBTREE_BYTES, depth);
    for await (const leaves of copy.scan(buckets.filter((bucket) => !isKept(bucket))))
      await copy.write(strays(node, leaves));
  }
}

/** Writes that clear those of the leaves under a node for which it has no place. */
function strays({ children, end, value }: Placed, leaves: Buffer): Buffer[] {
  const places = value === undefined ? children.map(({ path }) => path) : [end as string];
  const placed = places.reduce((sum, path) => sum + recordsUnder(leaves, LEAF_BYTES, path).length, 0);
  if (placed === leaves.length) return [];
  return eachLeaf(leaves)
    .filter((leaf) => !places.some((path) => hashAt(leaf).startsWith(path, 2)))
    .map((leaf) => Buffer.from(leaf).fill(0, LEAF.value, LEAF.slot));
}

/** A raw slot that the copy knows stays known. */
function leafWrite(leaves: Buffer, key: string, value: Hash): Buffer {
  const write = Buffer.concat([recordsUnder(leaves, LEAF_BYTES, key)], LEAF_BYTES);
  writeLeaf(write, 0, `0x${key}`, value, undefined);
  return write;
}
