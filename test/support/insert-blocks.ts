import { BlockRows, insertRows } from '../../src/runner/block-rows.js';

/** Stores blocks as one batch, past every check of the runner. */
export function insertBlocks(store, blocks, labels) {
  const rows = new BlockRows(labels);
  for (const block of blocks) rows.add(block);
  return insertRows(store, rows.bytes);
}
