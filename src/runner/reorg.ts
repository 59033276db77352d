import type { BlockRef } from '../chain/block-state.js';
import { VerificationError } from '../chain/errors.js';
import type { Finality } from '../chain/finality.js';
import type { Progress } from '../chain/progress.js';
import type { Source } from '../sources/source.js';
import { BUILD_WAIT_MS, withLock } from '../store/lock.js';
import { hasSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { highestBlock, storedBlocks } from './history.js';
import { dropAbove } from './rewind.js';
import type { Writer } from './writer.js';

export const DEFAULT_REORG_LOOKBACK = 64;

interface ReorgOptions {
  lookback?: number;
  signal?: AbortSignal;
  progress: Progress;
}

/** Rolls a run without finality back to the last block that the source's chain still has. */
export async function rollBack(writer: Writer, source: Source, options: ReorgOptions): Promise<void> {
  const { store, run } = writer;
  const { lookback = DEFAULT_REORG_LOOKBACK, signal, progress } = options;
  const top = (await highestBlock(store))?.number ?? 0;
  const stored = (await storedBlocks(store, Math.max(top - lookback, 0), top)).reverse();
  const lowest = stored.at(-1);
  const belowAll = lowest &&
    lowest.number > Math.max(top - lookback, 0) && { number: lowest.number - 1, hash: lowest.parentHash };
  const dead: BlockRef[] = [];
  let ancestor: BlockRef | undefined;
  for (const block of [...stored, ...(belowAll ? [belowAll] : [])]) {
    const canonical = await source.canonicalHash?.(block.number, signal);
    if (canonical === block.hash) ancestor = block;
    if (ancestor) break;
    // A node that lacks a block may only be lagging, which says nothing against it.
    if (canonical === undefined && dead.length === 0) return;
    dead.push(block);
  }
  if (dead.length === 0) return;

  await withLock(
    store,
    'history',
    async (lock) => {
      if (!ancestor) {
        throw new VerificationError(
          'deep_reorg',
          `The source's chain shares none of the last ${dead.length} stored blocks, up to block ${top}. Check the endpoint; then raise --reorg-lookback, or use \`rewind\`.`,
        );
      }
      await assertUnfinalized(writer, ancestor.number);
      // A prune removes orphans, so none is marked while the node may be on the wrong fork itself.
      const orphans = await orphanAt(writer, dead);
      if (orphans.length > 0) throw orphanedError(orphans);
      await dropAbove(store, run, ancestor.number, lock);
      progress.note(`The chain reorganized: blocks ${ancestor.number + 1} to ${top} were rolled back.`);
    },
    BUILD_WAIT_MS,
  );
}

/** Marks the checkpoints at dead blocks, and returns those that were not marked before. */
async function orphanAt({ store, run }: Writer, dead: readonly BlockRef[]): Promise<string[]> {
  const destination = store.sibling(run.checkpoint_database);
  if (!(await hasSchema(destination))) return [];
  const above = await destination.rows<{ snapshot_id: string; number: number; hash: string; finality: Finality }>(
    `SELECT snapshot_id, number, hash, JSONExtractString(manifest, 'finality') AS finality
      FROM live_checkpoints WHERE number >= {lowest:UInt64} AND NOT orphaned`,
    { lowest: dead.at(-1)?.number },
  );
  const found = above.filter(({ hash }) => dead.some((block) => block.hash === hash));
  const final = found.find(({ finality }) => finality === 'finalized');
  if (final) throw finalizedReorgError(final.snapshot_id, final.number);
  const ids = found.map((row) => row.snapshot_id);
  if (ids.length > 0) await markOrphans(destination, ids);
  return ids;
}

export function markOrphans(destination: Store, ids: readonly string[]): Promise<void> {
  return destination.run('INSERT INTO orphans SELECT arrayJoin({ids:Array(String)})', { ids });
}

export function finalizedReorgError(id: string, number: number): VerificationError {
  return new VerificationError(
    'finalized_reorg',
    `The node's chain lacks block ${number} of the checkpoint ${id}, which was published as finalized. Check the block with a second provider.`,
  );
}

export function orphanedError(ids: readonly string[]): VerificationError {
  return new VerificationError(
    'orphaned_checkpoint',
    `The chain reorganized and dropped the block of the published checkpoint ${ids.join(', ')}. That is marked orphaned now, and the run has stopped. Discard what was computed from it, then run the command again, with more --confirmations.`,
  );
}

async function assertUnfinalized({ store }: Writer, ancestor: number): Promise<void> {
  const query = "SELECT number FROM state_blocks WHERE number > {ancestor:UInt64} AND finality = 'finalized' LIMIT 1";
  const [final] = await store.rows<{ number: number }>(query, { ancestor });
  if (final) {
    throw new VerificationError(
      'finalized_reorg',
      `The source's chain lacks block ${final.number}, which was stored as finalized. Find which is right; to drop it, use \`rewind --to-block ${ancestor}\`.`,
    );
  }
}
