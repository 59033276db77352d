import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises';

interface Waiting<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export interface BatchOptions<Item, Result> {
  /** Gives one result for each item, in their order. */
  load(items: readonly Item[]): Promise<Result[]>;
  /** How many loads may run before items wait for one to end. A full batch never waits. */
  atOnce: number;
  size: number;
  /** Whether a failure would be that of any batch. After another kind, each item is loaded by itself. */
  isGeneral(error: unknown): boolean;
}

/** Lets the items that are waiting share one load. None waits for company: only for a load that is running already. */
export class Batcher<Item, Result> {
  readonly #waiting: Waiting<Item, Result>[] = [];
  #running = 0;

  constructor(private readonly options: BatchOptions<Item, Result>) {}

  run(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      const count = this.#waiting.push({ item, resolve, reject });
      // The requests that arrived together are all taken up before this.
      if (count === 1 || count === this.options.size) setImmediate(() => this.#start());
    });
  }

  #start(): void {
    const { atOnce, size } = this.options;
    while (this.#waiting.length >= (this.#running < atOnce ? 1 : size)) {
      this.#running++;
      void this.#load(this.#waiting.splice(0, size), () => {
        this.#running--;
        this.#start();
      });
    }
  }

  async #load(batch: readonly Waiting<Item, Result>[], onEnd?: () => void): Promise<void> {
    try {
      const results = await this.options.load(batch.map(({ item }) => item)).finally(onEnd);
      // The next load is sent first, so that it runs while the callers work on these results.
      // ClickHouse's client sends from a timer. By the next turn it has set that, and timers fire in order.
      if (this.#running > 0) await turn().then(() => sleep(0));
      for (const [at, { resolve }] of batch.entries()) resolve(results[at] as Result);
    } catch (error) {
      const isFinal = batch.length === 1 || this.options.isGeneral(error);
      for (const waiting of batch) {
        if (isFinal) waiting.reject(error);
        else void this.#load([waiting]);
      }
    }
  }
}
