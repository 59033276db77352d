import { setImmediate as turn } from 'node:timers/promises';

/** How long a group's place is kept for its next items. */
const RETURN_MS = 5;

interface Waiting<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

type Batch<Item, Result> = readonly Waiting<Item, Result>[];

export interface BatchOptions<Item, Result> {
  /** Gives one result for each item, in their order. */
  load(items: readonly Item[]): Promise<Result[]>;
  /** How many loads may run before items wait for one to end. A full batch never waits. */
  atOnce: number;
  /** Items are spread evenly over the loads, but this many are not worth splitting. */
  least: number;
  size: number;
  /** Whether a failure would be that of any batch. After another kind, each item is loaded by itself. */
  isGeneral(error: unknown): boolean;
}

/**
 * Lets the items that are waiting share one load. While a place is free, none waits for company. Callers that have had
 * to queue go on as groups that take turns: this thread works on the results of one while the load of another runs.
 */
export class Batcher<Item, Result> {
  readonly #waiting: Waiting<Item, Result>[] = [];
  readonly #running = new Set<Batch<Item, Result>>();
  #lastTurn: Promise<void> = Promise.resolve();
  #onItem: (() => void) | undefined;

  constructor(private readonly options: BatchOptions<Item, Result>) {}

  run(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      const count = this.#waiting.push({ item, resolve, reject });
      this.#onItem?.();
      // The requests that arrived together are all taken up before this.
      if (count === 1 || count === this.options.size) setImmediate(() => this.#start(false));
    });
  }

  /** How many items a load takes now. */
  #share(): number {
    const { atOnce, least, size } = this.options;
    const all = [...this.#running].reduce((sum, batch) => sum + batch.length, this.#waiting.length);
    return Math.min(Math.max(Math.ceil(all / atOnce), least), size);
  }

  #start(haveQueued: boolean): void {
    const { atOnce, size } = this.options;
    const share = this.#share();
    while (this.#waiting.length >= (this.#running.size < atOnce ? 1 : size)) {
      const batch = this.#waiting.splice(0, share);
      this.#running.add(batch);
      void this.#load(batch).then((settle) => {
        if (haveQueued) this.#lastTurn = this.#lastTurn.then(() => this.#takeTurn(batch, settle));
        else {
          settle();
          this.#free(batch);
        }
      });
    }
  }

  #free(batch: Batch<Item, Result>): void {
    this.#running.delete(batch);
    this.#start(true);
  }

  /** Gives the function that hands the outcome to the callers. */
  async #load(batch: Batch<Item, Result>): Promise<() => void> {
    try {
      const results = await this.options.load(batch.map(({ item }) => item));
      return () => batch.forEach(({ resolve }, at) => void resolve(results[at] as Result));
    } catch (error) {
      if (batch.length === 1 || this.options.isGeneral(error))
        return () => batch.forEach(({ reject }) => void reject(error));
      return () => batch.forEach((waiting) => void this.#load([waiting]).then((settle) => settle()));
    }
  }

  /** The next turn begins only once this group's next load is on its way, or else the groups would fall into step. */
  async #takeTurn(batch: Batch<Item, Result>, settle: () => void): Promise<void> {
    const wanted = Math.min(this.#waiting.length + batch.length, this.#share());
    settle();
    await turn();
    await new Promise<void>((goOn) => {
      this.#onItem = () => this.#waiting.length >= wanted && goOn();
      this.#onItem();
      setTimeout(goOn, RETURN_MS);
    });
    this.#free(batch);
    await turn();
  }
}
