import type { BlockRef } from '../chain/block-state.js';
import { InputError } from '../chain/errors.js';
import { type Progress, SILENT } from '../chain/progress.js';
import type { Source } from '../sources/source.js';
import { type Lock, withLock } from '../store/lock.js';
import { takeOwnership } from '../store/owner.js';
import { ensureSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { runPosition } from './history.js';
import { type OpenRun, planRun, type RunOptions, saveRun } from './open-run.js';
import { pump } from './pump.js';

export interface IngestOptions extends RunOptions {
  source: Source;
  /** Exclusive. Without it the run follows the chain, or ends with its files. */
  stopBlock?: number;
  /** Aborting it ends the run cleanly, after the batch in hand. */
  signal?: AbortSignal;
  progress?: Progress;
}

export interface IngestResult {
  database: string;
  last_block: number | null;
  last_hash: string | null;
  blocks_written: number;
}

/** A run whose writer lock is held. */
export interface Writer extends OpenRun {
  store: Store;
  lock: Lock;
}

/** Starts, resumes or adopts the run, and calls `work` as its only writer. */
export async function withWriter<T>(
  store: Store,
  options: RunOptions,
  work: (writer: Writer) => Promise<T>,
): Promise<T> {
  await ensureSchema(store);
  if (options.adopt) {
    await planRun(store, options);
    await takeOwnership(store);
  }
  return withLock(store, 'writer', async (lock) => {
    const { unsaved, ...open } = await planRun(store, options);
    if (unsaved) await saveRun(store, open);
    return work({ ...open, store, lock });
  });
}

/** Streams the blocks that the database still lacks into it. */
export async function ingest(store: Store, options: IngestOptions): Promise<IngestResult> {
  const { source, startBlock, stopBlock, signal, progress = SILENT } = options;
  if (stopBlock !== undefined && stopBlock <= startBlock) {
    throw new InputError(
      'bad_range',
      `--stop-block is exclusive, so ${stopBlock} must be above --start-block ${startBlock}.`,
    );
  }
  return withWriter(store, options, async (writer) => {
    const from = await runPosition(store, writer.run);
    const top = await pump(writer, source, from, { stopBlock, signal, progress });
    return describePosition(store, top, (top?.number ?? startBlock - 1) - (from?.number ?? startBlock - 1));
  });
}

export function describePosition(store: Store, top: BlockRef | undefined, written: number): IngestResult {
  return {
    database: store.database,
    last_block: top?.number ?? null,
    last_hash: top?.hash ?? null,
    blocks_written: Math.max(written, 0),
  };
}
