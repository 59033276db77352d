import { LRUCache } from 'lru-cache';

const MIB = 2 ** 20;
/** What all caches of the process may hold together. */
export const CACHE_BUDGET_BYTES = 384 * MIB;

const caches: { calculatedSize: number; pop(): unknown }[] = [];

export const cachedBytes = (): number => caches.reduce((sum, cache) => sum + cache.calculatedSize, 0);

/**
 * A cache for the life of the process, within the one budget. When that is spent, the largest cache gives up its least
 * recently read entry. `mostMib` also bounds this cache alone. Where each new block makes entries useless, `idleMs` lets
 * those go that have not been read for so long, as others come.
 */
export class Cache<Value extends object | string> extends LRUCache<string, Value> {
  #purgedAt = 0;

  constructor(bytesOf: (value: Value) => number, mostMib = CACHE_BUDGET_BYTES / MIB, idleMs = 0) {
    const ageing = {
      ttl: idleMs,
      ttlResolution: idleMs / 10,
      updateAgeOnGet: true,
      allowStale: true,
      noDeleteOnStaleGet: true,
    };
    super({ maxSize: mostMib * MIB, sizeCalculation: bytesOf, ...(idleMs > 0 && ageing) });
    caches.push(this);
  }

  override set(key: string, value: Value): this {
    if (this.ttl > 0 && performance.now() - this.#purgedAt > this.ttl / 4) {
      this.#purgedAt = performance.now();
      this.purgeStale();
    }
    super.set(key, value);
    while (cachedBytes() > CACHE_BUDGET_BYTES) {
      caches.reduce((largest, cache) => (cache.calculatedSize > largest.calculatedSize ? cache : largest)).pop();
    }
    return this;
  }
}
