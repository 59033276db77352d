import { setTimeout as sleep } from 'node:timers/promises';
import { assertRange } from '../chain/block-range.js';
import type { BlockRef } from '../chain/block-state.js';
import { codeOf } from '../chain/errors.js';
import { type Progress, SILENT } from '../chain/progress.js';
import { isOutage, serverErrorType } from '../store/database-error.js';
import type { Store } from '../store/store.js';
import { positionFields, runPosition } from './history.js';
import type { RunOptions } from './open-run.js';
import { rollBack } from './reorg.js';
import { type StreamOptions, streamBlocks } from './stream-blocks.js';
import { type Writer, withWriter } from './writer.js';

export interface AdvanceOptions extends Omit<StreamOptions, 'progress'> {
  /** How far back a source without finality is searched for the common ancestor of a fork. */
  reorgLookback?: number;
  /** Whether the stored blocks are known to have a rival, which no parent hash has shown yet. */
  isForked?: boolean;
  progress?: Progress;
  /** Told the block after which each stream begins. */
  onPosition?(number: number): void;
}

export interface IngestOptions extends RunOptions, Omit<AdvanceOptions, 'onPosition' | 'isForked'> {}

export interface IngestResult {
  database: string;
  last_block: number | null;
  last_hash: string | null;
  blocks_written: number;
  /** Whether a signal ended the run before its stop block. */
  unfinished: boolean;
}

/** A run with a stop block gives up on a database that stays away this long. A following run waits for ever. */
const OUTAGE_PATIENCE_MS = 600_000;
/** Forks or losses in a row, with no block gained, after which the node or the database is taken to be at fault. */
const FRUITLESS_SETBACKS = 8;

/** Streams the blocks that the database still lacks into it. */
export async function ingest(store: Store, options: IngestOptions): Promise<IngestResult> {
  assertRange(options);
  return withWriter(store, options, (writer) => advance(writer, options));
}

/** Takes a run to its stop block, or follows the chain, through reorganizations and outages of the database. */
export async function advance(writer: Writer, options: AdvanceOptions): Promise<IngestResult> {
  const { store, run } = writer;
  const { source, signal, progress = SILENT } = options;
  let written = 0;
  let highest = -1;
  let setbacks = 0;
  let downSince: number | undefined;
  const onBatch: StreamOptions['onBatch'] = (activity, blocks) => {
    written += blocks;
    downSince = undefined;
    if (activity.last_block > highest) [highest, setbacks] = [activity.last_block, 0];
    options.onBatch?.(activity, blocks);
  };
  const step = async (recovering: boolean, forked: boolean): Promise<BlockRef | undefined> => {
    if (recovering) await writer.assertCurrent();
    if (forked) {
      await rollBack(writer, source, { lookback: options.reorgLookback, signal, progress }).catch((error) => {
        if (!signal?.aborted) throw error;
      });
    }
    const position = await runPosition(store, run);
    options.onPosition?.(position?.number ?? run.start_block - 1);
    return streamBlocks(writer, position, { ...options, progress, onBatch });
  };
  for (let forked = options.isForked === true; ; ) {
    try {
      const top = await step(downSince !== undefined, forked);
      const unfinished = options.stopBlock !== undefined && (top?.number ?? -1) < options.stopBlock - 1;
      if (unfinished) progress.note('The run was stopped before its last block. Repeat the command to resume it.');
      return { database: store.database, ...positionFields(top), blocks_written: written, unfinished };
    } catch (error) {
      forked = codeOf(error) === 'fork' && source.canonicalHash !== undefined && ++setbacks <= FRUITLESS_SETBACKS;
      if (forked) continue;
      if (codeOf(error) === 'lost_blocks' && ++setbacks <= FRUITLESS_SETBACKS) {
        await writer.assertCurrent();
        progress.note('The database has lost blocks that it had stored. The run fetches them again.');
        continue;
      }
      if (serverErrorType(error)?.startsWith('UNKNOWN_')) await writer.assertCurrent();
      if (!isOutage(error) || signal?.aborted) throw error;
      if (downSince === undefined) progress.note(`${error.message.replace(/\. Check .*/, '.')} The run waits for it.`);
      downSince ??= Date.now();
      const waited = Date.now() - downSince;
      if (options.stopBlock !== undefined && waited > OUTAGE_PATIENCE_MS) throw error;
      await sleep(Math.min(100 + waited / 2, 5000), undefined, { signal }).catch(() => {});
    }
  }
}
