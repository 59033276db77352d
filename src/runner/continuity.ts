import type { BlockIdentity, BlockRef } from '../chain/block-state.js';

type Arrival = 'next' | 'repeat' | 'gap' | 'parent_mismatch';

/** How a delivered block relates to the chain so far, whose top is `top` and which begins at `startBlock`. */
export function classify(block: BlockIdentity, top: BlockRef | undefined, startBlock: number): Arrival {
  const expected = top ? top.number + 1 : startBlock;
  if (block.number < expected) return 'repeat';
  if (block.number > expected) return 'gap';
  return !top || block.parentHash === top.hash ? 'next' : 'parent_mismatch';
}
