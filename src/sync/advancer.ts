import { isDeepStrictEqual } from 'node:util';
import { eachCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { without } from '../chain/accounts.js';
import { codeOf, type ErrorCode, hasCode, RefusedError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { dropPrivateLayers } from '../checkpoint/build/private-state.js';
import { type Cohort, stageRun } from '../checkpoint/build/stage-run.js';
import { openCheckpointView } from '../checkpoint/read/checkpoint-view.js';
import { refetcher } from '../onboard/refetch.js';
import type { StorageFetcher } from '../onboard/storage-fetcher.js';
import { blockSource, TracesUnusable, tracesFrom } from '../onboard/traces.js';
import type { ProofBundle } from '../proofs/bundle.js';
import { positionAbove, storedBlocks } from '../runner/history.js';
import type { IngestOptions } from '../runner/ingest.js';
import { relocateRun } from '../runner/open-run.js';
import { readPrunedHistory } from '../runner/pruned-history.js';
import { interruptedRun, retireRun } from '../runner/retire.js';
import { findRun, type RunRecord } from '../runner/run.js';
import { withWriter } from '../runner/writer.js';
import { Unserved } from '../sources/rpc/traced-block.js';
import { completeAddresses } from '../state/account-state.js';
import type { SyncContext } from './context.js';
import type { Handover } from './head/handover.js';
import { LiveRun } from './live-run.js';
import type { SyncOptions } from './options.js';
import type { SyncMemory } from './sync-record.js';

/** A node without traces is asked again only this often. */
const PROBE_AGAIN_MS = 300_000;
/** A source that keeps a publication waiting for longer counts as trouble. */
const BLOCKED_MS = 30_000;
/** How a trace fails before it is read: the key may not trace, or the reply is above our own limit. */
const TRACE_FAULTS: ErrorCode[] = ['rpc_denied', 'reply_too_large', 'bad_reply'];

export interface AdvancerOptions extends Pick<SyncOptions, 'partitionBlocks' | 'onBatch' | 'onRetire'> {
  /** Whether the run goes on between publications. */
  follows: boolean;
}

interface Current {
  run: RunRecord;
  options: IngestOptions & { signal: AbortSignal };
  live?: LiveRun;
}

/** Carries published accounts forward: by the database's one run where blocks can be had, else by refetching trie nodes. */
export class Advancer {
  /** Set where a head fetches the blocks first. */
  handover: Handover | undefined;
  #current: Current | undefined;
  #probeAfter = 0;
  #refetches = false;
  #probed: Promise<boolean | undefined> | undefined;

  constructor(
    private readonly context: SyncContext,
    private readonly memory: SyncMemory,
    private readonly options: AdvancerOptions,
  ) {}

  /** Whether the accounts now advance by a run. */
  get hasRun(): boolean {
    return this.#current !== undefined;
  }

  /** Sync replaces the database's run when it needs another, so it never touches one whose work is unpublished. */
  async assertReplaceable(): Promise<void> {
    const { store, destination } = this.context;
    const run = await findRun(store);
    if (!run || run.run_id === this.memory.record.run_id) return;
    const covers = (checkpoint: Checkpoint): boolean =>
      without(run.accounts, completeAddresses(checkpoint.accounts)).length === 0;
    for await (const checkpoint of eachCheckpoint(destination)) if (covers(checkpoint)) return;
    throw new RefusedError(
      'unpublished_run',
      `The database ${store.database} holds a run that has no checkpoint yet. Publish it with \`checkpoint\`, or give sync another --database.`,
    );
  }

  /** Finds out beside other work whether the node traces its newest final block. For a sync that publishes once. */
  probeAhead(block: number): void {
    if (!this.context.source) this.#probed ??= tracesFrom(this.context, block).catch(() => undefined);
  }

  /** The fetcher that takes some of a checkpoint's accounts to a later block. */
  async fetcher(base: Checkpoint, proofs: ProofBundle, accounts: Address[]): Promise<StorageFetcher> {
    const ended = this.#current?.live?.ended;
    // Every call throws this, since a new run would not find it again: a checkpoint is marked as orphaned only once.
    if (ended && codeOf(ended.error) === 'orphaned_checkpoint') throw ended.error;
    // The run lacks accounts if an outage came between their publication and `resumeFrom`.
    if (ended || without(accounts, this.#current?.run.accounts ?? accounts).length > 0) await this.stop();
    if (!this.#current && !this.#refetches) await this.#start(base, accounts, false);
    const { destination, requireSlots } = this.context;
    const own = this.#current
      ? this.#runFetcher(this.#current, accounts)
      : refetcher(this.context, accounts, await openCheckpointView(destination, base, proofs));
    return this.handover?.fetcher(base, accounts, own, requireSlots) ?? own;
  }

  #runFetcher(current: Current, accounts: Address[]): StorageFetcher {
    return {
      run: current.run,
      reach: async ({ header: { number, hash } }) => {
        this.handover?.hurry(number);
        if (number < current.run.start_block) return;
        await this.#reach(current, number);
        if (!current.options.source.canonicalHash) return;
        // A run learns of a reorganization from the next block, and the new branch may have none above the old.
        const [stored] = await storedBlocks(this.context.store, number, number);
        if (stored?.hash === hash) return;
        await current.live?.stop();
        current.live &&= new LiveRun(this.context.store, current.options, true);
        await this.#reach(current, number, true);
      },
      stage: (build, cohort) => stageRun(build, cohort as Cohort, accounts),
      close: async () => {},
    };
  }

  /** After a publication, leaves the database with one run, of exactly the checkpoint's complete accounts. */
  async resumeFrom(checkpoint: Checkpoint): Promise<void> {
    const accounts = completeAddresses(checkpoint.accounts);
    if (isDeepStrictEqual(this.#current?.run.accounts, accounts)) return;
    await this.stop();
    if (accounts.length > 0) await this.#start(checkpoint, accounts, true);
  }

  /** Whether the accounts advance by the node's traces, for which a refetch can stand in. */
  get mayRefetch(): boolean {
    return this.hasRun && !this.context.source;
  }

  /** Gives up on the node's traces while `publish` runs. */
  async refetching<T>(publish: () => Promise<T>): Promise<T> {
    const run = this.#current?.run;
    await this.stop();
    if (run) await this.#retire(run);
    this.#refetches = true;
    return publish().finally(() => {
      this.#refetches = false;
    });
  }

  async stop(): Promise<void> {
    await this.#current?.live?.stop();
    this.#current = undefined;
  }

  async #start(base: Checkpoint, accounts: Address[], exactly: boolean): Promise<void> {
    const { store, destination, chain, signal, progress, reorgLookback } = this.context;
    const { follows, partitionBlocks, onBatch } = this.options;
    if (Date.now() < this.#probeAfter) return;
    const existing = await this.#claimRun();
    const fits =
      existing?.chain.cancunTime === chain.cancunTime &&
      without(accounts, existing.accounts).length === 0 &&
      (!exactly || existing.accounts.length === accounts.length);
    const position = fits ? await positionFrom(this.context, existing, base) : undefined;
    const kept = position === undefined ? undefined : existing;
    const probed = await this.#probed;
    // A node that traces a fresh block may not trace those after an older base.
    const hasTraces = exactly || !probed ? probed : undefined;
    const next = (position ?? base.header.number) + 1;
    const source = await blockSource(this.context, kept?.accounts ?? accounts, next, hasTraces);
    if (existing && !kept) await this.#retire(existing);
    if (!source) {
      // Traces may have been refused only because the base is old, so they are tried once more from a fresh checkpoint.
      if (exactly) this.#probeAfter = Date.now() + PROBE_AGAIN_MS;
      return;
    }
    const identity = kept
      ? { chain: kept.chain, accounts: kept.accounts, startBlock: kept.start_block, stateDir: kept.state_dir }
      : { chain, accounts, startBlock: base.header.number + 1, partitionBlocks };
    const run = {
      ...identity,
      checkpointDatabase: destination.database,
      source: this.handover?.before(source) ?? source,
      reorgLookback,
      onBatch,
      signal,
      progress,
    };
    const record =
      kept ??
      (await withWriter(store, run, async (writer) => {
        await this.memory.update(() => ({ run_id: writer.run.run_id }));
        await writer.save();
        return writer.run;
      }));
    this.#current = { run: record, options: run, live: follows ? new LiveRun(store, run) : undefined };
  }

  /** The database's run, moved to this host and home. One that cannot be resumed is retired. */
  async #claimRun(): Promise<RunRecord | undefined> {
    const { store } = this.context;
    const run = await findRun(store);
    const leftover = await interruptedRun(store, run);
    if (leftover) return this.#retire(leftover);
    if (!run) return undefined;
    // The run differs if its package was lost with its state directory, and this release ships another.
    return relocateRun(store, run).catch((error) =>
      codeOf(error) === 'different_run' ? this.#retire(run) : Promise.reject(error),
    );
  }

  async #retire(run: RunRecord): Promise<undefined> {
    await retireRun(this.context.store, run, dropPrivateLayers);
    this.options.onRetire?.();
  }

  /** Waits until the run has stored a block. Whatever keeps the node's traces from getting there is `TracesUnusable`. */
  async #reach({ options, live }: Current, number: number, isForked = false): Promise<void> {
    const { store, progress, signal } = this.context;
    const byTraces = !this.context.source;
    const running = live ?? new LiveRun(store, { ...options, stopBlock: number + 1 }, isForked);
    const onStall = async (next: number, waitedMs: number): Promise<void> => {
      // The source would try for minutes, and after an outage the node may no longer trace what was missed.
      if (byTraces && !(await tracesFrom(this.context, next))) throw new TracesUnusable(next);
      if (waitedMs > BLOCKED_MS)
        progress.blocked?.(`The ${options.source.name} source has not sent block ${next} yet.`);
    };
    try {
      await running.reach(number, onStall);
    } catch (cause) {
      const isTraceFault = cause instanceof Unserved || hasCode(cause, TRACE_FAULTS);
      throw byTraces && isTraceFault ? new TracesUnusable(running.next, { cause }) : cause;
    } finally {
      if (!live) await running.stop();
    }
    signal.throwIfAborted();
  }
}

/** Where a run stands, if it is on the base's fork and holds or can go on to fetch every block after the base. */
async function positionFrom({ store }: SyncContext, run: RunRecord, base: Checkpoint): Promise<number | undefined> {
  const { number, hash } = base.header;
  const floor = await readPrunedHistory(store);
  const [top, near] = await Promise.all([positionAbove(store, run, floor), storedBlocks(store, number, number + 1)]);
  if (near.some((block) => (block.number === number ? block.hash : block.parentHash) !== hash)) return undefined;
  const position = top?.number ?? run.start_block - 1;
  return (floor?.number ?? run.start_block - 1) <= number && position >= number ? position : undefined;
}
