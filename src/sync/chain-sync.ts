import { latestCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { addressesOf, listAddresses, normalizeAccounts, without } from '../chain/accounts.js';
import { messageOf, RefusedError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { parseFork } from '../chain/rules/schedule.js';
import { abortScope } from '../chain/scope.js';
import type { Staged } from '../checkpoint/build/build.js';
import { withCohorts } from '../checkpoint/build/create-checkpoint.js';
import { MismatchError } from '../checkpoint/build/mismatch.js';
import { type LateParts, type PublishOptions, publish } from '../checkpoint/build/publish.js';
import { provenBundle } from '../checkpoint/read/verify.js';
import { Onboarding, reachFresh } from '../onboard/onboarding.js';
import { dropReplay } from '../onboard/replay/replay-fetcher.js';
import type { StorageFetcher } from '../onboard/storage-fetcher.js';
import { TracesUnusable } from '../onboard/traces.js';
import type { ProofBundle } from '../proofs/bundle.js';
import { type Capturer, unlessUnreachable } from '../proofs/capture.js';
import { describeMissingExtras, mayGainExtras } from '../proofs/capture-extras.js';
import { askForTransactions } from '../proofs/transactions.js';
import { assertTrustKept } from '../proofs/trust.js';
import { withSchemaAndLock } from '../store/lock.js';
import type { Store } from '../store/store.js';
import { Advancer, type AdvancerOptions } from './advancer.js';
import { openContext, type SyncContext } from './context.js';
import type { SyncOptions } from './options.js';
import { assertSameHistory, nodeBehind } from './same-history.js';
import { SyncMemory } from './sync-record.js';

type ChainSyncOptions = AdvancerOptions & Pick<SyncOptions, 'extras' | 'fork' | 'startBlock'>;
type Captured = Pick<PublishOptions, 'bundle'> & LateParts;

/** One chain's sync: the newest checkpoint, and the steps to the next. One step runs at a time. */
export class ChainSync {
  readonly advancer: Advancer;
  readonly #capturer: Capturer;
  /** The verified proofs of the checkpoint that was last read or published. The capturer has seen them. */
  #proofs: { id: string; bundle: ProofBundle } | undefined;
  #lacksExtras = false;
  #wanted: { added: readonly Address[]; accounts: readonly Address[] } | undefined;
  /** The user's `fork`, until a checkpoint has it. Later ones inherit it from there, but not past a fork of the chain. */
  #fork: string | undefined;
  latest: Checkpoint | undefined;

  constructor(
    readonly context: SyncContext,
    readonly memory: SyncMemory,
    private readonly options: ChainSyncOptions,
  ) {
    this.advancer = new Advancer(context, memory, options);
    this.#capturer = context.capturer();
    this.#fork = options.fork === undefined ? undefined : parseFork(options.fork, context.chain.id);
  }

  /** The accounts that were asked for, a running job's aside. */
  get wanted(): readonly Address[] {
    const { added } = this.memory.record;
    if (this.#wanted?.added !== added) {
      const { listed } = this.context;
      this.#wanted = { added, accounts: added.length > 0 ? normalizeAccounts([...listed, ...added]) : listed };
    }
    return this.#wanted.accounts;
  }

  /** The accounts that are kept current once they are published: the wanted ones, and a running job's. */
  get tracked(): readonly Address[] {
    const { job } = this.memory.record;
    return job?.state === 'running' ? [...this.wanted, ...job.accounts] : this.wanted;
  }

  /** The accounts that the newest checkpoint holds well enough to continue. */
  get published(): Address[] {
    const { requireSlots } = this.context;
    const usable = this.latest?.accounts.filter((account) => !requireSlots || account.unknown_slot_count === 0) ?? [];
    return addressesOf(usable);
  }

  /** An account that is let go must be onboarded afresh, which can take hours, so a slip in the list must not do it. */
  assertNoneLeftOut(): void {
    const { destination } = this.context;
    const stored = this.latest?.accounts.filter((account) => account.slot_count > 0) ?? [];
    const unlisted = without(addressesOf(stored), this.tracked);
    if (unlisted.length === 0) return;
    throw new RefusedError(
      'unlisted_accounts',
      `The database ${destination.database} also tracks ${listAddresses(unlisted)}. Add that to --accounts, use another --database, or stop tracking it with --drop-unlisted.`,
    );
  }

  /** The onboarding of those of `accounts` that are not published yet, if there are any. */
  onboarding(accounts: readonly Address[], startBlock = this.options.startBlock): Onboarding | undefined {
    const missing = without(accounts, this.published);
    const onDatabase = (name: string) =>
      this.memory.update((record) => ({ replay_databases: [...new Set([...record.replay_databases, name])] }));
    return missing.length > 0 ? new Onboarding(this.context, missing, { startBlock, onDatabase }) : undefined;
  }

  /** Publishes the wanted accounts at a fresh block, with those of a prepared onboarding. */
  async publishNext(onboarding?: Onboarding): Promise<Checkpoint> {
    const { context, advancer, latest: base } = this;
    const { published } = this;
    const unwanted = without(published, this.tracked);
    const continued = without(published, unwanted);
    const accounts = [...continued, ...(onboarding?.accounts ?? [])];
    const proofs = base && (await this.#proofsOf(base));
    if (onboarding?.bundle) this.#capturer.remember(onboarding.bundle);
    const fetcher =
      base && proofs && continued.length > 0 ? await advancer.fetcher(base, proofs, continued) : undefined;
    const fetchers = [...(fetcher ? [fetcher] : []), ...(onboarding?.fetchers ?? [])];
    const capture = async (): Promise<ProofBundle> => {
      const bundle = await this.#capturer.capture(accounts);
      // Another chain's blocks say nothing of the base, and its proofs are refused at publication.
      if (bundle.chainId === base?.chain_id) await assertSameHistory(context, base, bundle.header);
      return bundle;
    };
    let checkpoint: Checkpoint | undefined;
    try {
      const first = await capture();
      if (this.#fork === base?.fork) this.#fork = undefined;
      const isAsAsked = !onboarding && unwanted.length === 0 && this.#fork === undefined;
      if (base && isAsAsked && first.header.number <= base.header.number) return base;
      const reach = (from: ProofBundle) => reachFresh(capture, fetchers, from);
      const { bundle, transactions } = await this.#withExtras(await reach(this.#notBehind(first)), capture, reach);
      checkpoint = await this.#publish(
        { bundle: { ...bundle, fork: this.#fork }, transactions },
        fetchers,
        fetcher && base,
      );
      this.#proofs = { id: checkpoint.snapshot_id, bundle };
      this.#fork = undefined;
    } catch (error) {
      const blamed = error instanceof MismatchError ? addressesOf(error.mismatches) : [];
      const misled = without(blamed, continued).length < blamed.length;
      if (!(misled || error instanceof TracesUnusable) || !advancer.mayRefetch) throw error;
      const why = misled ? "The node's traces do not add up to its proofs." : messageOf(error);
      context.progress.note(`${why} The changed trie nodes are fetched instead.`);
      return await advancer.refetching(() => this.publishNext(onboarding));
    } finally {
      await fetcher?.close(checkpoint !== undefined);
    }
    this.latest = checkpoint;
    if (unwanted.length > 0) {
      context.progress.note(
        `No longer tracking ${listAddresses(unwanted)}; the checkpoint ${base?.snapshot_id} still holds that state.`,
      );
    }
    return checkpoint;
  }

  /** After a publication: leaves one run, and nothing of an onboarding that has ended. */
  async tidy(finished: Onboarding | undefined, idle: boolean): Promise<void> {
    await finished?.close(true);
    const replays = idle ? this.memory.record.replay_databases : [];
    for (const name of replays) await dropReplay(this.context.store, name);
    if (replays.length > 0) await this.memory.update(() => ({ replay_databases: [] }));
    if (this.latest) await this.advancer.resumeFrom(this.latest);
  }

  async #proofsOf(checkpoint: Checkpoint): Promise<ProofBundle> {
    const { snapshot_id: id } = checkpoint;
    if (this.#proofs?.id !== id) {
      this.#proofs = { id, bundle: await provenBundle(this.context.destination, checkpoint, true) };
      this.#capturer.remember(this.#proofs.bundle);
    }
    return this.#proofs.bundle;
  }

  /** The extras come last, so that they cannot use up the node's proof window. If that ends before they do, all go on at a newer block. */
  async #withExtras(
    reached: ProofBundle,
    capture: () => Promise<ProofBundle>,
    reach: (from: ProofBundle) => Promise<ProofBundle>,
  ): Promise<Captured> {
    if (this.options.extras === false) return { bundle: reached };
    const { rpc, progress } = this.context;
    const complete = async (bundle: ProofBundle) => ({
      transactions: await askForTransactions(rpc, bundle.header, this.options.follows),
      bundle: { ...bundle, ...(await this.#capturer.extras.prove(bundle.header, addressesOf(bundle.accounts))) },
    });
    let captured = await complete(reached);
    for (let before: ProofBundle | undefined; await mayGainExtras(rpc, captured.bundle, before); ) {
      before = captured.bundle;
      const newer = await capture().catch(unlessUnreachable);
      if (newer && newer.header.number > before.header.number) captured = await complete(await reach(newer));
    }
    // A follower says so once, until the node has proven them all again.
    const note = describeMissingExtras(captured.bundle);
    if (note && !this.#lacksExtras) progress.note(note);
    this.#lacksExtras = note !== undefined;
    return captured;
  }

  #notBehind(bundle: ProofBundle): ProofBundle {
    const published = this.latest?.header.number ?? 0;
    if (bundle.header.number >= published) return bundle;
    throw nodeBehind(bundle.header.number, published);
  }

  #publish(captured: Captured, fetchers: readonly StorageFetcher[], base: Checkpoint | undefined): Promise<Checkpoint> {
    const { store, destination, progress } = this.context;
    const runs = fetchers.flatMap((fetcher) => (fetcher.run ? [fetcher.run] : []));
    const options = { ...captured, base: base?.snapshot_id, byFollower: this.options.follows, progress };
    return withCohorts(store, runs, (cohorts) =>
      publish(destination, options, async (build) => {
        const staged: Staged[] = [];
        for (const fetcher of fetchers) {
          const cohort = cohorts.find(({ run }) => run === fetcher.run);
          staged.push(...(await fetcher.stage(build, cohort)));
        }
        return staged.map((part) => ({ cancunTime: this.context.chain.cancunTime, ...part }));
      }),
    );
  }
}

/** Runs `work` as the only sync of a database and of its checkpoint database. */
export async function withChainSync<T>(
  store: Store,
  options: SyncOptions,
  follows: boolean,
  work: (chainSync: ChainSync) => Promise<T>,
): Promise<T> {
  const { signal, end } = abortScope(options.signal);
  const context = await openContext(store, options, signal, follows);
  const locked = (own: Store, inner: () => Promise<T>): Promise<T> =>
    withSchemaAndLock(own, 'sync', (lock) => {
      lock.signal.addEventListener('abort', () => end(lock.signal.reason));
      return inner();
    });
  const run = async (): Promise<T> => {
    const memory = await SyncMemory.load(store);
    const chainSync = new ChainSync(context, memory, { ...options, follows });
    chainSync.latest = await latestCheckpoint(context.destination);
    await chainSync.advancer.assertReplaceable();
    if (!options.dropUnlisted) chainSync.assertNoneLeftOut();
    if (!options.trustProvider)
      assertTrustKept(chainSync.latest, context.confirmRpc ? 'two-providers' : 'provider', 'Give --confirm-rpc again');
    // An added account that the list now names is the list's to drop.
    const added = without(memory.record.added, context.listed);
    if (added.length < memory.record.added.length) await memory.update(() => ({ added }));
    return work(chainSync).finally(() => {
      end();
      return chainSync.advancer.stop();
    });
  };
  // Two syncs with one destination would each continue from the other's checkpoints, and drop the other's accounts.
  const { destination } = context;
  return locked(store, destination.database === store.database ? run : () => locked(destination, run)).finally(end);
}
