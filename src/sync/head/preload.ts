import { inPieces } from '../../chain/collections.js';
import type { Address } from '../../chain/hex.js';
import type { StorageOverlay } from '../../state/storage-overlay.js';
import { leafCache, StorageTrie, tableOf } from '../../state/storage-trie.js';
import { LEAF_BYTES } from '../../trie/leaves.js';

/** By so many writes, an account's reads of single buckets have cost a tenth of what all of it would in one scan. */
const SLOTS_PER_WRITE = 5000;
/** A smaller account is in the cache after a few blocks anyway. */
const LEAST_SLOTS = 20_000;
/** Each piece is hashed on this thread, in a few milliseconds. */
const BUCKETS_PER_READ = 24;

/** Reads a busy account into the cache once, beside the blocks, if it fits. Each block would otherwise wait for its buckets. */
export class Preloader {
  readonly #writes = new Map<Address, number>();
  /** Of the accounts that are being read. A bucket of an older overlay would only take room. */
  readonly #newest = new Map<Address, StorageOverlay>();
  #loading: Promise<void> = Promise.resolve();

  constructor(private readonly signal: AbortSignal) {}

  note(address: Address, overlay: StorageOverlay): void {
    const { slotCount } = overlay.summary;
    if (slotCount < LEAST_SLOTS) return;
    const [before, due] = [this.#writes.get(address) ?? 0, slotCount / SLOTS_PER_WRITE];
    const writes = before + overlay.writeCount;
    this.#writes.set(address, writes < due ? writes : Number.POSITIVE_INFINITY);
    const isDue = before < due && writes >= due;
    if (isDue || this.#newest.has(address)) this.#newest.set(address, overlay);
    // A failure comes again for the block that needs the bucket.
    if (isDue) this.#loading = this.#loading.then(() => this.#load(address)).catch(() => {});
  }

  async #load(address: Address): Promise<void> {
    const newest = (): StorageOverlay => this.#newest.get(address) as StorageOverlay;
    try {
      if (leafCache.calculatedSize + newest().summary.slotCount * LEAF_BYTES > 0.75 * leafCache.maxSize) return;
      for (const piece of inPieces((await tableOf(newest())).buckets(), BUCKETS_PER_READ)) {
        if (!this.signal.aborted) await new StorageTrie(address, newest()).buckets(piece);
      }
    } finally {
      this.#newest.delete(address);
    }
  }
}
