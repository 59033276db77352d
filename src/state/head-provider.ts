import { EventEmitter, once } from 'node:events';
import { LRUCache } from 'lru-cache';
import { getOrAdd } from '../chain/collections.js';
import { codeOf, InputError } from '../chain/errors.js';
import { finalityOf } from '../chain/finality.js';
import { type Hash, parseHash } from '../chain/hex.js';
import type { LogSource } from '../chain/logs.js';
import { BLOCKHASH_REACH } from '../chain/rules/fork-reads.js';
import type { HeadBlock } from './head-block.js';
import { jointView } from './joint-view.js';
import type { LiveProvider, Served, Step } from './provider.js';
import type { RecentBlocks } from './recent-blocks.js';
import type { StateView } from './state-view.js';

/** How far `latest` is behind the node. Both are null until there is a head. */
export interface Lag {
  lag_blocks: number | null;
  lag_ms: number | null;
}

/** What a provider needs of the follower's head. */
export interface HeadSource {
  blocks: RecentBlocks;
  /** Whether its final blocks are the chain's finalized ones, and not just confirmed. */
  hasFinality: boolean;
  /** The highest block that the node has told of. */
  readonly announced: number;
  /** Why it is not keeping up, if it is not. */
  readonly trouble: string | undefined;
  /** Where the follower stores logs too. */
  readonly logs?: LogSource;
  lag(): Lag;
  open(block: HeadBlock): StateView;
}

/** A request waits this long for a block that is about to come. */
const WAIT_MS = 2000;
/** A reader that is further behind goes to the head in one step. */
const MOST_STEPS_BEHIND = 64;
const OPEN_VIEWS = 64;

/** The blocks in memory, and behind them the kept checkpoints, which alone answer until there is such a block. */
export class HeadProvider extends EventEmitter implements LiveProvider {
  readonly #views = new LRUCache<HeadBlock, StateView>({ max: OPEN_VIEWS });
  readonly #blocks: RecentBlocks;

  constructor(
    private readonly source: HeadSource,
    private readonly kept: LiveProvider & { has(hash: Hash): boolean },
    private readonly wrap: (view: StateView) => StateView,
  ) {
    super();
    this.setMaxListeners(0);
    this.#blocks = source.blocks;
    for (const moving of [source.blocks, kept]) moving.on('move', () => this.emit('move'));
  }

  get chainId(): number {
    return this.#blocks.head?.anchor.view.chainId ?? this.kept.chainId;
  }

  get logs(): LogSource | undefined {
    return this.source.logs ?? this.kept.logs;
  }

  peek(): Served {
    return this.#served() ?? this.kept.peek();
  }

  latest(): Served {
    return this.#served() ?? this.kept.latest();
  }

  async at(block: number | Hash, canonical?: boolean): Promise<StateView> {
    const found = this.#blocks.read(block) ?? (this.#mayCome(block) ? await this.#waitFor(block) : undefined);
    if (found && !this.kept.has(found.header.hash)) return this.#view(found);
    // A checkpoint has the extras, which the node may no longer prove.
    const stored = await this.kept.at(found?.header.hash ?? block, canonical).catch((error) => {
      if (found) return undefined;
      if (codeOf(error) !== 'unknown_block' || !this.#blocks.head) throw error;
      this.#blocks.assertNotEvicted(block);
      throw new InputError(
        'unknown_block',
        `Block ${block} is neither in memory nor a kept checkpoint. The latest is block ${this.#blocks.head.header.number}; ask for that, or pin a fork to it.`,
      );
    });
    const views = [stored, found && this.#view(found)].filter((view) => view !== undefined);
    return views.reduce((first, other) => jointView(first, other));
  }

  after(number: number): number | undefined {
    if (!this.#blocks.head) return this.kept.after(number);
    const stored = this.kept.after(number);
    const last = Math.min(number + BLOCKHASH_REACH, stored ?? Number.POSITIVE_INFINITY);
    for (let later = number + 1; later <= last; later++) if (this.#blocks.find(later)) return later;
    return stored;
  }

  stepFrom(view: StateView): Step | undefined {
    const blocks = this.#blocks;
    const { head } = blocks;
    if (!head) return this.#stepToCheckpoint(view);
    let { number, hash } = view.header;
    if (hash === head.header.hash) return undefined;
    const isReorg = blocks.wasReplaced(hash);
    for (let dead = blocks.findAny(hash); dead && blocks.wasReplaced(hash); dead = blocks.findAny(hash))
      [number, hash] = [number - 1, dead.header.parentHash];
    const next = blocks.find(number + 1);
    if (next?.header.parentHash === hash && head.header.number - number <= MOST_STEPS_BEHIND)
      return { to: this.#view(next), isReorg };
    // The reader may have a checkpoint that the head is only about to reach.
    return isReorg || head.header.number > number ? { to: this.#view(head), isReorg } : undefined;
  }

  idOf(view: StateView): string {
    return view.header.hash;
  }

  async byId(id: string): Promise<StateView> {
    if (!/^\s*0x/i.test(id)) return this.kept.byId(id);
    const hash = parseHash(id);
    const block = this.#blocks.findAny(hash);
    return block ? this.#view(block) : this.at(hash);
  }

  /** Without a head, a reader that is ahead of the checkpoints goes back to one only if its own block is dead. */
  #stepToCheckpoint(view: StateView): Step | undefined {
    const isReplaced = this.#blocks.wasReplaced(view.header.hash);
    const step = isReplaced ? { to: this.kept.latest().view, isReorg: true } : this.kept.stepFrom(view);
    if (!step || this.#blocks.wasReplaced(step.to.header.hash)) return undefined;
    return step.isReorg || step.to.header.number >= view.header.number ? step : undefined;
  }

  #served(): Served | undefined {
    const { head, final } = this.#blocks;
    if (!head) return undefined;
    const finalized = final && this.source.hasFinality ? () => this.#view(final) : undefined;
    return { view: this.#view(head), finality: finalityOf(finalized && head === final ? undefined : 0), finalized };
  }

  #view(block: HeadBlock): StateView {
    return getOrAdd<HeadBlock, StateView>(this.#views, block, () => this.wrap(this.source.open(block)));
  }

  /** A client may have heard of a block from the node itself, before it has been verified here. */
  #mayCome(block: number | Hash): boolean {
    const { head } = this.#blocks;
    if (!head) return false;
    const top = head.header.number;
    if (typeof block === 'number') return block > top && block <= Math.max(top, this.source.announced) + 1;
    return !this.kept.has(block) && !this.#blocks.hasEnded(block) && !head.ancestors.some(({ hash }) => hash === block);
  }

  async #waitFor(block: number | Hash): Promise<HeadBlock | undefined> {
    const signal = AbortSignal.timeout(WAIT_MS);
    while (!this.#blocks.find(block) && !signal.aborted) await once(this, 'move', { signal }).catch(() => {});
    return this.#blocks.read(block);
  }
}
