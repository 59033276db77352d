import { LRUCache } from 'lru-cache';
import { UnreachableError, VerificationError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import type { Hash } from '../../chain/hex.js';
import { type Rpc, readCanonicalHash } from '../../net/rpc/rpc.js';
import { requestAncestors } from '../../proofs/ancestors.js';
import type { HeadBlock } from '../../state/head-block.js';
import type { RecentBlocks } from '../../state/recent-blocks.js';
import { LONGEST_PATH } from './head-policy.js';

/** A reorganization that goes below what was taken to be final. */
export class DeepFork extends VerificationError {
  constructor(readonly number: number) {
    super(
      'deep_reorg',
      `The node has another block ${number} than the one that was taken to be final. Check the endpoint.`,
    );
  }
}

/** The node's chain, as far as its headers have been heard of, and how it joins the blocks in memory. */
export class NodeChain {
  /** The block that the node has last called its newest. */
  target: Header | undefined;
  readonly #heard = new LRUCache<Hash, { header: Header; at: number }>({ max: 2 * LONGEST_PATH });

  constructor(
    private readonly rpc: Rpc,
    private readonly blocks: RecentBlocks,
  ) {}

  hear(header: Header, at = performance.now()): void {
    if (!this.#heard.has(header.hash)) this.#heard.set(header.hash, { header, at });
  }

  heardAt({ hash }: Header): number {
    return this.#heard.peek(hash)?.at ?? performance.now();
  }

  /**
   * The headers that lead up to the target from the nearest block of the line that is not above `top`. No block up to
   * `floor` may be replaced.
   */
  async pathFrom(top: number, floor: number): Promise<{ parent: HeadBlock; path: Header[] } | undefined> {
    const baseOf = (hash: Hash): HeadBlock | undefined => {
      const block = this.blocks.find(hash);
      return block && block.header.number <= top ? block : undefined;
    };
    const { target } = this;
    if (!target || baseOf(target.hash)) return undefined;
    const path: Header[] = [];
    for (let header = target; ; header = await this.#parentOf(header, top)) {
      const { number, hash, parentHash } = header;
      const isRival = (this.blocks.find(number)?.header.hash ?? hash) !== hash;
      if (number <= floor && (isRival || number <= top)) throw isRival ? new DeepFork(number) : behind(target, floor);
      path.push(header);
      const parent = baseOf(parentHash);
      if (parent) return { parent, path: path.reverse() };
    }
  }

  /** After an outage: the lowest block of the line below this number that the node's chain lacks, final or not. */
  async lowestDead(below: number): Promise<number | undefined> {
    let lowest: number | undefined;
    for (const { number, hash } of this.blocks.headersBelow(below)) {
      if ((await readCanonicalHash(this.rpc, number)) === hash) break;
      lowest = number;
    }
    return lowest;
  }

  async #parentOf(child: Header, top: number): Promise<Header> {
    const known = () => this.#heard.get(child.parentHash)?.header ?? this.blocks.findAny(child.parentHash)?.header;
    if (!known()) {
      const count = Math.max(child.number - 1 - Math.max(top, this.blocks.head?.header.number ?? 0), 1);
      for await (const header of requestAncestors(this.rpc, child, count, [])) this.hear(header, this.heardAt(child));
    }
    const parent = known();
    if (parent) return parent;
    throw new UnreachableError('missing_block', `The node does not have block ${child.number - 1}. Use another node.`);
  }
}

function behind(target: Header, final: number): UnreachableError {
  return new UnreachableError(
    'node_behind',
    `The node is behind: its newest block is ${target.number}, and block ${final} is final. Wait for it to catch up, or use another node.`,
  );
}
