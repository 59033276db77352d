import { InputError } from '../chain/errors.js';
import { advance, type IngestOptions } from '../runner/ingest.js';
import { withWriter } from '../runner/writer.js';
import type { Store } from '../store/store.js';

const STALL_MS = 3000;

/** A run that goes on in the background: to its stop block, or else following the chain. */
export class LiveRun {
  readonly #stop = new AbortController();
  readonly #done: Promise<void>;
  #position = Number.NEGATIVE_INFINITY;
  #wake: () => void = () => {};
  /** What ended the run, once it has ended. */
  ended: { error: unknown } | undefined;

  constructor(store: Store, options: IngestOptions & { signal: AbortSignal }, isForked = false) {
    const moveTo = (number: number): void => {
      this.#position = number;
      this.#wake();
    };
    const onBatch: IngestOptions['onBatch'] = (activity, blocks) => {
      options.onBatch?.(activity, blocks);
      moveTo(activity.last_block);
    };
    this.#done = withWriter(store, options, async (writer) => {
      await advance(writer, {
        ...options,
        isForked,
        onBatch,
        onPosition: moveTo,
        signal: AbortSignal.any([options.signal, this.#stop.signal]),
      });
      options.signal.throwIfAborted();
      if (options.stopBlock !== undefined) return;
      throw new InputError('source_ended', `The ${options.source.name} source has ended, so it cannot be followed.`);
    }).catch((error) => {
      this.ended = { error };
      this.#wake();
    });
  }

  /** The block that the run needs next. */
  get next(): number {
    return this.#position + 1;
  }

  /**
   * Waits until a block is durable, or throws what ended the run. One caller waits at a time.
   * `onStall` gets the awaited block and how long none has come, every few seconds, and may throw.
   */
  async reach(number: number, onStall: (next: number, waitedMs: number) => Promise<void>): Promise<void> {
    for (let since = performance.now(); this.#position < number; ) {
      if (this.ended) throw this.ended.error;
      const stalled = await new Promise<boolean>((resolve) => {
        const timer = setTimeout(resolve, STALL_MS, true);
        this.#wake = () => {
          clearTimeout(timer);
          resolve(false);
        };
      });
      if (!stalled) since = performance.now();
      else if (Number.isFinite(this.next)) await onStall(this.next, performance.now() - since);
    }
  }

  stop(): Promise<void> {
    this.#stop.abort();
    return this.#done;
  }
}
