import { inPieces } from '../../chain/collections.js';
import type { Address } from '../../chain/hex.js';
import type { StorageOverlay } from '../../state/storage-overlay.js';
import { leafCache, StorageTrie } from '../../state/storage-trie.js';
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
  #loading: Promise<void> = Promise.resolve();

  constructor(private readonly signal: AbortSignal) {}

  note(address: Address, overlay: StorageOverlay): void {
    const { slotCount } = overlay.summary;
    if (slotCount < LEAST_SLOTS) return;
    const [before, due] = [this.#writes.get(address) ?? 0, slotCount / SLOTS_PER_WRITE];
    const writes = before + overlay.writeCount;
    this.#writes.set(address, writes < due ? writes : Number.POSITIVE_INFINITY);
    // A failure comes again for the block that needs the bucket.
    if (before < due && writes >= due)
      this.#loading = this.#loading.then(() => this.#load(address, overlay)).catch(() => {});
  }

  async #load(address: Address, overlay: StorageOverlay): Promise<void> {
    if (leafCache.calculatedSize + overlay.summary.slotCount * LEAF_BYTES > 0.75 * leafCache.maxSize) return;
    const trie = new StorageTrie(address, overlay);
    for (const piece of inPieces((await trie.table()).buckets(), BUCKETS_PER_READ)) {
      if (!this.signal.aborted) await trie.buckets(piece);
    }
  }
}
