import { availableParallelism } from 'node:os';
import { InputError } from '../chain/errors.js';
import { type Hash, quote } from '../chain/hex.js';
import { threadPool } from '../disk/threads.js';
import type { Slice, SliceOutcome } from './miner-worker.js';

const THREADS = availableParallelism();
/** The most takes about a tenth of a second, which is how long a find or an abort may wait to be noticed. */
const SLICE_HASHES = { least: 2 ** 13, most: 2 ** 19 };

/** Apart from the kernel's pool, so that a long search never holds up a checkpoint. */
const pool = threadPool<Slice, SliceOutcome>('dist/trie/miner-worker.js', {
  minThreads: 1,
  maxThreads: THREADS,
  idleTimeout: 60_000,
});

/**
 * Searches on all cores for slots whose hashes begin with given nibbles. Each hash is tried against all prefixes, so a
 * set costs little more than its longest member: 16^length hashes on average.
 *
 * @example
 * const miner = new Miner(signal, (prefix, slot) => console.log(prefix, slot));
 * miner.want(['ab', 'c0ffee']);
 * while (miner.isSearching) await miner.nextSlice();
 */
export class Miner {
  /** Computed so far. */
  hashes = 0;
  readonly #slices = new Set<Promise<void>>();
  #wanted = new Set<string>();
  #failure: Error | undefined;

  constructor(
    private readonly signal: AbortSignal,
    private readonly onFound: (prefix: string, slot: Hash) => void,
  ) {}

  get isSearching(): boolean {
    return this.#wanted.size > 0;
  }

  /** Replaces what is searched for. The search goes on by itself until each prefix has been reported once. */
  want(prefixes: readonly string[]): void {
    const bad = prefixes.find((prefix) => !/^[0-9a-f]{0,15}$/.test(prefix));
    if (bad !== undefined) {
      throw new InputError('bad_prefix', `${quote(bad)} is not a prefix: expected up to 15 lower-case hex digits.`);
    }
    this.#wanted = new Set(prefixes);
    this.#fill();
  }

  /** Waits for a thread to report. Throws if the search was aborted or has failed. */
  async nextSlice(): Promise<void> {
    if (this.#slices.size > 0) await Promise.race(this.#slices);
    this.signal.throwIfAborted();
    if (this.#failure) throw this.#failure;
  }

  async stop(): Promise<void> {
    this.#wanted.clear();
    await Promise.all(this.#slices);
  }

  #fill(): void {
    while (this.isSearching && this.#slices.size < THREADS && !this.signal.aborted && !this.#failure) {
      const prefixes = [...this.#wanted];
      // A slice ends soon after its easiest prefixes are likely hit, so that they do not wait for the hard ones.
      const shortest = prefixes.reduce((least, { length }) => Math.min(least, length), Number.POSITIVE_INFINITY);
      const hashes = Math.min(Math.max(4 * 16 ** shortest, SLICE_HASHES.least), SLICE_HASHES.most);
      const slice: Promise<void> = pool
        .run({ prefixes, hashes })
        .then((outcome) => {
          this.hashes += outcome.hashes;
          for (const [prefix, slot] of outcome.found) if (this.#wanted.delete(prefix)) this.onFound(prefix, slot);
        })
        .catch((error: Error) => {
          this.#failure = error;
        })
        .finally(() => {
          this.#slices.delete(slice);
          this.#fill();
        });
      this.#slices.add(slice);
    }
  }
}
