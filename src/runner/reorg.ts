import { listUnorphaned, orphanAndStop } from '../catalog/orphans.js';
import type { BlockRef } from '../chain/block-state.js';
import { VerificationError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import type { Progress } from '../chain/progress.js';
import type { Source } from '../sources/source.js';
import { BUILD_WAIT_MS, withLock } from '../store/lock.js';
import { highestBlock, storedBlocks } from './history.js';
import { dropAbove } from './rewind.js';
import type { Writer } from './writer.js';

export const DEFAULT_REORG_LOOKBACK = 64;

interface ReorgOptions {
  lookback?: number;
  signal?: AbortSignal;
  progress: Progress;
}

/** Walks down blocks, newest first, to the first that the node's chain still has. Those above it are `dead`. */
export async function findFork<Block extends BlockRef>(
  blocks: Iterable<Block> | AsyncIterable<Block>,
  canonicalHash: (block: Block) => Promise<Hash | undefined> | undefined,
): Promise<{ dead: Block[]; ancestor?: Block }> {
  const dead: Block[] = [];
  for await (const block of blocks) {
    const canonical = await canonicalHash(block);
    if (canonical === block.hash) return { dead, ancestor: block };
    // A node that lacks a block may only be lagging, which says nothing against it.
    if (canonical === undefined && dead.length === 0) break;
    dead.push(block);
  }
  return { dead };
}

/** Rolls a run without finality back to the last block that the source's chain still has. */
export async function rollBack(writer: Writer, source: Source, options: ReorgOptions): Promise<void> {
  const { store, run } = writer;
  const { lookback = DEFAULT_REORG_LOOKBACK, signal, progress } = options;
  const top = (await highestBlock(store))?.number ?? 0;
  const first = Math.max(top - lookback, 0);
  const stored = await storedBlocks(store, first, top);
  const [lowest] = stored;
  const parent = lowest && lowest.number > first ? [{ number: lowest.number - 1, hash: lowest.parentHash }] : [];
  const blocks = [...parent, ...stored].reverse();
  const { dead, ancestor } = await findFork(blocks, ({ number }) => source.canonicalHash?.(number, signal));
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
      const destination = store.sibling(run.checkpoint_database);
      const above = await listUnorphaned(destination, ancestor.number, top);
      const dropped = above.filter(({ hash }) => dead.some((block) => block.hash === hash));
      await orphanAndStop(destination, dropped);
      await dropAbove(store, run, ancestor.number, lock);
      progress.note(`The chain reorganized: blocks ${ancestor.number + 1} to ${top} were rolled back.`);
    },
    BUILD_WAIT_MS,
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
