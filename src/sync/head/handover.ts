import { once } from 'node:events';
import { LRUCache } from 'lru-cache';
import type { Checkpoint } from '../../catalog/manifest.js';
import { type BlockState, blockBytes } from '../../chain/block-state.js';
import type { Address, Hash } from '../../chain/hex.js';
import type { Build, Staged } from '../../checkpoint/build/build.js';
import { writeLayer } from '../../checkpoint/layers/layer-writer.js';
import { NOT_KEPT } from '../../onboard/crawl/crawl-fetcher.js';
import type { StorageFetcher } from '../../onboard/storage-fetcher.js';
import type { BlockRequest, BlockStream, Source } from '../../sources/source.js';
import { holdsComplete } from '../../state/account-state.js';
import type { RecentBlocks } from '../../state/recent-blocks.js';
import type { StorageChange } from '../../state/storage-overlay.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';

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

  /** A fetcher that takes the writes since `base` from memory. At a block that is not there, `fallback` does the work. */
  fetcher(base: Checkpoint, accounts: Address[], fallback: StorageFetcher, requireSlots = false): StorageFetcher {
    let changes: Map<Address, StorageChange> | undefined;
    return {
      reach: async (bundle) => {
        changes = this.#changesSince(base.header.number, bundle.header.hash, accounts);
        if (requireSlots && [...(changes?.values() ?? [])].some(lacksSlot)) changes = undefined;
        if (!changes) await fallback.reach(bundle);
      },
      stage: async (build) => (changes ? [await stageChanges(build, accounts, changes)] : fallback.stage(build)),
      close: (published) => fallback.close(published),
    };
  }

  #changesSince(base: number, hash: Hash, accounts: readonly Address[]): Map<Address, StorageChange> | undefined {
    const block = this.blocks.find(hash);
    if (!block) return undefined;
    const { header, accounts: held } = block.anchor.view;
    if (header.number > base || !accounts.every((address) => holdsComplete(held, address))) return undefined;
    const changes = new Map<Address, StorageChange>();
    for (const address of accounts) {
      const change = block.overlays.get(address)?.changeSince(base);
      if (change) changes.set(address, change);
    }
    return changes;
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
    for (let next = request.startBlock; !signal.aborted; ) {
      if (!isComing(next)) {
        let hasEnded = true;
        for await (const block of source.blocks({ ...request, startBlock: next })) {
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

function lacksSlot({ writes }: StorageChange): boolean {
  for (let at = 0; at < writes.length; at += LEAF_BYTES) if (!writes[at + LEAF.known]) return true;
  return false;
}

async function stageChanges(build: Build, accounts: Address[], changes: Map<Address, StorageChange>): Promise<Staged> {
  const written = [...changes].filter(([, { writes }]) => writes.length > 0);
  const shares =
    written.length === 0
      ? undefined
      : await writeLayer(build.store, build.newLayer(), async (add) => {
          for (const [address, { writes }] of written) await add(address, writes);
        });
  return {
    source: { kind: 'head', accounts },
    accounts: accounts.map((address) => ({
      address,
      inherits: changes.get(address)?.isCleared !== true,
      layer: shares?.get(address),
      suspects: NOT_KEPT,
    })),
  };
}
