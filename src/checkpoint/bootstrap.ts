import { InputError, RefusedError } from '../chain/errors.js';
import { type Progress, SILENT } from '../chain/progress.js';
import { type Floor, readFloor, unbrokenTop } from '../runner/history.js';
import { historyPartitions } from '../runner/history-retention.js';
import { advance, assertRange, type IngestOptions, type IngestResult } from '../runner/ingest.js';
import { publishedFrom } from '../runner/rewind.js';
import { requireRun } from '../runner/run.js';
import type { RunRecord } from '../runner/run-record.js';
import { withWriter } from '../runner/writer.js';
import { withLock } from '../store/lock.js';
import { dropPartitions } from '../store/partitions.js';
import type { Store } from '../store/store.js';
import { totalRows } from './merge-plan.js';
import { dropPrivateLayers, foldPrivately, mergePrivately, type PrivateState } from './private-state.js';

export const DEFAULT_CHUNK_BLOCKS = 1_000_000;

export interface Compacted {
  database: string;
  /** The last block that the private layers hold. No checkpoint can be made of an earlier one. */
  compacted_block: number | null;
  private_rows: number;
}

/** Folds a run's blocks up to `last` into private layers and drops them. The caller holds the writer lock. */
function compact(store: Store, run: RunRecord, last: number): Promise<Compacted> {
  return withLock(store, 'history', async (lock) => {
    let floor = await readFloor<PrivateState>(store);
    const first = floor ? floor.number + 1 : run.start_block;
    const top = await unbrokenTop(store, first, last, floor?.hash);
    if (top) {
      await assertUnpublished(store, run, floor);
      const folded = await mergePrivately(
        store,
        await foldPrivately(store, run.accounts, floor?.folded, first, top.number),
      );
      floor = { ...top, folded };
      await lock.assertHeld();
      await store.writeRecord('floor', floor);
    }
    const covered = (await historyPartitions(store)).filter(({ last_block }) => last_block <= (floor?.number ?? -1));
    await dropPartitions(
      store,
      'state_blocks',
      covered.map(({ range_start }) => range_start),
      lock,
    );
    await dropPrivateLayers(store, lock);
    const private_rows = totalRows(floor?.folded?.accounts.flatMap(({ layers }) => layers) ?? []);
    return { database: store.database, compacted_block: floor?.number ?? null, private_rows };
  });
}

async function assertUnpublished(store: Store, run: RunRecord, floor: Floor | undefined): Promise<void> {
  if ((floor && !floor.folded) || (await publishedFrom(store, run)).length > 0) {
    throw new RefusedError(
      'past_bootstrap',
      `The run in the database ${store.database} already has a checkpoint, whose continuations need the blocks after it. Go on with \`ingest\`, \`checkpoint --base\` and \`prune-source\`.`,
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
    let compacted = await compact(store, writer.run, stopBlock - 1);
    for (let written = 0; ; ) {
      const next = (compacted.compacted_block ?? startBlock - 1) + 1;
      if (next < stopBlock) await assertUnpublished(store, writer.run, await readFloor(store));
      const chunk = await advance(writer, {
        ...options,
        stopBlock: Math.min(next + chunkBlocks, stopBlock),
        progress: overall,
      });
      written += chunk.blocks_written;
      if (!chunk.unfinished) compacted = await compact(store, writer.run, stopBlock - 1);
      const unfinished = (compacted.compacted_block ?? -1) < stopBlock - 1;
      if (!unfinished || options.signal?.aborted)
        return { ...chunk, ...compacted, blocks_written: written, unfinished };
    }
  });
}
