/** Blocks that the node may stop serving without a walk of the trie getting any closer. */
export const MAX_STALLS = 6;

/**
 * Tells a walk that converges from one that only chases changes, by the key space left unseen when a block is lost.
 * Gaining on the last block is no stall, but only a new best forgives the earlier ones, so the count cannot cycle.
 */
export class Stalls {
  #best = Number.POSITIVE_INFINITY;
  #last = Number.POSITIVE_INFINITY;
  #count = 0;

  areTooMany(unseen: number): boolean {
    if (unseen < this.#best) [this.#best, this.#count] = [unseen, 0];
    else if (unseen >= this.#last) this.#count++;
    this.#last = unseen;
    return this.#count >= MAX_STALLS;
  }
}
