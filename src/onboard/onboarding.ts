import pMap from 'p-map';
import { addressesOf, listAddresses, without } from '../chain/accounts.js';
import { describeChain } from '../chain/chains.js';
import { type Address, EMPTY_ROOT } from '../chain/hex.js';
import type { ProvenAccount } from '../proofs/account-proof.js';
import type { ProofBundle } from '../proofs/bundle.js';
import type { Capturer } from '../proofs/capture.js';
import { type Choice, chooseMethod, chooseWithin, type Effort, type Findings } from './choose-method.js';
import type { OnboardContext } from './context.js';
import { crawlFetcher } from './crawl/crawl-fetcher.js';
import { estimateCrawl } from './crawl/estimate.js';
import { StorageSamples } from './crawl/samples.js';
import { probeRange, RangeFetcher } from './range/range-fetcher.js';
import { type ReplayOptions, replayFetcher } from './replay/replay-fetcher.js';
import { SnapFetcher } from './snap/snap-fetcher.js';
import { type Method, MethodFailed, type StorageFetcher, WindowMoved } from './storage-fetcher.js';

/** Captures in a row that the node may stop serving before anything is learned from them. */
const STALE_CAPTURES = 5;
const LISTED_CHOICES = 20;

export interface OnboardingOptions extends ReplayOptions {
  /** With this, the accounts that would take more are left out of `accounts`. */
  effort?: Effort;
  /** Verified proofs of some of the accounts, which spare asking for them again. */
  known?: readonly ProvenAccount[];
  /** The storage nodes that came with those. */
  samples?: StorageSamples;
  /** Tells this onboarding's files from those of another that runs beside it. */
  name?: string;
}

/** New accounts on their way into a checkpoint. */
export class Onboarding {
  choices: Choice[] = [];
  fetchers: StorageFetcher[] = [];
  /** The accounts' latest proofs. */
  bundle: ProofBundle | undefined;
  readonly #capturer: Capturer;
  readonly #samples: StorageSamples;
  readonly #failed = new Map<Address, Findings['failed']>();

  constructor(
    private readonly context: OnboardContext,
    public accounts: Address[],
    readonly options: OnboardingOptions,
  ) {
    this.#samples = options.samples ?? new StorageSamples();
    this.#capturer = context.capturer();
    this.#capturer.rememberAccounts(options.known ?? []);
  }

  /** Does the long part, which holds no lock of the checkpoints: afterwards each fetcher reaches a fresh block quickly. */
  async prepare(): Promise<void> {
    for (;;) {
      await this.close(false);
      try {
        return await this.#openFetchers(await this.#choose());
      } catch (error) {
        this.giveUpOn(error);
      }
    }
  }

  /** Rules out the method that an error blames, for the next `prepare`. Any other error is thrown again. */
  giveUpOn(error: unknown): void {
    if (!(error instanceof MethodFailed) || without(error.accounts, this.accounts).length === error.accounts.length)
      throw error;
    const reason = error.message.replace(/\.$/, '');
    for (const address of error.accounts)
      this.#failed.set(address, { ...this.#failed.get(address), [error.method]: reason });
  }

  async close(published: boolean): Promise<void> {
    await Promise.all(this.fetchers.splice(0).map((fetcher) => fetcher.close(published)));
  }

  async #capture(): Promise<ProofBundle> {
    const mayCrawl = this.options.effort || (this.context.bootstrap ?? 'proofs') === 'proofs';
    this.bundle = await (mayCrawl
      ? this.#samples.capture(this.#capturer, this.accounts)
      : this.#capturer.capture(this.accounts));
    return this.bundle;
  }

  async #choose(): Promise<ProofBundle> {
    const context = this.context;
    const { peers } = context;
    const made = new Map<Address, Choice | undefined>();
    for (let stale = 0; ; ) {
      const bundle = await this.#capture();
      const before = made.size;
      const choose = async (account: ProofBundle['accounts'][number]): Promise<void> => {
        const { address, storageRoot } = account;
        const found: Findings = {
          address,
          isEmpty: storageRoot === EMPTY_ROOT,
          estimate: () => estimateCrawl(context, bundle.header, account, this.#samples),
          snap: peers && (() => peers.obstacle()),
          range: () => probeRange(context, bundle.header, account),
          failed: this.#failed.get(address) ?? {},
        };
        const { effort } = this.options;
        made.set(
          address,
          await (effort ? chooseWithin(found, effort, context.requireSlots) : chooseMethod(found, context)),
        );
      };
      try {
        await pMap(
          bundle.accounts.filter(({ address }) => !made.has(address)),
          choose,
          { concurrency: 32 },
        );
      } catch (error) {
        stale = made.size > before ? 0 : stale + 1;
        if (error instanceof WindowMoved && stale < STALE_CAPTURES) continue;
        throw error;
      }
      this.choices = this.accounts.flatMap((address) => made.get(address) ?? []);
      this.accounts = addressesOf(this.choices);
      for (const { address, method, reason } of this.choices.slice(0, LISTED_CHOICES)) {
        context.progress.note(`Onboarding ${address} by ${method}: ${reason}.`);
      }
      const absent = addressesOf(bundle.accounts.filter((account) => !account.exists));
      if (absent.length > 0 && !this.options.effort) {
        context.progress.note(
          `No account exists at ${listAddresses(absent)} on chain ${describeChain(bundle.chainId)}. If you expected one, check the address and --rpc.`,
        );
      }
      if (this.choices.length > LISTED_CHOICES)
        context.progress.note(`The result lists the methods of ${this.choices.length - LISTED_CHOICES} more accounts.`);
      return bundle;
    }
  }

  async #openFetchers(bundle: ProofBundle): Promise<void> {
    const context = this.context;
    const by = (method: Method): Address[] => addressesOf(this.choices.filter((choice) => choice.method === method));
    if (by('replay').length > 0) this.fetchers.push(await replayFetcher(context, by('replay'), bundle, this.options));
    if (by('snap').length > 0 && context.peers) {
      const snap = new SnapFetcher(context, context.peers, by('snap'));
      this.fetchers.push(snap);
      await reachFresh(() => this.#capture(), [snap]);
    }
    if (by('proofs').length > 0) {
      const crawl = crawlFetcher(context, by('proofs'), undefined, this.#samples, this.options.effort?.patienceMs);
      this.fetchers.push(crawl);
      await reachFresh(() => this.#capture(), [crawl]);
    }
    if (by('range').length > 0) this.fetchers.push(new RangeFetcher(context, by('range'), this.options.name));
  }
}

/** Brings fetchers to a freshly proven block, taking a newer one whenever the node's window has moved on. */
export async function reachFresh(
  capture: () => Promise<ProofBundle>,
  fetchers: readonly StorageFetcher[],
  first?: ProofBundle,
): Promise<ProofBundle> {
  for (let bundle = first ?? (await capture()), stale = 0; ; ) {
    const target = bundle;
    const outcomes = await Promise.allSettled(fetchers.map((fetcher) => fetcher.reach(target)));
    const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as unknown] : []));
    if (errors.length === 0) return bundle;
    const fatal = errors.find((error) => !(error instanceof WindowMoved));
    if (fatal) throw fatal;
    bundle = await capture();
    // The window cannot have moved if the chain has not.
    stale = bundle.header.number > target.header.number ? 0 : stale + 1;
    if (stale >= STALE_CAPTURES) throw errors[0];
  }
}
