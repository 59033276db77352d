import { latestCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { normalizeAccounts } from '../chain/accounts.js';
import { addressesOf, listAddresses, without } from '../chain/addresses.js';
import { messageOf, RefusedError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import type { Staged } from '../checkpoint/build/build.js';
import { withCohorts } from '../checkpoint/build/create-checkpoint.js';
import { MismatchError } from '../checkpoint/build/mismatch.js';
import { publish } from '../checkpoint/build/publish.js';
import { assertTrustKept } from '../checkpoint/build/trust.js';
import { Onboarding, reachFresh } from '../onboard/onboarding.js';
import { dropReplay } from '../onboard/replay/replay-fetcher.js';
import type { StorageFetcher } from '../onboard/storage-fetcher.js';
import { TracesUnusable } from '../onboard/traces.js';
import type { ProofBundle } from '../proofs/bundle.js';
import { describeMissingExtras } from '../proofs/capture-extras.js';
import { withLock } from '../store/lock.js';
import { ensureSchema } from '../store/schema.js';
import type { Store } from '../store/store.js';
import { Advancer, type AdvancerOptions } from './advancer.js';
import { openContext, type SyncContext } from './context.js';
import type { SyncOptions } from './options.js';
import { assertSameHistory, nodeBehind } from './same-history.js';
import { SyncMemory } from './sync-record.js';

type ChainSyncOptions = AdvancerOptions & Pick<SyncOptions, 'extras' | 'startBlock'>;

/** One chain's sync: the newest checkpoint, and the steps to the next. One step runs at a time. */
export class ChainSync {
  readonly context: SyncContext;
  readonly memory: SyncMemory;
  readonly advancer: Advancer;
  readonly #options: ChainSyncOptions;
  #lacksExtras = false;
  latest: Checkpoint | undefined;

  constructor(context: SyncContext, memory: SyncMemory, options: ChainSyncOptions) {
    this.context = context;
    this.memory = memory;
    this.advancer = new Advancer(context, memory, options);
    this.#options = options;
  }

  /** The accounts that were asked for, a running job's aside. */
  get wanted(): Address[] {
    return normalizeAccounts([...this.context.listed, ...this.memory.record.added]);
  }

  /** The accounts that are kept current once they are published: the wanted ones, and a running job's. */
  get tracked(): Address[] {
    const { job } = this.memory.record;
    return [...this.wanted, ...(job?.state === 'running' ? job.accounts : [])];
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
  onboarding(accounts: readonly Address[], startBlock = this.#options.startBlock): Onboarding | undefined {
    const missing = without(accounts, this.published);
    const onDatabase = (name: string) =>
      this.memory.update((record) => ({ replay_databases: [...new Set([...record.replay_databases, name])] }));
    return missing.length > 0 ? new Onboarding(this.context, missing, { startBlock, onDatabase }) : undefined;
  }

  /** Publishes the wanted accounts at a fresh block, with those of a prepared onboarding. */
  async publishNext(onboarding?: Onboarding): Promise<Checkpoint> {
    const { context, advancer, latest: base } = this;
    const unwanted = without(this.published, this.tracked);
    const continued = without(this.published, unwanted);
    const accounts = [...continued, ...(onboarding?.accounts ?? [])];
    const capture = (): Promise<ProofBundle> => context.capture(accounts, this.#options.extras ?? true);
    const fetcher = base && continued.length > 0 ? await advancer.fetcher(base, continued) : undefined;
    let checkpoint: Checkpoint | undefined;
    try {
      const first = await capture();
      if (base) await assertSameFork(context, base, first);
      const isAsAsked = !onboarding && unwanted.length === 0 && (first.fork ?? base?.fork) === base?.fork;
      if (base && isAsAsked && first.header.number <= base.header.number) return base;
      const fetchers = [...(fetcher ? [fetcher] : []), ...(onboarding?.fetchers ?? [])];
      const bundle = await reachFresh(capture, fetchers, this.#notBehind(first));
      if (base && bundle !== first) await assertSameFork(context, base, bundle);
      checkpoint = await this.#publish(bundle, fetchers, fetcher && base);
      this.#noteMissingExtras(bundle);
    } catch (error) {
      const misled =
        error instanceof MismatchError && error.mismatches.some(({ address }) => continued.includes(address));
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

  /** A follower says so once, until the node has proven them all again. */
  #noteMissingExtras(bundle: ProofBundle): void {
    const note = this.#options.extras === false ? undefined : describeMissingExtras(bundle);
    if (note && !this.#lacksExtras) this.context.progress.note(note);
    this.#lacksExtras = note !== undefined;
  }

  #notBehind(bundle: ProofBundle): ProofBundle {
    const published = this.latest?.header.number ?? 0;
    if (bundle.header.number >= published) return bundle;
    throw nodeBehind(bundle.header.number, published);
  }

  #publish(
    bundle: ProofBundle,
    fetchers: readonly StorageFetcher[],
    base: Checkpoint | undefined,
  ): Promise<Checkpoint> {
    const { store, destination, progress } = this.context;
    const runs = fetchers.flatMap((fetcher) => (fetcher.run ? [fetcher.run] : []));
    return withCohorts(store, runs, (cohorts) =>
      publish(
        destination,
        { bundle, base: base?.snapshot_id, byFollower: this.#options.follows, progress },
        async (build) => {
          const staged: Staged[] = [];
          for (const fetcher of fetchers)
            staged.push(
              ...(await fetcher.stage(
                build,
                cohorts.find(({ run }) => run === fetcher.run),
              )),
            );
          return staged.map((part) => ({ cancunTime: this.context.chain.cancunTime, ...part }));
        },
      ),
    );
  }
}

async function assertSameFork(context: SyncContext, base: Checkpoint, bundle: ProofBundle): Promise<void> {
  // Another chain's blocks say nothing of the base, and its proofs are refused at publication.
  if (bundle.chainId === base.chain_id) await assertSameHistory(context, base, bundle.header);
}

/** Runs `work` as the only sync of a database and of its checkpoint database. */
export async function withChainSync<T>(
  store: Store,
  options: SyncOptions,
  follows: boolean,
  work: (chainSync: ChainSync) => Promise<T>,
): Promise<T> {
  const ended = new AbortController();
  const end = (): void => ended.abort();
  const signal = AbortSignal.any([ended.signal, ...(options.signal ? [options.signal] : [])]);
  const context = await openContext(store, options, signal, follows);
  const locked = async (own: Store, inner: () => Promise<T>): Promise<T> => {
    await ensureSchema(own);
    return withLock(own, 'sync', (lock) => {
      lock.signal.addEventListener('abort', () => ended.abort(lock.signal.reason));
      return inner();
    });
  };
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
