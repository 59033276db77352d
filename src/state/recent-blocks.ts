import { EventEmitter } from 'node:events';
import { LRUCache } from 'lru-cache';
import { RefusedError } from '../chain/errors.js';
import type { Header } from '../chain/header.js';
import type { Hash } from '../chain/hex.js';
import type { ExtraAccount } from '../proofs/extras.js';
import type { Anchor, HeadBlock } from './head-block.js';

/** What the blocks in memory may take, with their overlays. */
const HEAD_BUDGET_BYTES = 48 * 2 ** 20;
/** How long a block stays that nobody has named, unless the lease is shorter or it is above the newest checkpoint. */
const UNNAMED_MS = 120_000;
/** About what the extras of a block take on a crowded chain. */
const EXTRAS_BYTES = 300_000;
const REMEMBERED_ENDS = 100_000;

interface Kept {
  block: HeadBlock;
  until: number;
  /** A block has these once a client has read one, as only a fork does. */
  extras: ExtraAccount[] | undefined;
}

interface End {
  why: 'replaced' | 'evicted';
  until: number;
  /** Under a number: the block that forks had started on, unless those were several. */
  forked?: Hash;
}

const replaced = (block: number | Hash, advice = 'Start again from a newer block.'): RefusedError =>
  new RefusedError('block_replaced', `A reorganization has replaced block ${block}. ${advice}`);

/**
 * The blocks that are in memory: one line up to the head, with gaps among the final ones. It decides which go, and reads
 * no clock but `now`. Its owner emits `move` after each change.
 */
export class RecentBlocks extends EventEmitter {
  head: HeadBlock | undefined;
  final: HeadBlock | undefined;
  /** The number of the newest checkpoint. */
  published = -1;
  /** The least recently made or named first, and with the replaced ones, from which a stream of changes goes on. */
  readonly #byHash = new Map<Hash, Kept>();
  readonly #line = new Map<number, Kept>();
  readonly #blocksOn = new Map<Anchor, number>();
  /** Why a block that was served is not any more, by its hash, and by its number if that would mislead. */
  readonly #ends = new LRUCache<number | Hash, End>({
    maxSize: REMEMBERED_ENDS,
    sizeCalculation: () => 1,
  });
  #blockBytes = 0;

  constructor(
    private readonly leaseMs: number,
    private readonly budgetBytes = HEAD_BUDGET_BYTES,
    private readonly now = (): number => performance.now(),
  ) {
    super();
    this.setMaxListeners(0);
  }

  get bytes(): number {
    let bytes = this.#blockBytes;
    for (const anchor of this.#blocksOn.keys()) bytes += anchor.bytes;
    return bytes;
  }

  /** Whether the blocks that cannot go fill the budget, so that no more may be added. */
  get isFull(): boolean {
    return this.bytes > this.budgetBytes;
  }

  /** A block of the line. */
  find(block: number | Hash): HeadBlock | undefined {
    return this.#onLine(block)?.block;
  }

  /** Also one that has been replaced. */
  findAny(hash: Hash): HeadBlock | undefined {
    return this.#byHash.get(hash)?.block;
  }

  /** Of the line, highest first. */
  headersBelow(number: number): Header[] {
    const headers = Array.from(this.#line.values(), ({ block }) => block.header);
    return headers.filter((header) => header.number < number).sort((a, b) => b.number - a.number);
  }

  /** As `find`, for a client, whose lease it renews. Throws if the block has been taken from its readers. */
  read(block: number | Hash): HeadBlock | undefined {
    const end = this.#ends.get(block);
    if (end?.why === 'replaced' && end.until > this.now()) {
      if (typeof block === 'string') throw replaced(block);
      throw replaced(block, 'A fork had started on it, so the number is ambiguous. Use a newer block, or its hash.');
    }
    const kept = this.#onLine(block);
    if (!kept) return undefined;
    kept.until = this.now() + this.leaseMs;
    this.#byHash.delete(kept.block.header.hash);
    this.#byHash.set(kept.block.header.hash, kept);
    return kept.block;
  }

  wasReplaced(hash: Hash): boolean {
    return this.#ends.get(hash)?.why === 'replaced';
  }

  hasEnded(hash: Hash): boolean {
    return this.#ends.has(hash);
  }

  /** Throws if a block went before its lease had ended. */
  assertNotEvicted(block: number | Hash): void {
    if (this.#ends.get(block)?.why !== 'evicted') return;
    throw new RefusedError(
      'lease_ended',
      `Block ${block} has left the memory early, to make room for newer ones. Start again from a newer block. For a fork that must last, \`pin\` a checkpoint.`,
    );
  }

  extrasOf(hash: Hash): ExtraAccount[] | undefined {
    return this.#byHash.get(hash)?.extras;
  }

  keepExtras(hash: Hash, extras: ExtraAccount[]): void {
    const kept = this.#byHash.get(hash);
    if (kept && !kept.extras) this.#blockBytes += EXTRAS_BYTES;
    if (kept) kept.extras = extras;
  }

  /** Puts a block on the line. It takes the place of itself on another anchor, or replaces its rival and all above that. */
  add(block: HeadBlock): void {
    const { number, hash } = block.header;
    if ((this.find(number)?.header.hash ?? hash) !== hash) this.replaceFrom(number);
    const old = this.#byHash.get(hash);
    const until = Math.max(old?.until ?? 0, this.now() + Math.min(this.leaseMs, UNNAMED_MS));
    const kept = { block, until, extras: old?.extras };
    this.#count(block, 1);
    if (old) this.#count(old.block, -1);
    this.#byHash.set(hash, kept);
    this.#line.set(number, kept);
    this.#ends.delete(hash);
    if (this.#ends.get(number)?.forked === hash) this.#ends.delete(number);
    if (this.final?.header.hash === hash) this.final = block;
    if (number >= (this.head?.header.number ?? 0)) this.head = block;
  }

  /** Takes the blocks from this number up off the line. There is no head until the next `add`. */
  replaceFrom(number: number): void {
    for (const [at, { block, extras, until }] of this.#line) {
      if (at < number) continue;
      this.#line.delete(at);
      this.#ends.set(block.header.hash, { why: 'replaced', until: Number.POSITIVE_INFINITY });
      // A fork that names its block by number would otherwise mix the two blocks' states.
      if (!extras) continue;
      const other = this.#ends.get(at)?.until ?? 0;
      const forked = other > this.now() ? undefined : block.header.hash;
      this.#ends.set(at, { why: 'replaced', until: Math.max(until, other), forked });
    }
    if (this.head && this.head.header.number >= number) this.head = undefined;
    if (this.final && this.final.header.number >= number) this.final = undefined;
  }

  markFinal(block: HeadBlock): void {
    if (block.header.number >= (this.final?.header.number ?? 0)) this.final = block;
  }

  /** Lets go of what has expired, and then of final blocks until the rest fits: the longest unused first, and those of forks last. */
  trim(): void {
    const now = this.now();
    const final = this.final?.header.number ?? -1;
    const mayGo = ({ block: { header } }: Kept): boolean => header.number < final || !this.find(header.hash);
    for (const kept of this.#byHash.values()) {
      if (kept.until > now || !mayGo(kept)) continue;
      const { number, hash } = kept.block.header;
      if (number < this.published || !this.find(hash)) this.#remove(kept);
    }
    for (const sparesForks of [true, false]) {
      for (const kept of this.#byHash.values()) {
        if (!this.isFull) return;
        if (!mayGo(kept) || (sparesForks && kept.extras)) continue;
        const { number, hash } = kept.block.header;
        for (const key of this.find(hash) ? [number, hash] : [])
          if (!this.#ends.has(key)) this.#ends.set(key, { why: 'evicted', until: 0 });
        this.#remove(kept);
      }
    }
  }

  /** Lets go of every block and anchor. */
  clear(): void {
    for (const kept of this.#byHash.values()) this.#remove(kept);
    [this.head, this.final] = [undefined, undefined];
  }

  #onLine(block: number | Hash): Kept | undefined {
    const kept = typeof block === 'number' ? this.#line.get(block) : this.#byHash.get(block);
    return kept && this.#line.get(kept.block.header.number) === kept ? kept : undefined;
  }

  #remove({ block, extras }: Kept): void {
    if (extras) this.#blockBytes -= EXTRAS_BYTES;
    const { number, hash } = block.header;
    if (this.find(hash)) this.#line.delete(number);
    this.#byHash.delete(hash);
    this.#count(block, -1);
  }

  #count({ anchor, bytes }: HeadBlock, step: 1 | -1): void {
    this.#blockBytes += step * bytes;
    const count = (this.#blocksOn.get(anchor) ?? 0) + step;
    if (count > 0) this.#blocksOn.set(anchor, count);
    else if (this.#blocksOn.delete(anchor)) anchor.release();
  }
}
