import { addressesOf, findAccount, inAddressOrder, without } from '../../chain/accounts.js';
import type { BlockState } from '../../chain/block-state.js';
import { VerificationError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { type Address, EMPTY_ROOT } from '../../chain/hex.js';
import { SILENT } from '../../chain/progress.js';
import { forkReads, KEPT_ANCESTORS } from '../../chain/rules/fork-reads.js';
import { inheritFork } from '../../checkpoint/build/publish.js';
import type { CrawlContext } from '../../onboard/crawl/crawler.js';
import { PartialProver } from '../../onboard/partial/partial-prover.js';
import { settleAll } from '../../onboard/settle.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import { AccountProver } from '../../proofs/account-prover.js';
import { requestProof } from '../../proofs/request-proof.js';
import { holdsComplete } from '../../state/account-state.js';
import { changesIn } from '../../state/block-writes.js';
import { type HeadBlock, storageOf, viewOfBlock } from '../../state/head-block.js';
import { type StorageChange, StorageOverlay } from '../../state/storage-overlay.js';
import { CallRunner } from '../track/run-calls.js';
import type { TrackedCall } from '../track/tracked-call.js';
import { Guesser } from './guesser.js';
import { proofGrowth } from './proof-growth.js';
import { refetchChanges } from './refetch-changes.js';

/** What is known of a block before it is made. */
export interface Clues {
  changes: Promise<BlockState | undefined>;
  /** The same block on an earlier anchor. */
  earlier?: HeadBlock;
  /** These must run on it, whatever slots of partial accounts that takes. */
  calls: readonly TrackedCall[];
}

type Found = StorageChange | undefined;

/** Makes the state after a block from the state before it, verified against the block's header. One block at a time. */
export class BlockMaker {
  readonly #context: CrawlContext;
  readonly #accounts: AccountProver;
  readonly #partial: PartialProver;
  readonly #guesser = new Guesser();
  /** The accounts whose proofs brought the last block's new nodes, and those of them that did for the one before too. */
  #needed: readonly Address[] = [];
  #likely: Address[] = [];

  constructor(context: CrawlContext) {
    this.#context = { ...context, progress: SILENT };
    this.#accounts = new AccountProver(context.rpc);
    this.#partial = new PartialProver(context.rpc);
  }

  remember({ accounts }: HeadBlock): void {
    this.#accounts.remember(accounts);
    this.#partial.remember(accounts);
  }

  /** `isAsTold` says that `changes` alone gave the storage of every complete account. */
  async make(parent: HeadBlock, header: Header, clues: Clues): Promise<{ block: HeadBlock; isAsTold: boolean }> {
    if (clues.earlier) this.remember(clues.earlier);
    const addresses = addressesOf(parent.accounts);
    await this.#accounts.fetchNodes(header, addresses, requestProof, this.#likely);
    const proven = await this.#accounts.accounts(header, addresses);
    const { chainId } = parent.anchor.view;
    const { fork } = inheritFork({ chainId, header, nodeForks: parent.nodeForks, fork: undefined }, parent);
    const ancestors = [parent.header, ...parent.ancestors].slice(0, KEPT_ANCESTORS);
    const block = { ...parent, header, ancestors, fork, accounts: proven };

    // Neither may run on after a failure of the other, since the next try moves the same tries.
    const steps = [this.#overlays(parent, block, clues), this.#partialAccounts(parent, block)] as const;
    await Promise.allSettled(steps);
    const [{ overlays, addedBytes, isAsTold }, partial] = await Promise.all(steps);
    const complete = proven.filter((_, at) => !parent.accounts[at]?.slots);
    const withPartial = (some: readonly ProvenAccount[]): HeadBlock => ({
      ...block,
      overlays,
      accounts: some.length === 0 ? complete : inAddressOrder([...complete, ...some]),
    });
    const runner = new CallRunner(this.#partial, header, partial, async (some) => viewOfBlock(withPartial(some)));
    await runner.run(clues.calls);
    const made = withPartial(runner.partial);
    const { bytes, needed } = proofGrowth(parent.accounts, made.accounts);
    [this.#needed, this.#likely] = [needed, without(needed, without(needed, this.#needed))];
    this.#partial.keepOnly(addressesOf(runner.partial));
    parent.anchor.bytes += addedBytes;
    return { block: { ...made, bytes: bytes + header.rlp.length }, isAsTold };
  }

  async #overlays(parent: HeadBlock, block: HeadBlock, { changes, earlier }: Clues) {
    const { number } = block.header;
    const made = new Map<Address, StorageOverlay>();
    let open = block.accounts.filter(({ storageRoot }, at) => {
      const before = parent.accounts[at] as ProvenAccount;
      return !before.slots && before.storageRoot !== storageRoot;
    });
    const settleBy = async (changeOf: (account: ProvenAccount) => Found | Promise<Found>): Promise<void> => {
      await settleAll(open, async (account) => {
        const { address, storageRoot } = account;
        const change = await changeOf(account);
        const overlay =
          change && (await StorageOverlay.apply(address, storageOf(parent, address), change, storageRoot));
        if (overlay) made.set(address, overlay);
      });
      open = open.filter(({ address }) => !made.has(address));
    };

    const told = await changes;
    const said = told && (await changesIn(told));
    await settleBy(({ address, storageRoot }) =>
      storageRoot === EMPTY_ROOT ? { number, writes: Buffer.alloc(0), isCleared: true } : said?.get(address),
    );
    const isAsTold = open.length === 0;
    if (earlier) {
      const held = earlier.anchor.view.accounts;
      await settleBy(({ address }) =>
        holdsComplete(held, address) ? earlier.overlays.get(address)?.changeSince(number - 1) : undefined,
      );
    }
    await settleBy(({ address }) =>
      this.#guesser.guess(this.#context.rpc, block.header, address, storageOf(parent, address)),
    );
    if (open.length > 0) {
      const refetched = await refetchChanges(
        this.#context,
        viewOfBlock(parent),
        block,
        addressesOf(open),
        this.#guesser,
      );
      await settleBy(({ address }) => refetched.get(address));
    }
    if (open[0]) {
      throw new VerificationError(
        'state_mismatch',
        `The storage of ${open[0].address} at block ${number} does not match its proof, so the block is not served.`,
      );
    }
    const overlays = made.size === 0 ? parent.overlays : new Map([...parent.overlays, ...made]);
    return { overlays, isAsTold, addedBytes: [...made.values()].reduce((sum, { size }) => sum + size, 0) };
  }

  async #partialAccounts(parent: HeadBlock, { header, accounts }: HeadBlock): Promise<ProvenAccount[]> {
    const before = parent.accounts.filter(({ slots }) => slots);
    const extras = before.length > 0 ? forkReads(header) : undefined;
    const proven: ProvenAccount[] = [];
    await settleAll(before, async ({ address, storageRoot, slots }) => {
      const account = findAccount(accounts, address) as ProvenAccount;
      const wanted = new Set([...(slots?.keys() ?? []), ...(extras?.get(address) ?? [])]);
      const isSame = account.storageRoot === storageRoot && wanted.size === slots?.size;
      proven.push(isSame ? { ...account, slots } : await this.#partial.prove(header, account, [...wanted]));
    });
    return proven;
  }
}
