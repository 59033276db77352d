import { setTimeout as sleep } from 'node:timers/promises';
import { followersCheckpoints, latestCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { without } from '../chain/addresses.js';
import { BudgetError, codeOf, EvmStateError, messageOf, UnreachableError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { type Progress, SILENT } from '../chain/progress.js';
import { MismatchError } from '../checkpoint/build/mismatch.js';
import { pruneCheckpoints } from '../checkpoint/prune/prune.js';
import { pruneSource } from '../checkpoint/prune/prune-source.js';
import { DEFAULT_KEEP_LATEST } from '../checkpoint/prune/retention.js';
import type { Onboarding } from '../onboard/onboarding.js';
import { MethodFailed } from '../onboard/storage-fetcher.js';
import type { Store } from '../store/store.js';
import { type ChainSync, withChainSync } from './chain-sync.js';
import { busyError, finishJob, submitJob } from './jobs.js';
import type { SyncOptions } from './options.js';
import type { Job } from './sync-record.js';

export type Every = { blocks: number } | { milliseconds: number };

export interface FollowOptions extends SyncOptions {
  /** How often to publish. Default: once a minute. */
  every?: Every;
  /** Prunes all but so many checkpoints, whoever published them. Without it, only those of followers go, but for 2. */
  keepLatest?: number;
  keepBlocks?: number;
  /** Called once the sync holds its lock. The function that it returns is called when the sync ends. */
  onStart?(follower: Follower): Promise<() => Promise<void>>;
  onCheckpoint?(checkpoint: Checkpoint): void;
}

interface FollowerOptions extends FollowOptions {
  /** Whether the follower's trouble shows elsewhere, as in a server's health, so that it need not end to be noticed. */
  isWatched?: boolean;
}

/** An onboarding that prepares in the background. */
interface Pending {
  onboarding: Onboarding;
  forJob: boolean;
  prepared: Promise<void>;
  settled: boolean;
}

const POLL_MS = { shortest: 50, longest: 1000 };
const PRUNE_EVERY_MS = 10_000;
const JOB_ATTEMPTS = 5;
const PASSING_RETRIES = 5;
const LONGEST_BACKOFF_MS = 30_000;
/** Failures that a moment mends: another command's lock, a reorganization between two steps, or one wrong answer. */
const PASSING = new Set<unknown>([
  ...['locked', 'wrong_header', 'missing_blocks'],
  ...['bad_account_proof', 'bad_storage_proof', 'proof_contradicted', 'proof_withheld', 'code_mismatch'],
  ...['header_hash_mismatch', 'wrong_block'],
]);

/** Keeps one chain's checkpoints current until its signal is aborted. */
export class Follower {
  readonly #chainSync: ChainSync;
  readonly #options: FollowerOptions;
  #pending: Pending | undefined;
  #publishedAt = Number.NEGATIVE_INFINITY;
  #pruneAfter = 0;
  #removable: Set<string> | undefined;
  /** Whether the budget has run out since the last publication. */
  #needsRoom = false;
  #problem: string | null = null;
  /** What keeps it from publishing: a failure that a second try did not mend, or an endpoint that does not answer. */
  trouble: string | undefined;
  /** Failures of the job's onboarding since the other accounts last had trouble, and when to try it again. */
  #jobSetbacks = { count: 0, until: 0 };
  /** The job for which a prune has tried to make room. */
  #prunedFor: Job | null = null;

  constructor(chainSync: ChainSync, options: FollowerOptions) {
    this.#chainSync = chainSync;
    this.#options = options;
  }

  get tracked(): readonly Address[] {
    return this.#chainSync.tracked;
  }

  get replayDatabases(): readonly string[] {
    return this.#chainSync.memory.record.replay_databases;
  }

  /** For the status API. */
  status(): { job: Job | null; sync: object } {
    const { onboarding } = this.#pending ?? {};
    const advances_by = this.#chainSync.advancer.hasRun ? (this.#options.source ?? 'rpc') : 'proofs';
    const sync = { advances_by, onboarding: onboarding?.choices ?? [], problem: this.#problem ?? this.trouble ?? null };
    return { job: this.#chainSync.memory.record.job, sync };
  }

  /** Takes a request to onboard more accounts. It is refused while another onboarding runs. */
  async submit(body: unknown): Promise<Job> {
    const { wanted, published } = this.#chainSync;
    if (without(wanted, published).length > 0) throw busyError('The list of --accounts');
    return submitJob(this.#chainSync, body);
  }

  async run(): Promise<void> {
    const { signal, progress } = this.#chainSync.context;
    const pause = (ms: number): Promise<void> => sleep(ms, undefined, { signal }).catch(() => {});
    /** Failures in a row, by their code. */
    const failures = new Map<unknown, number>();
    for (let idle = 0; !signal.aborted; ) {
      try {
        if (failures.size > 0) this.#chainSync.latest = await latestCheckpoint(this.#chainSync.context.destination);
        if (this.#needsRoom && failures.size > 0) await this.#prune();
        idle = (await this.#step()) ? 0 : idle + 1;
        if (idle === 0) this.#needsRoom = false;
        failures.clear();
        this.#problem = null;
        this.trouble = undefined;
        if (idle > 0) await pause(Math.min(POLL_MS.shortest * 1.2 ** idle, POLL_MS.longest));
      } catch (error) {
        if (signal.aborted) break;
        const alike = failures.get(codeOf(error)) ?? 0;
        failures.set(codeOf(error), alike + 1);
        // The next step begins with a prune, which may make the room.
        if (error instanceof BudgetError && !this.#needsRoom) this.#needsRoom = true;
        else if (!this.#isPassing(error, alike) && !this.#outlasts(error)) throw error;
        if (this.#problem !== messageOf(error)) progress.note(`${messageOf(error)} Sync keeps trying.`);
        if (this.#problem !== null) this.trouble = messageOf(error);
        this.#problem = messageOf(error);
        this.#jobSetbacks.count = 0;
        await pause(Math.min(250 * 2 ** alike, LONGEST_BACKOFF_MS));
      }
    }
    if (!this.#options.signal?.aborted) signal.throwIfAborted();
  }

  /** Ends a background onboarding, once the chainSync's signal is aborted. */
  async close(): Promise<void> {
    await this.#pending?.prepared.catch(() => {});
    await this.#pending?.onboarding.close(false);
  }

  /** An outage is waited out for ever, but only by a sync that has something to keep current. */
  #isPassing(error: unknown, alike: number): boolean {
    if (PASSING.has(codeOf(error))) return codeOf(error) === 'locked' || alike < PASSING_RETRIES;
    return error instanceof UnreachableError && error.code !== 'no_method' && this.#chainSync.latest !== undefined;
  }

  /** Nothing unproven is published, so trying again is safe. Only an orphaned checkpoint needs the user to act first. */
  #outlasts(error: unknown): boolean {
    const canServe = this.#options.isWatched === true && this.#chainSync.latest !== undefined;
    return canServe && error instanceof EvmStateError && error.code !== 'orphaned_checkpoint';
  }

  /** Does what is due, and says whether that was a publication. */
  async #step(): Promise<boolean> {
    const chainSync = this.#chainSync;
    await chainSync.context.assertNode();
    this.#pending ??= await this.#nextOnboarding();
    const pending = this.#pending;
    const hasOthers = without(chainSync.published, pending?.onboarding.accounts ?? []).some((address) =>
      chainSync.wanted.includes(address),
    );
    if (pending && (pending.settled || !hasOthers)) return this.#join(pending);
    if (!(await this.#isDue())) return false;
    const before = chainSync.latest;
    const checkpoint = await chainSync.publishNext();
    await this.#published(checkpoint);
    return checkpoint !== before;
  }

  async #nextOnboarding(): Promise<Pending | undefined> {
    const chainSync = this.#chainSync;
    const { job } = chainSync.memory.record;
    const listed = chainSync.onboarding(chainSync.wanted);
    if (listed || job?.state !== 'running') return listed && prepareInBackground(listed, false);
    if (performance.now() < this.#jobSetbacks.until) return undefined;
    const asked = chainSync.onboarding(job.accounts, job.start_block ?? undefined);
    if (!asked) await finishJob(chainSync, { snapshot_id: chainSync.latest?.snapshot_id ?? '' });
    return asked && prepareInBackground(asked, true);
  }

  async #join({ onboarding, prepared, forJob }: Pending): Promise<boolean> {
    let checkpoint: Checkpoint;
    try {
      await prepared;
      checkpoint = await this.#chainSync.publishNext(onboarding);
    } catch (error) {
      this.#chainSync.context.signal.throwIfAborted();
      if (error instanceof MethodFailed) {
        onboarding.giveUpOn(error);
        this.#pending = prepareInBackground(onboarding, forJob);
        return false;
      }
      this.#pending = undefined;
      await onboarding.close(false);
      const ownFault =
        !(error instanceof MismatchError) ||
        error.mismatches.every(({ address }) => onboarding.accounts.includes(address));
      if (!forJob || !ownFault) throw error;
      // The job is to blame only if the others can do without it. Their own failure is thrown here.
      const before = this.#chainSync.latest;
      const alone = await this.#chainSync.publishNext();
      await this.#published(alone);
      await this.#setBackJob(error);
      return alone !== before;
    }
    this.#pending = undefined;
    this.#jobSetbacks = { count: 0, until: 0 };
    await this.#published(checkpoint, { onboarding, forJob });
    return true;
  }

  /** A job's failure never holds up the other accounts. One that may pass is tried again a few times. */
  async #setBackJob(error: unknown): Promise<void> {
    const { progress } = this.#chainSync.context;
    const { job } = this.#chainSync.memory.record;
    if (error instanceof BudgetError && this.#prunedFor !== job) {
      await this.#prune();
      this.#prunedFor = job;
      progress.note(`${messageOf(error)} Sync has pruned, and tries the job again.`);
      return;
    }
    const count = this.#jobSetbacks.count + 1;
    if (this.#isPassing(error, 0) && count < JOB_ATTEMPTS) {
      this.#jobSetbacks = { count, until: performance.now() + 2000 * 2 ** count };
      progress.note(`${messageOf(error)} The job will be tried again.`);
      return;
    }
    this.#jobSetbacks = { count: 0, until: 0 };
    await finishJob(this.#chainSync, { error: messageOf(error) });
    progress.note(`The job failed, and the other accounts go on. ${messageOf(error)}`);
  }

  async #isDue(): Promise<boolean> {
    const { every = { milliseconds: 60_000 } } = this.#options;
    const last = this.#chainSync.latest?.header.number ?? -1;
    const isFirst = this.#publishedAt === Number.NEGATIVE_INFINITY;
    if ('milliseconds' in every && performance.now() - this.#publishedAt < every.milliseconds) return false;
    if (isFirst) return true;
    const final = await this.#chainSync.context.finalHeight();
    if (final < last) await this.#chainSync.assertNotBehind(final);
    return final >= last + ('blocks' in every ? every.blocks : 1);
  }

  async #published(checkpoint: Checkpoint, finished?: Pick<Pending, 'onboarding' | 'forJob'>): Promise<void> {
    this.#publishedAt = performance.now();
    if (checkpoint.by_follower) this.#removable?.add(checkpoint.snapshot_id);
    this.#options.onCheckpoint?.(checkpoint);
    const { progress } = this.#chainSync.context;
    progress.step({
      task: 'Following',
      unit: 'blocks',
      done: checkpoint.header.number,
      detail: `checkpoint ${checkpoint.snapshot_id}`,
    });
    // A job that waits its turn resumes its replay, and so may one that failed and is asked for again.
    const state = this.#chainSync.memory.record.job?.state;
    const idle = finished
      ? finished.forJob || state !== 'running'
      : !this.#pending && (state === undefined || state === 'done');
    await this.#chainSync.tidy(finished?.onboarding, idle);
    if (performance.now() >= this.#pruneAfter) await this.#prune();
  }

  async #prune(): Promise<void> {
    const { context, advancer, latest } = this.#chainSync;
    const { keepLatest = DEFAULT_KEEP_LATEST, keepBlocks } = this.#options;
    const started = performance.now();
    // Checkpoints that the user made one by one go only if the user has asked for a limit.
    if (this.#options.keepLatest === undefined) this.#removable ??= await followersCheckpoints(context.destination);
    const { removed } = await pruneCheckpoints(context.destination, keepLatest, this.#removable);
    for (const id of removed) this.#removable?.delete(id);
    // A follower never goes back to an old checkpoint that a pin or a dropped account keeps, so that holds no history.
    if (latest && advancer.hasRun) await pruneSource(context.store, latest.snapshot_id, keepBlocks, keepLatest);
    // However many checkpoints readers hold, pruning takes no more than a twentieth of the time.
    this.#pruneAfter = started + Math.max(PRUNE_EVERY_MS, 20 * (performance.now() - started));
  }
}

function prepareInBackground(onboarding: Onboarding, forJob: boolean): Pending {
  const pending = { onboarding, forJob, prepared: onboarding.prepare(), settled: false };
  const settle = (): void => {
    pending.settled = true;
  };
  pending.prepared.then(settle, settle);
  return pending;
}

/** Syncs, then keeps publishing and pruning until `options.signal` is aborted. Returns the newest checkpoint. */
export async function follow(store: Store, options: FollowerOptions): Promise<Checkpoint | undefined> {
  let follower: Follower | undefined;
  const told = options.progress ?? SILENT;
  const progress: Progress = {
    step: (update) => told.step(update),
    note: (message) => told.note(message),
    blocked(cause) {
      if (follower) follower.trouble = cause;
      told.blocked?.(cause);
    },
  };
  try {
    return await withChainSync(store, { ...options, progress }, true, async (chainSync) => {
      follower = new Follower(chainSync, options);
      const stopped = await options.onStart?.(follower);
      await follower.run().finally(() => stopped?.());
      return chainSync.latest;
    });
  } finally {
    await follower?.close();
  }
}
