import { type Hash, hashAt } from '../../chain/hex.js';
import type { StorageTrie } from '../../state/storage-trie.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';
import { recordsUnder } from '../../trie/trie-node.js';
import type { Probe } from './probe-index.js';

const bucketAt = (path: string, depth: number, filler: string): number =>
  Number(`0x0${path.slice(0, depth).padEnd(depth, filler)}`);

/** An account's storage in the checkpoint that a refetch starts from. Only the buckets asked about are read. */
export class BaseTrie {
  constructor(
    readonly root: Hash,
    readonly trie: StorageTrie,
  ) {}

  /** The leaf records whose keys begin with `path`, in chunks that must not be changed. */
  async *leavesUnder(path: string): AsyncGenerator<Buffer> {
    const table = await this.trie.table();
    const buckets = table.buckets(bucketAt(path, table.depth, '0'), bucketAt(path, table.depth, 'f') + 1);
    const chunks =
      buckets.length > 1
        ? this.trie.scan(buckets, false)
        : (await this.trie.buckets(buckets)).map(({ leaves }) => leaves);
    for await (const chunk of chunks) yield recordsUnder(chunk, LEAF_BYTES, path);
  }

  /** A known slot under each of these paths that has one. A path above the buckets is cheaper to search for. */
  async probesFor(paths: readonly string[]): Promise<Probe[]> {
    const probes: Probe[] = [];
    if (paths.length === 0) return probes;
    const { depth } = await this.trie.table();
    const deep = paths.filter((path) => path.length >= depth).sort();
    let next = 0;
    for await (const chunk of this.trie.scan([...new Set(deep.map((path) => bucketAt(path, depth, '0')))], true)) {
      if (chunk.length === 0) continue;
      const lastKey = chunk.toString('hex', chunk.length - LEAF_BYTES, chunk.length - LEAF_BYTES + 32);
      for (let path = deep[next]; path !== undefined && path <= lastKey; path = deep[++next]) {
        const probe = firstKnown(recordsUnder(chunk, LEAF_BYTES, path));
        if (probe) probes.push(probe);
      }
    }
    return probes;
  }

  async leafAt(key: string): Promise<{ value: Hash; slot?: Hash } | undefined> {
    for await (const leaf of this.leavesUnder(key)) {
      if (leaf.length > 0) return { value: hashAt(leaf, LEAF.value), slot: firstKnown(leaf)?.slot };
    }
    return undefined;
  }
}

function firstKnown(leaves: Buffer): Probe | undefined {
  for (let at = 0; at < leaves.length; at += LEAF_BYTES) {
    if (leaves[at + LEAF.known])
      return { key: leaves.toString('hex', at, at + 32), slot: hashAt(leaves, at + LEAF.slot) };
  }
  return undefined;
}
