import { once } from 'node:events';
import { LRUCache } from 'lru-cache';
import type { Checkpoint } from '../../catalog/manifest.js';
import { type BlockState, blockBytes } from '../../chain/block-state.js';
import type { Address, Hash } from '../../chain/hex.js';
import type { StorageFetcher } from '../../onboard/storage-fetcher.js';
import type { BlockRequest, BlockStream, Source } from '../../sources/source.js';
import { holdsComplete } from '../../state/account-state.js';
import type { HeadBlock } from '../../state/head-block.js';
import type { RecentBlocks } from '../../state/recent-blocks.js';
import type { StorageOverlay } from '../../state/storage-overlay.js';
import { lacksSlot } from '../../trie/leaves.js';
import { stageOverlays } from './stage-overlays.js';

/** Final blocks are stored this often, together. A restart fetches again only those since, so they must be within the node's window. */
const STORE_EVERY_MS = 5000;
const WAITING_BYTES = 32 * 2 ** 20;

/** Gives checkpoints what the head has fetched already: as blocks for the database's run, or else as the overlays' writes. */
export class Handover {
  readonly #waiting = new LRUCache<Hash, { state: BlockState; accounts: string }>({
    maxSize: WAITING_BYTES,
    sizeCalculation: ({ state }) => blockBytes(state),
  });
  #wanted = -1;
  /** The highest block that the run may have from its own source. */
  #lastFromSource = -1;

  /** `feeds` gives the complete accounts, joined, of which the head is about to have every block's changes, if it is. */
  constructor(
    private readonly blocks: RecentBlocks,
    private readonly feeds: () => string | undefined,
  ) {}

  keep(state: BlockState, accounts: string): void {
    this.#waiting.set(state.hash, { state, accounts });
  }

  /** A publication waits for this block. */
  hurry(number: number): void {
    this.#wanted = number;
    this.blocks.emit('move');
  }

  /** A source that asks `source` only for the blocks that the head lacks. */
  before(source: Source): Source {
    return { ...source, blocks: (request) => this.#blocks(source, request) };
  }

  /**
   * A fetcher that takes the writes since `base` from memory. `fallback` does the work at a block that is not there. One with
   * a run also does it if the run has blocks from elsewhere, since its build is what checks those.
   */
  fetcher(base: Checkpoint, accounts: Address[], fallback: StorageFetcher, requireSlots = false): StorageFetcher {
    const since = base.header.number;
    let overlays: ReadonlyMap<Address, StorageOverlay> | undefined;
    const { run } = fallback;
    return {
      run,
      reach: async (bundle) => {
        if (run) await fallback.reach(bundle);
        overlays =
          run && this.#lastFromSource > since ? undefined : this.#overlaysAt(bundle.header.hash, since, accounts);
        const lacksSlots = (overlay: StorageOverlay): boolean => lacksSlot(overlay.changeSince(since).writes);
        if (requireSlots && [...(overlays?.values() ?? [])].some(lacksSlots)) overlays = undefined;
        if (!overlays && !run) await fallback.reach(bundle);
      },
      stage: async (build, cohort) =>
        overlays ? [await stageOverlays(build, accounts, overlays, since)] : fallback.stage(build, cohort),
      close: (published) => fallback.close(published),
    };
  }

  #overlaysAt(hash: Hash, base: number, accounts: readonly Address[]): HeadBlock['overlays'] | undefined {
    const block = this.blocks.find(hash);
    if (!block) return undefined;
    const { header, accounts: held } = block.anchor.view;
    return header.number <= base && accounts.every((address) => holdsComplete(held, address))
      ? block.overlays
      : undefined;
  }

  async *#blocks(source: Source, request: BlockRequest): BlockStream {
    const { blocks } = this;
    const { signal, onHead } = request;
    const accounts = request.accounts.join();
    const final = (): number => Math.max(blocks.final?.header.number ?? -1, blocks.published);
    const kept = (number: number): BlockState | undefined => {
      const block = number <= (blocks.final?.header.number ?? -1) ? blocks.find(number) : undefined;
      const waiting = block && this.#waiting.get(block.header.hash);
      return waiting?.accounts === accounts ? waiting.state : undefined;
    };
    const isComing = (number: number): boolean => (number > final() ? this.feeds() === accounts : !!kept(number));
    let storedAt = 0;
    this.#lastFromSource = request.startBlock - 1;
    for (let next = request.startBlock; !signal.aborted; ) {
      if (!isComing(next)) {
        let hasEnded = true;
        for await (const block of source.blocks({ ...request, startBlock: next })) {
          this.#lastFromSource = block.number;
          yield block;
          next = block.number + 1;
          hasEnded = !isComing(next);
          if (!hasEnded) break;
        }
        if (hasEnded) return;
      } else if (next <= final() && (next <= this.#wanted || performance.now() - storedAt > STORE_EVERY_MS)) {
        storedAt = performance.now();
        onHead(final());
        for (let state = kept(next); state; state = kept(++next)) {
          this.#waiting.delete(state.hash);
          yield state;
        }
      } else {
        await once(blocks, 'move', { signal });
      }
    }
  }
}
