import type { BlockRef } from '../../chain/block-state.js';
import { RefusedError, VerificationError } from '../../chain/errors.js';
import type { Hash } from '../../chain/hex.js';
import { storedBlocks, unbrokenTop } from '../../runner/history.js';
import { readPrunedHistory } from '../../runner/pruned-history.js';
import type { RunRecord } from '../../runner/run.js';
import type { Store } from '../../store/store.js';

/** Checks that a run holds one parent-linked chain from `first` to the proven block. `parent` is the hash before it. */
export async function assertInterval(
  store: Store,
  run: RunRecord,
  first: number,
  parent: Hash | undefined,
  target: BlockRef,
): Promise<void> {
  const where = `the run in the database ${store.database}`;
  if (first < run.start_block || target.number < run.start_block - (parent ? 1 : 0)) {
    throw new RefusedError(
      'before_start',
      `The checkpoint needs block ${Math.min(first, target.number)}, but ${where} starts at block ${run.start_block}. Use a run that starts early enough, or a later base and proofs.`,
    );
  }
  const floor = await readPrunedHistory(store);
  if (floor && Math.min(first - 1, target.number) < floor.number) {
    throw new RefusedError(
      'history_gone',
      `The checkpoint needs the blocks from ${Math.min(first, target.number)}, but ${where} keeps none up to ${floor.number}. Use proofs of a later block, and --base with a checkpoint at or after block ${floor.number} if the history was pruned.`,
    );
  }
  const [opening] = parent ? await storedBlocks(store, first, first) : [];
  if (opening && opening.parentHash !== parent) {
    throw new VerificationError(
      'unlinked_base',
      `Block ${first} of ${where} has the parent ${opening.parentHash}, but the state to continue from is of ${parent}. They are on different forks or chains: choose an earlier base, or \`rewind\` the run, whichever the chain has dropped.`,
    );
  }
  // An empty interval takes nothing from the run, but is recorded as its own only if the run is on the same chain.
  const beforeRun = target.number < run.start_block && parent ? { number: target.number, hash: parent } : undefined;
  const edge = floor?.number === target.number ? floor : beforeRun;
  const from = Math.min(first, target.number);
  const top = edge ?? (await unbrokenTop(store, from, target.number));
  if (!top || top.number < target.number) {
    const missing = top ? top.number + 1 : from;
    throw new VerificationError(
      'missing_blocks',
      `The proofs are of block ${target.number}, but ${where} lacks block ${missing}. Run \`ingest\` with --stop-block ${target.number + 1} or later.`,
    );
  }
  if (top.hash !== target.hash) {
    throw new VerificationError(
      'wrong_header',
      `Block ${target.number} is ${top.hash} in ${where}, but the proofs are of ${target.hash}. One of them is on another fork or chain: capture the proofs again, or \`rewind\` the run.`,
    );
  }
}
