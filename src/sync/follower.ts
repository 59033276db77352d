import { setTimeout as sleep } from 'node:timers/promises';
import { latestCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { addressesOf, without } from '../chain/accounts.js';
import { BudgetError, messageOf } from '../chain/errors.js';
import { type Progress, SILENT } from '../chain/progress.js';
import { MismatchError } from '../checkpoint/build/mismatch.js';
import { MethodFailed } from '../onboard/storage-fetcher.js';
import type { Observer } from '../state/observed-view.js';
import { wantMoreRoom } from '../store/budget.js';
import type { Store } from '../store/store.js';
import type { ChainSync } from './chain-sync.js';
import { blocksUntilDue, type Every, type FollowEvent, react, START } from './follow-policy.js';
import type { Head, HeadOptions } from './head/head.js';
import { busyError, finishJob, submitJob } from './jobs.js';
import type { SyncOptions } from './options.js';
import { isNext, nextPending, type Pending, prepareInBackground } from './pending.js';
import { type KeepOptions, Pruner } from './pruner.js';
import { assertSameHistory } from './same-history.js';
import type { Job } from './sync-record.js';
import { Errands } from './track/errands.js';
import { withChainSync } from './with-chain-sync.js';

export interface FollowOptions extends SyncOptions, KeepOptions {
  /** How often to publish. Default: once a minute. */
  every?: Every;
  /** Called once the sync holds its lock. The function that it returns is called when the sync ends. */
  onStart?(follower: Follower): Promise<() => Promise<void>>;
  onCheckpoint?(checkpoint: Checkpoint): void;
}

interface FollowerOptions extends FollowOptions {
  /** Whether the follower's trouble shows elsewhere, as in a server's health, so that it need not end to be noticed. */
  isWatched?: boolean;
  /** Whether a server tells it what clients need. It may then start with nothing to track. */
  learns?: boolean;
  /** Keeps the blocks above the newest checkpoint in memory. */
  head?: HeadOptions;
  /** Awaited before a `track` or an `untrack` gets its reply, so that a server has its checkpoint by then. */
  beforeReply?(): Promise<void>;
}

/** What a client lacks is proven at the served block, which must still be in the node's proof window. */
const LEARNING_EVERY_MS = 10_000;

/** Keeps one chain's checkpoints current until its signal is aborted. It does what follow-policy.ts decides. */
export class Follower {
  readonly head: Head | undefined;
  readonly #chainSync: ChainSync;
  readonly #options: FollowerOptions;
  readonly #errands: Errands;
  readonly #pruner: Pruner;
  #state = START;
  #pending: Pending | undefined;

  constructor(chainSync: ChainSync, options: FollowerOptions, head?: Head) {
    this.head = head;
    this.#chainSync = chainSync;
    this.#options = options;
    this.#pruner = new Pruner(chainSync, options);
    this.#errands = new Errands(chainSync, async () => {
      const checkpoint = chainSync.latest;
      if (checkpoint) await head?.adopt({ checkpoint, proofs: await chainSync.proofsOf(checkpoint) });
      await options.beforeReply?.();
    });
  }

  /** To be told of the reads of a server's clients. */
  get learn(): Observer {
    return this.#chainSync.calls.learn;
  }

  get trouble(): string | undefined {
    return this.#state.trouble ?? this.#chainSync.logs?.trouble ?? this.head?.logs?.trouble;
  }

  get replayDatabases(): readonly string[] {
    return this.#chainSync.memory.record.replay_databases;
  }

  /** For the status API. */
  status(): { job: Job | null; sync: object } {
    const { onboarding } = this.#pending ?? {};
    const advances_by = this.#chainSync.advancer.hasRun ? (this.#options.source ?? 'rpc') : 'proofs';
    const sync = {
      advances_by,
      onboarding: onboarding?.choices ?? [],
      problem: this.#state.problem ?? this.trouble ?? this.#chainSync.calls.problem ?? null,
    };
    return { job: this.#chainSync.memory.record.job, sync };
  }

  /** Takes a request to onboard more accounts. It is refused while another onboarding runs. */
  async submit(body: unknown): Promise<Job> {
    const { roster, published } = this.#chainSync;
    if (without(roster.wanted, published).length > 0) throw busyError('The list of --accounts');
    return submitJob(this.#chainSync, body);
  }

  async run(): Promise<void> {
    const chainSync = this.#chainSync;
    const { signal, destination } = chainSync.context;
    while (!signal.aborted) {
      if (!this.#options.isWatched) chainSync.logs?.assertSound();
      try {
        const { failures, needsRoom } = this.#state;
        if (failures.length > 0) chainSync.latest = await latestCheckpoint(destination);
        if (failures.length > 0 && needsRoom) await this.#prune();
        await this.handle({ type: 'stepped', published: await this.#step() });
      } catch (error) {
        const [hasCheckpoint, isWatched] = [chainSync.latest !== undefined, this.#options.isWatched === true];
        if (!signal.aborted) await this.handle({ type: 'failed', error, hasCheckpoint, isWatched });
      }
    }
    if (!this.#options.signal?.aborted) signal.throwIfAborted();
  }

  async handle(event: FollowEvent): Promise<void> {
    const { signal, progress } = this.#chainSync.context;
    const { state, action, pauseMs, note } = react(this.#state, event);
    const error = 'error' in event ? event.error : undefined;
    this.#state = state;
    if (action === 'stop') throw error;
    if (action === 'prune') await this.#prune();
    if (action === 'fail job') await finishJob(this.#chainSync, { error: messageOf(error) });
    if (note) progress.note(note);
    if (pauseMs) await sleep(pauseMs, undefined, { signal }).catch(() => {});
  }

  /** Ends a background onboarding, once the chainSync's signal is aborted. */
  async close(): Promise<void> {
    await this.#pending?.preparing.done.catch(() => {});
    await this.#pending?.onboarding.close(false);
    await this.#errands.close();
    await this.head?.close();
  }

  /** Does what is due, and says whether that was a publication. */
  async #step(): Promise<boolean> {
    const chainSync = this.#chainSync;
    await chainSync.context.assertNode();
    this.#pending ??= await nextPending(chainSync, this.#state.job.retryAt);
    const pending = this.#pending;
    if (pending && isNext(pending, chainSync)) return this.#join(pending);
    const before = chainSync.latest;
    await this.#errands.step();
    if (chainSync.latest === before && !(await this.#isDue())) return false;
    const checkpoint = chainSync.latest !== before ? (chainSync.latest as Checkpoint) : await chainSync.publishNext();
    await this.#published(checkpoint);
    return checkpoint !== before;
  }

  async #join({ onboarding, preparing, forJob }: Pending): Promise<boolean> {
    let checkpoint: Checkpoint;
    try {
      await preparing.done;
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
      if (error instanceof BudgetError) await wantMoreRoom(this.#chainSync.context.destination);
      const ownFault =
        !(error instanceof MismatchError) || without(addressesOf(error.mismatches), onboarding.accounts).length === 0;
      if (!forJob || !ownFault) throw error;
      // The job is to blame only if the others can do without it. Their own failure is thrown here.
      const before = this.#chainSync.latest;
      const alone = await this.#chainSync.publishNext();
      await this.#published(alone);
      const jobId = this.#chainSync.memory.record.job?.job_id ?? '';
      await this.handle({ type: 'job failed', error, jobId, now: performance.now() });
      return alone !== before;
    }
    this.#pending = undefined;
    await this.#published(checkpoint, { onboarding, forJob });
    return true;
  }

  async #isDue(): Promise<boolean> {
    const { context, latest, calls } = this.#chainSync;
    const { learns, every = { milliseconds: learns ? LEARNING_EVERY_MS : 60_000 } } = this.#options;
    const blocks = blocksUntilDue(this.#state, every, performance.now(), calls.isBehind || this.head?.wantsCheckpoint);
    if (blocks === 0 || blocks === Number.POSITIVE_INFINITY) return blocks === 0;
    const [final, last] = [
      this.head?.final?.header.number ?? (await context.finalHeight()),
      latest?.header.number ?? -1,
    ];
    if (latest && final < last) await assertSameHistory(context, latest, { number: final });
    return final >= last + blocks;
  }

  async #published(checkpoint: Checkpoint, finished?: Pick<Pending, 'onboarding' | 'forJob'>): Promise<void> {
    const now = performance.now();
    this.#pruner.onCheckpoint(checkpoint);
    this.head?.onCheckpoint({ checkpoint, proofs: await this.#chainSync.proofsOf(checkpoint) });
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
    await this.#chainSync.tidy(finished?.onboarding, idle && !this.#errands.hasRequest);
    await this.handle({ type: 'published', now, joined: finished !== undefined });
  }

  async #prune(): Promise<void> {
    const started = performance.now();
    const madeRoom = await this.#pruner.prune();
    await this.handle({ type: 'pruned', started, now: performance.now(), madeRoom });
  }
}

async function addHead(chainSync: ChainSync, options: HeadOptions & SyncOptions): Promise<Head> {
  const head = new (await import('./head/head.js')).Head(chainSync.context, chainSync.memory, options);
  chainSync.head = head;
  chainSync.advancer.handover = head.handover;
  if (chainSync.logs) {
    head.logs = new (await import('./logs/head-logs.js')).HeadLogs(chainSync.context, head.blocks, options.rpc);
    chainSync.logs.share(head.logs);
  }
  return head;
}

/** Syncs, then keeps publishing and pruning until `options.signal` is aborted. Returns the newest checkpoint. */
export async function follow(store: Store, options: FollowerOptions): Promise<Checkpoint | undefined> {
  let follower: Follower | undefined;
  const told = options.progress ?? SILENT;
  const progress: Progress = {
    step: (update) => told.step(update),
    note: (message) => told.note(message),
    blocked(cause) {
      void follower?.handle({ type: 'blocked', cause });
      told.blocked?.(cause);
    },
  };
  try {
    return await withChainSync(store, { ...options, progress }, 'follow', async (chainSync) => {
      if (!options.learns) chainSync.roster.assertTracksSomething(store.database);
      follower = new Follower(
        chainSync,
        options,
        options.head ? await addHead(chainSync, { ...options, ...options.head }) : undefined,
      );
      const stopped = await options.onStart?.(follower);
      await follower.run().finally(() => stopped?.());
      return chainSync.latest;
    });
  } finally {
    await follower?.close();
  }
}
