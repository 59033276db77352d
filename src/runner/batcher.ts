import { type BlockState, blockBytes } from '../chain/block-state.js';
import { BlockRows, type RowLabels } from './block-rows.js';

const FULL_BYTES = 24 << 20;
/** While the run is behind, a batch that is not full waits this long for more blocks. */
const LINGER_MS = 1000;
/** At the head a block waits only for others that arrived with it, and for a pause that bounds the rate of new parts. */
const GATHER_MS = 2;
const PAUSE_MS = 50;

export interface Batch {
  rows: BlockRows;
  count: number;
  /** The sum of `blockBytes`. */
  bytes: number;
  last: BlockState;
}

export interface BatchSink {
  labels: Omit<RowLabels, 'rangeStart'>;
  /** The first block of the partition that holds a block. A batch never crosses partitions. */
  partitionOf(number: number): number;
  isAtHead(block: BlockState): boolean;
  /** Once it has succeeded, the memory of the rows goes to a later batch. */
  write(batch: Batch): Promise<void>;
  /** Called once, with the first write that fails. No later batch is written. */
  onError(error: unknown): void;
}

/** Gathers blocks while the batch before is being written, so it never holds more than two batches. */
export class Batcher {
  #batch: Batch | undefined;
  readonly #spareMemory: Buffer[] = [];
  #writing: Promise<void> = Promise.resolve();
  #lastWrite = 0;
  #timer: NodeJS.Timeout | undefined;
  #due = Number.POSITIVE_INFINITY;
  #failure: { error: unknown } | undefined;

  constructor(private readonly sink: BatchSink) {}

  /** Takes the next block. When it returns a promise, the caller must wait for that before adding another. */
  add(block: BlockState): Promise<void> | undefined {
    const rangeStart = this.sink.partitionOf(block.number);
    this.#batch ??= {
      rows: new BlockRows({ ...this.sink.labels, rangeStart }, this.#spareMemory.pop()),
      count: 0,
      bytes: 0,
      last: block,
    };
    const batch = this.#batch;
    batch.rows.add(block);
    batch.count++;
    batch.bytes += blockBytes(block);
    batch.last = block;
    const endsPartition = this.sink.partitionOf(block.number + 1) !== rangeStart;
    if (endsPartition || batch.bytes >= FULL_BYTES) return this.#dispatch();
    if (this.sink.isAtHead(block)) this.#schedule(Math.max(GATHER_MS, this.#lastWrite + PAUSE_MS - performance.now()));
    else if (batch.count === 1) this.#schedule(LINGER_MS);
    return undefined;
  }

  /** Writes what is left, and throws if any write failed. */
  async finish(): Promise<void> {
    await this.#dispatch();
    await this.#writing;
    if (this.#failure) throw this.#failure.error;
  }

  #schedule(delay: number): void {
    const due = performance.now() + delay;
    if (due >= this.#due) return;
    clearTimeout(this.#timer);
    this.#due = due;
    this.#timer = setTimeout(() => void this.#dispatch(), delay);
  }

  /** Waits out the write in flight, then starts one with everything gathered by then. */
  async #dispatch(): Promise<void> {
    for (let awaited: Promise<void> | undefined; awaited !== this.#writing; ) {
      awaited = this.#writing;
      await awaited;
    }
    clearTimeout(this.#timer);
    this.#due = Number.POSITIVE_INFINITY;
    const batch = this.#batch;
    this.#batch = undefined;
    if (!batch || this.#failure) return;
    this.#lastWrite = performance.now();
    this.#writing = this.sink.write(batch).then(
      () => void this.#spareMemory.push(batch.rows.memory),
      (error) => {
        this.#failure = { error };
        this.sink.onError(error);
      },
    );
  }
}
