import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { Entry } from '../../catalog/entries.js';
import type { Checkpoint } from '../../catalog/manifest.js';
import { type Lease, leaseEndedError, releaseLeases, withEndedLease } from '../../catalog/pin.js';
import type { Store } from '../../store/store.js';
import { hold } from './hold.js';

/** A lease that is forgotten still runs to its end, and a later read takes another. */
const REMEMBERED = 100_000;
/** How long the served checkpoint outlives a killed server if nobody has read it. */
const UNREAD_MS = 60_000;
const RETRY_MS = 1000;

interface Held {
  lease: Lease;
  /** On this process's clock, and never later than the database has it. */
  endsAt: number;
  /** When the last read stops counting. */
  wantedUntil: number;
  writing: boolean;
}

/** Keeps checkpoints for a fixed time after each read. Only `take` waits for the database. */
export class ReadLeases {
  readonly #holder = randomBytes(8).toString('hex');
  readonly #held = new LRUCache<string, Held>({ max: REMEMBERED });
  readonly #taking = new Set<Promise<void>>();
  /** Leases whose last write has failed or is on its way. */
  readonly #behind = new Set<Held>();
  /** The checkpoints that went when their leases ended early, by id, block number and block hash. */
  readonly #ended = new LRUCache<string | number, string>({ maxSize: 3 * REMEMBERED, sizeCalculation: () => 1 });
  #retryAt = 0;

  constructor(
    private readonly store: Store,
    private readonly durationMs: number,
  ) {}

  /** Forgets a lease that has run out, and tells whether it did. */
  lapse(id: string): boolean {
    return (this.#held.get(id)?.endsAt ?? Number.POSITIVE_INFINITY) <= Date.now() && this.#held.delete(id);
  }

  async take(checkpoint: Checkpoint): Promise<void> {
    if (!this.lapse(checkpoint.snapshot_id) && this.#held.has(checkpoint.snapshot_id)) return;
    const [now, seconds] = [Date.now(), padded(Math.min(UNREAD_MS, this.durationMs))];
    const taking = hold(this.store, checkpoint, { purpose: 'serve', seconds, holder: this.#holder }).then((lease) => {
      this.#held.set(checkpoint.snapshot_id, { lease, endsAt: endOf(now, seconds), wantedUntil: 0, writing: false });
    });
    this.#taking.add(taking);
    await taking.finally(() => this.#taking.delete(taking));
  }

  read(id: string): void {
    const held = this.#held.get(id);
    if (!held) return;
    held.wantedUntil = Date.now() + this.durationMs;
    this.#extend(held, held.wantedUntil);
  }

  /** To be called now and then: keeps the served checkpoint, and repeats the writes that failed. */
  tend(servedId: string): void {
    const served = this.#held.get(servedId);
    if (served) this.#extend(served, Date.now() + Math.min(UNREAD_MS, this.durationMs));
    for (const held of this.#behind) {
      if (held.wantedUntil > Math.max(held.endsAt, Date.now())) this.#extend(held, held.wantedUntil);
      else this.#behind.delete(held);
    }
  }

  /** Lets go of checkpoints that have been pruned, and remembers those whose leases were ended for it. */
  async notePruned(gone: readonly Entry[]): Promise<void> {
    const held = gone.filter(({ snapshot_id }) => this.#held.has(snapshot_id));
    const ended = await withEndedLease(
      this.store,
      held.map(({ snapshot_id }) => snapshot_id),
    );
    for (const { snapshot_id: id, number, hash, orphaned } of held) {
      this.#behind.delete(this.#held.get(id) as Held);
      this.#held.delete(id);
      if (ended.has(id)) for (const key of orphaned ? [id, hash] : [id, hash, number]) this.#ended.set(key, id);
    }
  }

  /** Throws if this id, block number or block hash is of a checkpoint whose lease ended early. */
  assertNotEnded(key: string | number): void {
    const id = this.#ended.get(key);
    if (id) throw leaseEndedError(id);
  }

  /** The id of such a checkpoint that begins with these digits. */
  endedId(prefix: string): string | undefined {
    return prefix === '' ? undefined : this.#ended.find((id) => id.startsWith(prefix));
  }

  /** Whether a recent read still keeps the checkpoint. */
  isWanted(id: string): boolean {
    return (this.#held.get(id)?.wantedUntil ?? 0) > Date.now();
  }

  async release(id: string): Promise<void> {
    const held = this.#held.get(id);
    this.#held.delete(id);
    await held?.lease.release();
  }

  async close(): Promise<void> {
    await Promise.allSettled(this.#taking);
    const any = this.#held.size > 0;
    this.#held.clear();
    this.#behind.clear();
    if (any) await releaseLeases(this.store, this.#holder);
  }

  #extend(held: Held, until: number): void {
    if (held.endsAt >= until) return;
    this.#behind.add(held);
    const now = Date.now();
    if (held.writing || now < this.#retryAt) return;
    held.writing = true;
    const seconds = padded(until - now);
    held.lease
      .extend(seconds)
      .then(
        () => (held.endsAt = endOf(now, seconds)),
        () => (this.#retryAt = Date.now() + RETRY_MS),
      )
      .finally(() => (held.writing = false));
  }
}

/** A lease is written a little longer than asked, so that the reads which follow need no write. */
const padded = (ms: number): number => Math.ceil((ms + Math.min(ms / 2, 300_000)) / 1000) + 1;

/** The database counts whole seconds, so up to one is lost. */
const endOf = (start: number, seconds: number): number => start + (seconds - 1) * 1000;
