import { LRUCache } from 'lru-cache';
import PQueue from 'p-queue';
import { addressesOf } from '../../chain/accounts.js';
import { getOrAdd } from '../../chain/collections.js';
import { headerFields } from '../../chain/header.js';
import { type Address, EMPTY_ROOT, type Hash, type Hex } from '../../chain/hex.js';
import { forkReads } from '../../chain/rules/fork-reads.js';
import type { Rpc } from '../../net/rpc/rpc.js';
import { ExtrasProver } from '../../proofs/capture-extras.js';
import { requestTransactions } from '../../proofs/transactions.js';
import { type HeadBlock, viewOfBlock } from '../../state/head-block.js';
import type { RecentBlocks } from '../../state/recent-blocks.js';
import type { StateView } from '../../state/state-view.js';
import { UntrackedError } from '../../state/untracked.js';

/** However often clients ask for what the node did not give, it is asked again only after this long. */
const ASK_AGAIN_MS = 5000;
const KEPT_BODIES = 16;

/**
 * Proves a block's extras and transactions when a client first wants them. Only forks and block watchers do, and for every
 * block they would take more requests than the tracked accounts.
 */
export class ClientParts {
  readonly #prover: ExtrasProver;
  readonly #turns = new PQueue({ concurrency: 1 });
  readonly #proving = new LRUCache<Hash, Promise<void>>({ max: 1000, ttl: ASK_AGAIN_MS });
  readonly #bodies = new LRUCache<Hash, Promise<Hex[] | undefined>>({ max: KEPT_BODIES });

  constructor(
    private readonly rpc: Rpc,
    private readonly blocks: RecentBlocks,
  ) {
    this.#prover = new ExtrasProver(rpc);
  }

  /** The block's view, which asks for them. */
  open(block: HeadBlock): StateView {
    const { header } = block;
    let extras = this.blocks.extrasOf(header.hash);
    let view = viewOfBlock(block, extras);
    let reads: Map<Address, Hash[]> | undefined;

    const orExtra = async <Value>(read: () => Promise<Value>, error: unknown, slot?: Hash): Promise<Value> => {
      reads ??= forkReads(header);
      const slots = error instanceof UntrackedError ? reads.get(error.address) : undefined;
      // A slot of any other extra is known if that has no storage.
      if (!slots || (slot && slots.length > 0 && !slots.includes(slot))) throw error;
      await this.#prove(block);
      const proven = this.blocks.extrasOf(header.hash);
      if (proven !== extras) [extras, view] = [proven, viewOfBlock(block, proven)];
      return read().catch((again) => {
        if (again instanceof UntrackedError && !view.cachedAccount(again.address))
          again.message = `The node does not prove ${again.address} at block ${header.number}, where a fork needs it. Most nodes prove only their last 128 blocks. Start the fork on a newer block, or on a checkpoint.`;
        throw again;
      });
    };
    const late = <Value>(read: () => Promise<Value>, slot?: Hash): Promise<Value> =>
      read().catch((error) => orExtra(read, error, slot));
    return {
      ...view,
      cachedAccount: (address) => view.cachedAccount(address),
      cachedStorageAt: (address, slot) => view.cachedStorageAt(address, slot),
      account: (address) => late(() => view.account(address)),
      storageAt: (address, slot) => late(() => view.storageAt(address, slot), slot),
      storageProof: (address, slot) => late(() => view.storageProof(address, slot), slot),
      transactions: () => this.#transactions(block),
    };
  }

  /** All extras at once, since a fork reads some of them only when the node has long lost the block. */
  #prove({ header, ancestors, accounts }: HeadBlock): Promise<void> {
    const prove = async (): Promise<void> => {
      const known = this.blocks.extrasOf(header.hash) ?? [];
      this.#prover.remember({ header, ancestors, extras: known });
      const { extras } = await this.#prover.prove(header, addressesOf(accounts));
      if (extras.length >= known.length) this.blocks.keepExtras(header.hash, extras);
    };
    return getOrAdd<Hash, Promise<void>>(this.#proving, header.hash, () => this.#turns.add(prove));
  }

  async #transactions({ header }: HeadBlock): Promise<Hex[] | undefined> {
    if (headerFields(header.rlp).transactionsRoot === EMPTY_ROOT) return undefined;
    const asked = getOrAdd(this.#bodies, header.hash, () => requestTransactions(this.rpc, header));
    const transactions = await asked;
    if (!transactions && this.#bodies.getRemainingTTL(header.hash) > ASK_AGAIN_MS)
      this.#bodies.set(header.hash, asked, { ttl: ASK_AGAIN_MS });
    return transactions;
  }
}
