import { VerificationError } from '../chain/errors.js';
import type { Finality } from '../chain/finality.js';
import type { Hash } from '../chain/hex.js';
import { hasSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { type CheckpointRef, NEWEST_FIRST } from './entries.js';

/** A checkpoint whose block the chain is taken to have. */
export interface Unorphaned extends CheckpointRef {
  hash: Hash;
  finality: Finality;
}

/** Those of the blocks from `first` to `last`, newest first. */
export async function listUnorphaned(store: Store, first: number, last: number): Promise<Unorphaned[]> {
  const query = `SELECT snapshot_id, number, hash, JSONExtractString(manifest, 'finality') AS finality
    FROM live_checkpoints WHERE number BETWEEN {first:UInt64} AND {last:UInt64} AND NOT orphaned ${NEWEST_FIRST}`;
  return (await hasSchema(store)) ? store.rows<Unorphaned>(query, { first, last }) : [];
}

/** A prune removes orphans, so none is marked on the word of a node that may be on the wrong fork itself. */
export function assertNoneFinalized(dropped: readonly Unorphaned[]): void {
  const final = dropped.find(({ finality }) => finality === 'finalized');
  if (!final) return;
  throw new VerificationError(
    'finalized_reorg',
    `The node's chain lacks block ${final.number} of the checkpoint ${final.snapshot_id}, which was published as finalized. Check the block with a second provider.`,
  );
}

/** If the chain has dropped any checkpoints, marks them orphaned and throws. */
export async function orphanAndStop(store: Store, dropped: readonly Unorphaned[]): Promise<void> {
  if (dropped.length === 0) return;
  assertNoneFinalized(dropped);
  const ids = dropped.map(({ snapshot_id }) => snapshot_id);
  await store.run('INSERT INTO orphans SELECT arrayJoin({ids:Array(String)})', { ids });
  throw new VerificationError(
    'orphaned_checkpoint',
    `The chain reorganized and dropped the block of the published checkpoint ${ids.join(', ')}. That is marked orphaned now, and the run has stopped. Discard what was computed from it, then run the command again, with more --confirmations.`,
  );
}
