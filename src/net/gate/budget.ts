/**
 * Bytes fetched and not yet taken by the runner. It never makes anyone wait: a reader asks whether it is full, and
 * must go on regardless when its consumer has nothing else to take.
 */
export class Budget {
  #held = 0;
  readonly #watchers = new Set<() => void>();

  constructor(readonly limit: number) {}

  get held(): number {
    return this.#held;
  }

  get isFull(): boolean {
    return this.#held >= this.limit;
  }

  hold(bytes: number): void {
    this.#held += bytes;
  }

  release(bytes: number): void {
    const wasFull = this.isFull;
    this.#held -= bytes;
    if (wasFull && !this.isFull) for (const watcher of this.#watchers) watcher();
  }

  /** Calls `onRoom` whenever a full budget has room again, until the returned function is called. */
  watch(onRoom: () => void): () => void {
    this.#watchers.add(onRoom);
    return () => this.#watchers.delete(onRoom);
  }
}

/** Shared by every source in the process. */
export const READ_AHEAD: Budget = new Budget(128 * 2 ** 20);
