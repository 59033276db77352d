import type { BlockRef } from '../../chain/block-state.js';
import { claimedHashOf, type Rpc, readFinalized } from '../../net/rpc/rpc.js';
import type { RecentBlocks } from '../../state/recent-blocks.js';

/** Finds out which of the blocks in memory are final. */
export class FinalBlock {
  /** The highest block that is known to be final, in memory or not. */
  number = -1;
  /** The final blocks that the head has yet to reach, lowest first. */
  #ahead: BlockRef[] = [];

  constructor(
    private readonly rpc: Rpc,
    private readonly blocks: RecentBlocks,
    private readonly confirmations: number | undefined,
  ) {}

  /** Called for each block, and now and then while none comes. `mark` follows. */
  async ask(announced: number): Promise<void> {
    if (this.confirmations !== undefined) {
      this.number = announced - this.confirmations;
      return;
    }
    const { number, block } = await readFinalized(this.rpc, { patienceMs: 0 });
    this.number = Math.max(this.number, number);
    // A head that stays a little behind would never reach the newest, so one older is kept too.
    this.#ahead = [...this.#ahead.slice(0, 1), { number, hash: claimedHashOf(block, 'finalized block') }];
  }

  /** Says whether another block has become final. */
  mark(): boolean {
    const { blocks } = this;
    const [before, top] = [blocks.final, blocks.head?.header.number ?? -1];
    const reached = this.confirmations === undefined ? this.#ahead.map(({ hash }) => hash) : [top - this.confirmations];
    for (const block of reached.flatMap((key) => blocks.find(key) ?? [])) blocks.markFinal(block);
    this.#ahead = this.#ahead.filter(({ number }) => number > top);
    return blocks.final !== before;
  }
}
