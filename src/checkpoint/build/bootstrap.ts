import { continuableBy } from '../../catalog/entries.js';
import { assertRange } from '../../chain/block-range.js';
import { InputError, RefusedError } from '../../chain/errors.js';
import { type Progress, SILENT } from '../../chain/progress.js';
import { assertStored, unbrokenTop } from '../../runner/history.js';
import { advance, type IngestOptions, type IngestResult } from '../../runner/ingest.js';
import {
  claimPrunedHistory,
  dropHistory,
  historyPartitions,
  readPrunedHistory,
  writePrunedHistory,
} from '../../runner/pruned-history.js';
import { type RunRecord, requireRun } from '../../runner/run.js';
import { withWriter } from '../../runner/writer.js';
import { isOutage } from '../../store/database-error.js';
import { BUILD_WAIT_MS, type Lock, withLock } from '../../store/lock.js';
import type { Store } from '../../store/store.js';
import { totalRows } from '../layers/merge-plan.js';
import { dropPrivateLayers, foldPrivately, mergePrivately, type PrivateState } from './private-state.js';

export const DEFAULT_CHUNK_BLOCKS = 1_000_000;

export interface Compacted {
  database: string;
  /** The last block that the private layers hold. No checkpoint can be made of an earlier one. */
  compacted_block: number | null;
  private_rows: number;
}

/** Folds a run's blocks up to `last` into private layers and drops them. The caller holds the writer lock. */
function compact(store: Store, run: RunRecord, last: number, waitMs = 0): Promise<Compacted> {
  const work = async (lock: Lock): Promise<Compacted> => {
    await claimPrunedHistory(store, lock);
    await reclaim(store, lock);
    let floor = await readPrunedHistory<PrivateState>(store);
    const first = floor ? floor.number + 1 : run.start_block;
    const top = await unbrokenTop(store, first, last, floor?.hash);
    if (top) {
      await assertFirstReplay(store, run);
      try {
        const folded = await mergePrivately(
          store,
          await foldPrivately(store, run.accounts, floor?.folded, first, top.number),
        );
        // Nothing verifies a private layer until the replay ends, so a fold that lost blocks must not count.
        await assertStored(store, first, top.number);
        floor = { ...top, folded };
        await writePrunedHistory(store, lock, floor);
      } catch (error) {
        // A floor whose write failed in transit may still land, so only a failure that ClickHouse reported is tidied now.
        if (!isOutage(error)) await reclaim(store, lock).catch(() => {});
        throw error;
      }
      await reclaim(store, lock);
    }
    const private_rows = totalRows(floor?.folded?.accounts.flatMap(({ layers }) => layers) ?? []);
    return { database: store.database, compacted_block: floor?.number ?? null, private_rows };
  };
  return withLock(store, 'history', work, waitMs);
}

/** Drops the history below the floor, and the private layers that the floor does not name. */
async function reclaim(store: Store, lock: Lock): Promise<void> {
  const floor = (await readPrunedHistory(store))?.number ?? -1;
  const covered = (await historyPartitions(store)).filter(({ last_block }) => last_block <= floor);
  await dropHistory(store, covered, lock);
  await dropPrivateLayers(store, lock);
}

/** Compaction gives up the blocks that a continuation needs, so it is refused where a checkpoint could be continued. */
async function assertFirstReplay(store: Store, run: RunRecord): Promise<void> {
  const floor = await readPrunedHistory(store);
  const continuable = (await continuableBy(store, run)).length > 0;
  if (continuable || (floor && !floor.folded)) {
    throw new RefusedError(
      'past_bootstrap',
      `The database ${run.checkpoint_database} already has a checkpoint of this run's accounts, and continuing it needs the blocks that compaction would drop. Go on with \`ingest\`, \`checkpoint --base\` and \`prune-source\`, or replay for another --checkpoint-database.`,
    );
  }
}

/** Folds a stopped run's history, up to `toBlock`, into private layers. */
export async function compactBootstrap(store: Store, toBlock = Number.MAX_SAFE_INTEGER): Promise<Compacted> {
  const run = await requireRun(store);
  return withLock(store, 'writer', () => compact(store, run, toBlock));
}

export interface BootstrapOptions extends IngestOptions {
  chunkBlocks?: number;
}

/** A first replay in bounded space: each chunk of blocks is folded and dropped before the next is fetched. */
export async function bootstrapReplay(store: Store, options: BootstrapOptions): Promise<IngestResult & Compacted> {
  const { startBlock, stopBlock, chunkBlocks = DEFAULT_CHUNK_BLOCKS, progress = SILENT } = options;
  if (stopBlock === undefined) {
    throw new InputError(
      'bad_range',
      "A bootstrap needs --stop-block: the proofs' block plus one. It keeps no history to go back in.",
    );
  }
  assertRange(options);
  const overall: Progress = {
    note: progress.note,
    step: (step) => progress.step({ ...step, total: stopBlock - startBlock }),
  };
  return withWriter(store, options, async (writer) => {
    // Blocks left by an interrupted command go first, which also frees the space that may have stopped it.
    let compacted = await compact(store, writer.run, stopBlock - 1, BUILD_WAIT_MS);
    for (let written = 0; ; ) {
      const next = (compacted.compacted_block ?? startBlock - 1) + 1;
      if (next < stopBlock) await assertFirstReplay(store, writer.run);
      const chunk = await advance(writer, {
        ...options,
        stopBlock: Math.min(next + chunkBlocks, stopBlock),
        progress: overall,
      });
      written += chunk.blocks_written;
      if (!chunk.unfinished) compacted = await compact(store, writer.run, stopBlock - 1, BUILD_WAIT_MS);
      const unfinished = (compacted.compacted_block ?? -1) < stopBlock - 1;
      if (!unfinished || options.signal?.aborted)
        return { ...chunk, ...compacted, blocks_written: written, unfinished };
    }
  });
}
