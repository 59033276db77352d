import { selectCheckpoints } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { VerificationError } from '../chain/errors.js';
import { readCanonicalHash } from '../net/rpc/rpc.js';
import { DEFAULT_REORG_LOOKBACK, finalizedReorgError, markOrphans, orphanedError } from '../runner/reorg.js';
import type { SyncContext } from './context.js';

const NEXT_OLDER = 'NOT orphaned AND number <= {top:UInt64} AND snapshot_id NOT IN {dead:Array(String)}';

/**
 * Throws if the node's chain has dropped a base without finality, after marking it and its dead predecessors orphaned.
 * A run notices this only for blocks that it stored. Call it after a capture, so that no reorganization before is missed.
 */
export async function assertCanonical(context: SyncContext, base: Checkpoint): Promise<void> {
  if (base.finality === 'finalized') return;
  const { destination, rpc, signal, reorgLookback = DEFAULT_REORG_LOOKBACK } = context;
  const top = base.header.number;
  const dead: string[] = [];
  for (let next: Checkpoint | undefined = base; next; ) {
    const { snapshot_id, header, finality } = next;
    const canonical = await readCanonicalHash(rpc, header.number, signal);
    // A node that lacks a block may only be lagging, which says nothing against it.
    if (canonical === undefined || canonical === header.hash) break;
    // A prune removes orphans, so none is marked on the word of a node that may be on the wrong fork itself.
    if (finality === 'finalized') throw finalizedReorgError(snapshot_id, header.number);
    if (top - header.number >= reorgLookback) {
      throw new VerificationError(
        'deep_reorg',
        `The node's chain lacks block ${header.number} of the checkpoint ${snapshot_id}, and those of the later ones up to block ${top}. Check the endpoint; then raise --reorg-lookback.`,
      );
    }
    dead.push(snapshot_id);
    [next] = await selectCheckpoints(destination, NEXT_OLDER, { top, dead }, 1);
  }
  if (dead.length === 0) return;
  await markOrphans(destination, dead);
  throw orphanedError(dead);
}
