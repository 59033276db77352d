import { getOrAdd } from '../../chain/collections.js';
import type { Address, Hash } from '../../chain/hex.js';
import type { Need } from '../../onboard/partial/hint.js';
import { MAX_PARTIAL_SLOTS, type ProvenAccount } from '../../proofs/account-proof.js';

/** What has not been read for this long is forgotten. */
export const UNUSED_MS = 24 * 3600_000;
export const MAX_LEARNED_ACCOUNTS = 1000;
/** Beyond this the least recently read slots go, which leaves room for what the calls need next. */
export const KEPT_SLOTS = MAX_PARTIAL_SLOTS / 2;

/** The slots of partial accounts and the learned accounts, each with the time of its last use. It reads no clock. */
export class Watchlist {
  readonly #slots = new Map<Address, Map<Hash, number>>();
  #slotCount = 0;
  readonly learned: Map<Address, number>;

  constructor(learned: Record<Address, number> = {}) {
    this.learned = new Map(Object.entries(learned) as [Address, number][]);
  }

  slotsOf(address: Address): Hash[] {
    return [...(this.#slots.get(address)?.keys() ?? [])];
  }

  /** Takes up the slots that a checkpoint has. Their last use is not recorded, so it counts as now. */
  resume(accounts: readonly ProvenAccount[], now: number): void {
    for (const { address, slots } of accounts) {
      for (const slot of slots?.keys() ?? [])
        if (!this.#slots.get(address)?.has(slot)) this.use({ address, slot }, now);
    }
  }

  use({ address, slot }: Need, now: number): void {
    if (!slot) return;
    const slots = getOrAdd(this.#slots, address, () => new Map());
    if (!slots.has(slot)) this.#slotCount++;
    slots.set(slot, now);
  }

  /** Notes a client's read. Says whether that has added anything, which past the limits it does not. */
  learn(need: Need, isHeld: boolean, now: number): boolean {
    const { address, slot } = need;
    const isWatched = slot !== undefined && this.#slots.get(address)?.has(slot) === true;
    if (isHeld) {
      if (this.learned.has(address)) this.learned.set(address, now);
      if (isWatched) this.use(need, now);
      return false;
    }
    const isNew = !this.learned.has(address) || (slot !== undefined && !isWatched);
    // What is added until the next checkpoint pushes as much out then.
    if (this.learned.size >= 2 * MAX_LEARNED_ACCOUNTS || this.#slotCount >= 2 * KEPT_SLOTS) return false;
    this.learned.set(address, now);
    this.use(need, now);
    return isNew;
  }

  /** Drops the learned accounts that are long unused, and the least recently used above the limit. */
  forgetAccounts(now: number): void {
    const newestFirst = [...this.learned].sort(([, a], [, b]) => b - a);
    for (const [at, [address, used]] of newestFirst.entries())
      if (at >= MAX_LEARNED_ACCOUNTS || now - used > UNUSED_MS) this.learned.delete(address);
  }

  /** The same for slots, and drops those of all but the `partial` accounts. One that was used at `spared` stays. */
  forgetSlots(partial: readonly Address[], now: number, spared: number): void {
    const kept = new Set(partial);
    const all = [...this.#slots].flatMap(([address, slots]) =>
      kept.has(address) ? Array.from(slots, ([slot, used]) => ({ address, slot, used })) : [],
    );
    this.#slots.clear();
    this.#slotCount = 0;
    for (const [at, { used, ...need }] of all.sort((a, b) => b.used - a.used).entries())
      if (used === spared || (at < KEPT_SLOTS && now - used <= UNUSED_MS)) this.use(need, used);
  }
}
