import type { BlockRef, BlockState } from '../chain/block-state.js';
import { InputError, VerificationError } from '../chain/errors.js';
import type { Progress } from '../chain/progress.js';
import { abortScope } from '../chain/scope.js';
import type { Source } from '../sources/source.js';
import { assertRoom } from '../store/budget.js';
import { type Activity, Meter } from './activity.js';
import { Batcher, type BatchSink } from './batcher.js';
import { insertRows } from './block-rows.js';
import { assertStored, forkError, storedBlocks } from './history.js';
import type { Writer } from './writer.js';

export interface StreamOptions {
  source: Source;
  /** Exclusive. Without it the run follows the chain, or ends with its files. */
  stopBlock?: number;
  /** Aborting it ends the run cleanly, after the batch in hand. */
  signal?: AbortSignal;
  progress: Progress;
  /** Called after each batch is durable. */
  onBatch?(activity: Activity, blocks: number): void;
}

/** A block this close to the source's head, or this recent where no head is known, is written at once. */
const HEAD_BLOCKS = 16;
const HEAD_SECONDS = 1800;
/** How often a writer records its activity and checks that the run is still its own. */
const CHECK_IN_MS = 3000;

/** Moves blocks from one stream of the source into the database, after `from`. Returns the last one written. */
export async function streamBlocks(
  writer: Writer,
  from: BlockRef | undefined,
  options: StreamOptions,
): Promise<BlockRef | undefined> {
  const { run, lock, packageBytes } = writer;
  const { source, stopBlock, signal, progress } = options;
  const startBlock = from ? from.number + 1 : run.start_block;
  if (signal?.aborted || (stopBlock !== undefined && startBlock >= stopBlock)) return from;

  const { signal: stop, end } = abortScope(lock.signal, signal);
  const meter = new Meter(source.name, startBlock, stopBlock);
  let confirmed = from?.number ?? startBlock;
  // A database that is put back to an older copy between two batches fails no request.
  const confirm = async (last: number): Promise<void> => {
    await assertStored(writer.store, confirmed, last);
    confirmed = last;
  };
  const batcher = new Batcher({ ...blockSink(writer, meter, confirm, options), onError: () => end() });
  const onHead = (number: number): void => {
    meter.head = Math.max(meter.head ?? 0, number);
  };
  const request = { chain: run.chain, accounts: run.accounts, packageBytes, startBlock, stopBlock, progress, onHead };
  let top = from;
  let next = startBlock;
  try {
    for await (const block of source.blocks({ ...request, signal: stop })) {
      if (stop.aborted) break;
      if (block.number > next) throw gapError(source, next, block.number);
      if (block.number < next) {
        await batcher.finish();
        await assertSameBlock(writer, block);
        continue;
      }
      if (top && block.parentHash !== top.hash) throw parentMismatch(writer, block, top);
      top = block;
      next++;
      const full = batcher.add(block);
      if (full) await full;
      if (next === stopBlock) break;
    }
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    end();
    await batcher.finish();
  }
  lock.signal.throwIfAborted();
  if (top && !signal?.aborted) await confirm(top.number);
  if (!signal?.aborted && (stopBlock === undefined ? !top : next !== stopBlock)) {
    throw new InputError(
      'source_ended',
      `The ${source.name} source ended before block ${next}. The blocks before it are stored. Check the range and the endpoint, then run the command again.`,
    );
  }
  return top && { number: top.number, hash: top.hash };
}

function blockSink(
  writer: Writer,
  meter: Meter,
  confirm: (last: number) => Promise<void>,
  { source, progress, onBatch }: StreamOptions,
): Omit<BatchSink, 'onError'> {
  const { store, run, lock } = writer;
  let checkedIn = Number.NEGATIVE_INFINITY;
  return {
    labels: { source: source.name, finality: source.finality },
    partitionOf: (number) => number - (number % run.partition_blocks),
    isAtHead: ({ number, timestamp }) =>
      meter.head === undefined ? Date.now() / 1000 - timestamp < HEAD_SECONDS : meter.head - number < HEAD_BLOCKS,
    async write({ rows, count, bytes, last }) {
      await assertRoom(store, bytes, { isHistory: true });
      lock.assertHeldLocally();
      await writer.save();
      await insertRows(store, rows.bytes);
      const activity = meter.measure(last);
      onBatch?.(activity, count);
      progress.step({
        task: 'Ingesting',
        unit: 'blocks',
        done: last.number + 1 - run.start_block,
        total: meter.goal === undefined ? undefined : Math.max(meter.goal, last.number) + 1 - run.start_block,
        secondsLeft: activity.seconds_left ?? undefined,
        detail: `block ${last.number}, lag ${activity.lag_blocks === null ? '' : `${activity.lag_blocks} blocks, `}${activity.lag_seconds} s`,
      });
      if (performance.now() - checkedIn > CHECK_IN_MS) {
        await writer.assertCurrent();
        await confirm(last.number);
        await store.writeRecord('activity', activity);
        checkedIn = performance.now();
      }
    },
  };
}

function gapError(source: Source, expected: number, delivered: number): VerificationError {
  return new VerificationError(
    'gap',
    `The ${source.name} source skipped from block ${expected} to ${delivered}. The blocks before the gap are stored. Run the command again with a source that has block ${expected}.`,
  );
}

function parentMismatch({ store }: Writer, block: BlockState, top: BlockRef): VerificationError {
  const detail = `the source's block ${block.number} has the parent ${block.parentHash}, but block ${top.number} is stored as ${top.hash}`;
  return forkError(store, top.number, detail);
}

async function assertSameBlock({ store }: Writer, { number, hash }: BlockState): Promise<void> {
  const other = (await storedBlocks(store, number, number)).find((stored) => stored.hash !== hash);
  if (other) throw forkError(store, number, `the source's block ${number} is ${hash}, but ${other.hash} is stored`);
}
