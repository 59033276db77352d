import type { Checkpoint } from '../catalog/manifest.js';
import { addressesOf, inAddressOrder, listAddresses, without } from '../chain/accounts.js';
import { codeOf, type EvmStateError, messageOf } from '../chain/errors.js';
import type { Header } from '../chain/header.js';
import type { Address } from '../chain/hex.js';
import { parseFork } from '../chain/rules/schedule.js';
import type { Staged } from '../checkpoint/build/build.js';
import { withCohorts } from '../checkpoint/build/create-checkpoint.js';
import { MismatchError } from '../checkpoint/build/mismatch.js';
import { publish } from '../checkpoint/build/publish.js';
import { provenBundle } from '../checkpoint/read/verify.js';
import { rateLimit } from '../net/gate/gate.js';
import { Onboarding, type OnboardingOptions, reachFresh } from '../onboard/onboarding.js';
import { dropReplay } from '../onboard/replay/replay-fetcher.js';
import { dropDownloads } from '../onboard/snap/folders.js';
import { MethodFailed, type StorageFetcher } from '../onboard/storage-fetcher.js';
import { TracesUnusable } from '../onboard/traces.js';
import type { ProofBundle } from '../proofs/bundle.js';
import type { Capturer } from '../proofs/capture.js';
import { completeAddresses, partialOf } from '../state/account-state.js';
import { Advancer, type AdvancerOptions } from './advancer.js';
import type { SyncContext } from './context.js';
import type { Head } from './head/head.js';
import { type Captured, LateExtras } from './late-extras.js';
import type { LogKeeper } from './logs/log-keeper.js';
import type { SyncOptions } from './options.js';
import { Roster } from './roster.js';
import { assertSameHistory, nodeBehind } from './same-history.js';
import type { SyncMemory } from './sync-record.js';
import { CallTracking } from './track/call-tracking.js';
import type { FirstRun } from './track/first-run.js';
import type { Outcome } from './track/run-calls.js';

type ChainSyncOptions = AdvancerOptions & Pick<SyncOptions, 'extras' | 'fork' | 'startBlock' | 'logs'>;

/** What a `track` adds with a publication: calls, the accounts that they have been found to need, and accounts by name. */
interface Addition extends Pick<FirstRun, 'calls' | 'accounts'> {
  named: readonly Address[];
}

interface Published {
  checkpoint: Checkpoint;
  /** Those of all remembered calls, if they could be run. */
  outcomes?: Outcome[];
}

const NOTHING: Addition = { calls: [], accounts: [], named: [] };

/** One chain's sync: the newest checkpoint, and the steps to the next. One step runs at a time. */
export class ChainSync {
  readonly advancer: Advancer;
  readonly calls: CallTracking;
  readonly roster: Roster;
  /** Absent under --no-extras. */
  readonly extras: LateExtras | undefined;
  readonly #capturer: Capturer;
  /** The verified proofs of the checkpoint that was last read or published. The capturer has seen them. */
  #proofs: { id: string; bundle: ProofBundle } | undefined;
  /** The user's `fork`, until a checkpoint has it. Later ones inherit it from there, but not past a fork of the chain. */
  fork: string | undefined;
  latest: Checkpoint | undefined;
  /** Set where a head is ahead of the checkpoints. */
  head: Pick<Head, 'final'> | undefined;
  /** Set where the logs are stored too. */
  logs: LogKeeper | undefined;

  constructor(
    readonly context: SyncContext,
    readonly memory: SyncMemory,
    listed: readonly Address[],
    private readonly options: ChainSyncOptions,
  ) {
    this.advancer = new Advancer(context, memory, options);
    this.calls = new CallTracking(context, memory);
    this.roster = new Roster(memory, this.calls, listed);
    this.#capturer = context.capturer();
    this.extras = options.extras === false ? undefined : new LateExtras(context, this.#capturer, options.follows);
    this.fork = options.fork === undefined ? undefined : parseFork(options.fork, context.chain.id);
  }

  /** The accounts that the newest checkpoint holds complete, and well enough to continue. */
  get published(): Address[] {
    const accounts = this.latest?.accounts ?? [];
    return completeAddresses(
      this.context.requireSlots ? accounts.filter((one) => one.unknown_slot_count === 0) : accounts,
    );
  }

  /** The onboarding of those of `accounts` that are not published yet, if there are any. */
  onboarding(accounts: readonly Address[], options: Partial<OnboardingOptions> = {}): Onboarding | undefined {
    const missing = without(accounts, this.published);
    const onDatabase = (name: string) =>
      this.memory.update((record) => ({ replay_databases: [...new Set([...record.replay_databases, name])] }));
    const startBlock = options.startBlock ?? this.options.startBlock;
    const isStartOfLogs = this.options.logs && options.startBlock === undefined && startBlock !== undefined;
    return missing.length > 0
      ? new Onboarding(this.context, missing, { ...options, startBlock, isStartOfLogs, onDatabase })
      : undefined;
  }

  /**
   * Asks beside other work for what a publication at this block would ask for last. A follower has most of that, and under
   * a rate limit it would use up the proof window.
   */
  fetchAhead(block: ProofBundle): void {
    if (this.options.follows || Number.isFinite(rateLimit())) return;
    this.advancer.probeAhead(block.header.number);
    if (!this.latest) this.extras?.fetchAhead(block);
  }

  /** Publishes the tracked accounts at a fresh block, with those of a prepared onboarding. */
  async publishNext(onboarding?: Onboarding): Promise<Checkpoint> {
    return (await this.#publishWith(onboarding ? [onboarding] : [], NOTHING)).checkpoint;
  }

  /** As `publishNext`. If an onboarding's method fails, that is ruled out and nothing is given: prepare them again. */
  async publishOrGiveUp(onboardings: readonly Onboarding[], addition = NOTHING): Promise<Published | undefined> {
    return this.#publishWith(onboardings, addition).catch((error) => {
      const blamed =
        error instanceof MethodFailed &&
        onboardings.find(({ accounts }) => accounts.includes(error.accounts[0] as Address));
      if (!blamed) throw error;
      return void blamed.giveUpOn(error);
    });
  }

  async #publishWith(
    onboardings: readonly Onboarding[],
    addition: Addition,
    demoted: Address[] = [],
  ): Promise<Published> {
    const { context, advancer, calls, roster, latest: base } = this;
    const proofs = base && (await this.proofsOf(base));
    for (const { bundle } of onboardings) if (bundle) this.#capturer.remember(bundle);
    // The head has the proofs of its final block. An onboarding may have reached a later one.
    const final = onboardings.length === 0 && addition === NOTHING ? this.head?.final : undefined;
    this.#capturer.rememberAccounts(final?.accounts ?? addition.accounts);
    calls.remember(final?.accounts ?? addition.accounts);
    const { published } = this;
    const joining = onboardings.flatMap((onboarding) => onboarding.accounts);
    const unwanted = without(without(published, roster.tracked), [
      ...addition.named,
      ...addressesOf(addition.accounts),
    ]);
    // Another onboarding may have brought an account meanwhile. The one that joins now takes its place.
    const continued = without(published, [...unwanted, ...joining, ...demoted]);
    const wasBehind = calls.isBehind;
    calls.isBehind = false;
    const partial = calls.step([...continued, ...joining], addition.calls);
    const accounts = [...continued, ...joining, ...partial.accounts];
    const capture = async (final?: Header): Promise<ProofBundle> => {
      const bundle = await this.#capturer.capture(accounts, undefined, final);
      // Another chain's blocks say nothing of the base, and its proofs are refused at publication.
      if (bundle.chainId === base?.chain_id) await assertSameHistory(context, base, bundle.header);
      return bundle;
    };
    let fetcher: StorageFetcher | undefined;
    let checkpoint: Checkpoint | undefined;
    try {
      if (base && proofs && continued.length > 0) fetcher = await advancer.fetcher(base, proofs, continued);
      const fetchers = [...(fetcher ? [fetcher] : []), ...onboardings.flatMap((one) => one.fetchers), partial];
      const first = await capture(final?.header);
      if (this.fork === base?.fork) this.fork = undefined;
      const isSameList = joining.length + unwanted.length === 0 && accounts.length === base?.accounts.length;
      const gainsVotes = first.headerTrust === 'consensus' && base?.header_trust !== 'consensus';
      const isAsAsked = isSameList && !gainsVotes && addition === NOTHING && !wasBehind && this.fork === undefined;
      if (base && isAsAsked && first.header.number <= base.header.number) return { checkpoint: base };
      const reach = (from: ProofBundle) => reachFresh(capture, fetchers, from);
      if (base && first.header.number < base.header.number) throw nodeBehind(first.header.number, base.header.number);
      const plain = await reach(first);
      const reached = (await this.extras?.addTo(plain, capture, reach)) ?? { bundle: plain };
      const isPartial = new Set(partial.accounts);
      const complete = reached.bundle.accounts.filter(({ address }) => !isPartial.has(address));
      const bundle = { ...reached.bundle, accounts: complete, fork: this.fork };
      const isContinued = fetcher !== undefined || proofs?.accounts.some(({ slots }) => slots);
      await roster.recordCompleted(onboardings.flatMap(({ options, accounts }) => (options.effort ? accounts : [])));
      // The build goes on meanwhile. The calls may yet reach more accounts, whose logs then follow the publication.
      const logged = this.logs?.reach(bundle.header, accounts);
      checkpoint = await this.#publish(
        { ...reached, bundle, partial: partial.partial },
        fetchers,
        isContinued ? base : undefined,
        logged,
      );
      this.#proofs = {
        id: checkpoint.snapshot_id,
        bundle: { ...bundle, accounts: inAddressOrder([...complete, ...partial.proven]) },
      };
      this.fork = undefined;
    } catch (error) {
      calls.isBehind ||= wasBehind;
      const { accounts: lost = [] } = codeOf(error) === 'refetch_failed' ? (error as EvmStateError) : {};
      if (lost.length > 0 && without(lost, roster.unnamed).length === 0) {
        context.progress.note(`${listAddresses(lost)} cannot be kept complete on this node, and becomes partial.`);
        return await this.#publishWith(onboardings, addition, [...demoted, ...lost]);
      }
      const blamed = error instanceof MismatchError ? addressesOf(error.mismatches) : [];
      const misled = without(blamed, continued).length < blamed.length;
      if (!(misled || error instanceof TracesUnusable) || !advancer.mayRefetch) throw error;
      const why = misled ? "The node's traces do not add up to its proofs." : messageOf(error);
      context.progress.note(`${why} The changed trie nodes are fetched instead.`);
      return await advancer.refetching(() => this.#publishWith(onboardings, addition, demoted));
    } finally {
      await fetcher?.close(checkpoint !== undefined);
    }
    this.latest = checkpoint;
    calls.isBehind ||= partial.outcomes === undefined;
    await roster.recordNamed(addition.named);
    await calls.record(partial, addition.calls, roster.unnamedIn(checkpoint));
    const held = addressesOf(checkpoint.accounts);
    const dropped = [...unwanted, ...without(addressesOf(partialOf(base?.accounts ?? [])), held)];
    if (dropped.length > 0) {
      context.progress.note(
        `No longer tracking ${listAddresses(dropped)}; the checkpoint ${base?.snapshot_id} still holds that state.`,
      );
    }
    return { checkpoint, outcomes: partial.outcomes };
  }

  /** After a publication: leaves one run, and nothing of an onboarding that has ended. */
  async tidy(finished: Onboarding | undefined, idle: boolean): Promise<void> {
    if (this.latest) this.logs?.onCheckpoint(this.latest);
    await finished?.close(true);
    const replays = idle ? this.memory.record.replay_databases : [];
    for (const name of replays) await dropReplay(this.context.store, name);
    if (replays.length > 0) await this.memory.update(() => ({ replay_databases: [] }));
    if (idle) await dropDownloads(this.context);
    if (this.latest) await this.advancer.resumeFrom(this.latest);
  }

  async proofsOf(checkpoint: Checkpoint): Promise<ProofBundle> {
    const { snapshot_id: id } = checkpoint;
    if (this.#proofs?.id !== id) {
      this.#proofs = {
        id,
        bundle: await provenBundle(this.context.destination, checkpoint, true, this.#capturer.stateTrie),
      };
      this.#capturer.remember(this.#proofs.bundle);
      this.calls.remember(this.#proofs.bundle.accounts);
    }
    return this.#proofs.bundle;
  }

  #publish(
    captured: Captured,
    fetchers: readonly StorageFetcher[],
    base: Checkpoint | undefined,
    logged: Promise<void> | undefined,
  ): Promise<Checkpoint> {
    const { store, destination, progress } = this.context;
    const runs = fetchers.flatMap((fetcher) => (fetcher.run ? [fetcher.run] : []));
    const by = this.options.follows ? 'follower' : 'sync';
    return withCohorts(store, runs, (cohorts) =>
      publish(destination, { ...captured, base: base?.snapshot_id, by, progress }, async (build) => {
        const staged: Staged[] = [];
        for (const fetcher of fetchers) {
          const cohort = cohorts.find(({ run }) => run === fetcher.run);
          staged.push(...(await fetcher.stage(build, cohort)));
        }
        await logged;
        return staged.map((part) => ({ cancunTime: this.context.chain.cancunTime, ...part }));
      }),
    );
  }
}
