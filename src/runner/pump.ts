import type { BlockRef, BlockState } from '../chain/block-state.js';
import { InputError, VerificationError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import type { Progress } from '../chain/progress.js';
import type { Source } from '../sources/source.js';
import { Batcher } from './batcher.js';
import { insertBlocks } from './block-rows.js';
import { classify } from './continuity.js';
import { forkError, storedBlocks } from './history.js';
import type { Writer } from './ingest.js';

export interface PumpOptions {
  stopBlock?: number;
  signal?: AbortSignal;
  progress: Progress;
}

/** A block this close to the source's head, or this recent where no head is known, is written at once. */
const HEAD_BLOCKS = 16;
const HEAD_SECONDS = 1800;
/** How often a writer asks the database whether it is still the owner. */
const OWNER_CHECK_MS = 2000;

/** Moves blocks from one stream of the source into the database, after `from`. Returns the last one written. */
export async function pump(
  writer: Writer,
  source: Source,
  from: BlockRef | undefined,
  { stopBlock, signal, progress }: PumpOptions,
): Promise<BlockRef | undefined> {
  const { store, run, lock } = writer;
  const startBlock = from ? from.number + 1 : run.start_block;
  if (stopBlock !== undefined && startBlock >= stopBlock) return from;

  const ended = new AbortController();
  const stop = AbortSignal.any([ended.signal, lock.signal, ...(signal ? [signal] : [])]);
  const partitionOf = (number: number): number => number - (number % run.partition_blocks);
  let head: number | undefined;
  let ownerChecked = performance.now();
  const batcher = new Batcher({
    partitionOf,
    isAtHead: (block) =>
      head === undefined ? Date.now() / 1000 - block.timestamp < HEAD_SECONDS : head - block.number < HEAD_BLOCKS,
    onError: () => ended.abort(),
    async write(blocks) {
      if (performance.now() - ownerChecked > OWNER_CHECK_MS) {
        await lock.assertHeld();
        ownerChecked = performance.now();
      }
      const last = (blocks.at(-1) as BlockState).number;
      await insertBlocks(store, blocks, {
        rangeStart: partitionOf(last),
        source: source.name,
        finality: source.finality,
      });
      const goal = stopBlock === undefined ? head : stopBlock - 1;
      progress.step({
        task: 'Ingesting',
        unit: 'blocks',
        done: last + 1 - run.start_block,
        total: goal === undefined ? undefined : Math.max(goal, last) + 1 - run.start_block,
        detail: `block ${last}${head === undefined ? '' : `, lag ${Math.max(head - last, 0)}`}`,
      });
    },
  });

  const { chain, accounts } = run;
  const onHead = (number: number): void => {
    head = Math.max(head ?? 0, number);
  };
  const request = { chain, accounts, packageBytes: writer.packageBytes, startBlock, stopBlock, progress, onHead };
  let top = from;
  try {
    for await (const block of source.blocks({ ...request, signal: stop })) {
      if (stop.aborted) break;
      const arrival = classify(block, top, startBlock);
      if (arrival === 'gap') throw gapError(source, top ? top.number + 1 : startBlock, block.number);
      if (arrival === 'parent_mismatch') throw parentMismatch(writer, block, top?.hash);
      if (arrival === 'repeat') {
        await batcher.finish();
        await assertSameBlock(writer, block);
        continue;
      }
      top = block;
      const full = batcher.add(block);
      if (full) await full;
      if (block.number + 1 === stopBlock) break;
    }
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    ended.abort();
    await batcher.finish();
  }
  lock.signal.throwIfAborted();
  if (!signal?.aborted && (stopBlock === undefined ? !top : top?.number !== stopBlock - 1)) {
    throw new InputError(
      'source_ended',
      `The ${source.name} source ended before block ${top ? top.number + 1 : startBlock}. The blocks before it are stored. Check the range and the endpoint, then run the command again.`,
    );
  }
  return top && { number: top.number, hash: top.hash };
}

function gapError(source: Source, expected: number, delivered: number): VerificationError {
  return new VerificationError(
    'gap',
    `The ${source.name} source skipped from block ${expected} to ${delivered}. The blocks before the gap are stored. Run the command again with a source that has block ${expected}.`,
  );
}

function parentMismatch({ store }: Writer, block: BlockState, stored: Hash | undefined): VerificationError {
  const previous = block.number - 1;
  const detail = `the source's block ${block.number} has the parent ${block.parentHash}, but block ${previous} is stored as ${stored}`;
  return forkError(store, previous, detail);
}

async function assertSameBlock({ store }: Writer, block: BlockState): Promise<void> {
  const other = (await storedBlocks(store, block.number, block.number)).find(({ hash }) => hash !== block.hash);
  if (other) {
    throw forkError(
      store,
      block.number,
      `the source's block ${block.number} is ${block.hash}, but ${other.hash} is stored`,
    );
  }
}
