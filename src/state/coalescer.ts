/** Lets concurrent callers share one load. Neither its result nor its failure is remembered. */
export class Coalescer<Key, Value> {
  readonly #running = new Map<Key, Promise<Value>>();

  run(key: Key, load: () => Promise<Value>): Promise<Value> {
    let running = this.#running.get(key);
    if (!running) {
      running = load().finally(() => this.#running.delete(key));
      this.#running.set(key, running);
    }
    return running;
  }
}
