import type { Checkpoint } from '../catalog/manifest.js';
import { assertNoneFinalized, listUnorphaned, orphanAndStop, type Unorphaned } from '../catalog/orphans.js';
import { VerificationError } from '../chain/errors.js';
import { readCanonicalHash } from '../net/rpc/rpc.js';
import { DEFAULT_REORG_LOOKBACK, findFork } from '../runner/reorg.js';
import type { SyncContext } from './context.js';

/**
 * Throws if the node's chain has dropped a base without finality, after marking it and its dead predecessors orphaned.
 * A run notices this only for blocks that it stored. Call it after a capture, so that no reorganization before is missed.
 */
export async function assertCanonical(context: SyncContext, base: Checkpoint): Promise<void> {
  if (base.finality === 'finalized') return;
  const { destination, rpc, signal, reorgLookback = DEFAULT_REORG_LOOKBACK } = context;
  const { number: top, hash } = base.header;
  const isTooDeep = ({ number }: Unorphaned): boolean => top - number >= reorgLookback;
  async function* baseAndOlder(): AsyncGenerator<Unorphaned> {
    yield { snapshot_id: base.snapshot_id, number: top, hash, finality: base.finality };
    for (const older of await listUnorphaned(destination, 0, top)) {
      if (older.snapshot_id !== base.snapshot_id) yield older;
      if (isTooDeep(older)) return;
    }
  }
  // Only another hash counts against a checkpoint, so a block that the node lacks ends the walk.
  const { dead } = await findFork(
    baseAndOlder(),
    async (block) => (await readCanonicalHash(rpc, block.number, signal)) ?? block.hash,
  );
  const deep = dead.find(isTooDeep);
  if (!deep) return orphanAndStop(destination, dead);
  assertNoneFinalized(dead);
  throw new VerificationError(
    'deep_reorg',
    `The node's chain lacks block ${deep.number} of the checkpoint ${deep.snapshot_id}, and those of the later ones up to block ${top}. Check the endpoint; then raise --reorg-lookback.`,
  );
}
