import { EventEmitter, once } from 'node:events';
import * as z from 'zod';
import type { Checkpoint } from '../../catalog/manifest.js';
import { addressesOf } from '../../chain/accounts.js';
import { messageOf, VerificationError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import type { BlockRef } from '../../chain/logs.js';
import { parseInput } from '../../chain/schemas.js';
import { taskScope } from '../../chain/scope.js';
import { extentOf, finalized, type Gap, nextGap, startingAt, tracking } from '../../events/stored/coverage.js';
import { LogWriter } from '../../events/stored/log-writer.js';
import { openRpc } from '../../net/rpc/client.js';
import type { SyncContext } from '../context.js';
import type { SyncOptions } from '../options.js';
import { dropRivalOf, type Filler, fillGap, type KnownLogs } from './fill-gap.js';

/** The longest that a publication waits for the logs of its new blocks. */
const PUBLICATION_WAIT_MS = 20_000;
const LONGEST_PAUSE_MS = 60_000;
/** One wrong answer may be a backend's slip. So many in a row are the node's. */
const WRONG_ANSWERS = 5;

/** The newest block whose logs are wanted. */
interface Target {
  header: BlockRef;
  accounts: readonly Address[];
  /** Whether it is the block of a finalized checkpoint. */
  isFinal: boolean;
}

interface KeeperOptions extends Pick<SyncOptions, 'rpc' | 'startBlock' | 'keepLogs'> {
  follows: boolean;
}

/**
 * Stores the tracked accounts' logs beside a sync's publications. It always takes the highest gap, so new blocks never
 * wait for old ones. A follower's keeper tries again after a failure, and the checkpoints go on meanwhile.
 */
export class LogKeeper {
  readonly #filler: Filler;
  /** `target` wakes the loop, and `step` tells of each step that it has ended. */
  readonly #events = new EventEmitter();
  /** The accounts that have been given `startBlock`. A prune may raise their start again. */
  readonly #started = new Set<Address>();
  #target: Target | undefined;
  /** The last target that the coverage was prepared for. */
  #prepared: Target | undefined;
  /** `block` is where the work has stopped. The failure stands until that is stored, whatever is stored above it. */
  #failure: { error: unknown; count: number; block: number } | undefined;
  #running: Promise<void> | undefined;
  #stored = 0;

  private constructor(
    private readonly context: SyncContext,
    private readonly options: KeeperOptions,
    writer: LogWriter,
  ) {
    const { signal, progress } = context;
    this.#filler = { writer, rpc: openRpc(options.rpc, { signal, progress, background: true }, true) };
  }

  static async open(context: SyncContext, options: KeeperOptions): Promise<LogKeeper> {
    parseInput(z.int().positive().optional(), options.keepLogs, 'keepLogs');
    return new LogKeeper(context, options, await LogWriter.open(context.destination, context.chain.id));
  }

  /** Why the logs are not keeping up, if a second try has not mended it. */
  get trouble(): string | undefined {
    const { error, count = 0 } = this.#failure ?? {};
    return count > 1 ? `Logs are not being stored. ${messageOf(error)}` : undefined;
  }

  /** Spares requests for what a head has in memory. */
  share(known: KnownLogs): void {
    this.#filler.known = known;
  }

  /**
   * For a block that is about to be published. It waits a while for the logs since the last one, so that a server's
   * `latest` is covered from the start. It never fails.
   */
  async reach(header: BlockRef, accounts: readonly Address[]): Promise<void> {
    const earlier = Math.min(extentOf(this.#filler.writer.coverage)?.to ?? header.number, header.number - 1);
    const target = this.#aim({ header, accounts, isFinal: false });
    const failure = this.#failure;
    const signal = AbortSignal.timeout(PUBLICATION_WAIT_MS);
    const isNear = () => this.#prepared === target && (this.#gapOf(target)?.to ?? -1) <= earlier;
    while (this.#running && !isNear() && !(this.#failure && this.#failure !== failure) && !signal.aborted)
      await once(this.#events, 'step', { signal }).catch(() => {});
  }

  onCheckpoint({ header, accounts, finality }: Checkpoint): void {
    this.#aim({ header, accounts: addressesOf(accounts), isFinal: finality === 'finalized' });
  }

  /** For a sync that publishes once: waits until no gap is left. */
  async finish(): Promise<void> {
    await this.#running;
    this.context.signal.throwIfAborted();
    if (this.#failure) throw this.#failure.error;
  }

  /** Throws if the node keeps giving what does not verify. */
  assertSound(): void {
    const { error, count = 0 } = this.#failure ?? {};
    if (count >= WRONG_ANSWERS && error instanceof VerificationError) throw error;
  }

  /** Call it once the sync's signal is aborted. */
  async close(): Promise<void> {
    await this.#running;
  }

  #aim(target: Target): Target {
    this.#target = target;
    this.#events.emit('target');
    this.#running ??= this.#run();
    return target;
  }

  async #run(): Promise<void> {
    const { signal, progress } = this.context;
    for (let isOver = false; !isOver; ) {
      const target = this.#target as Target;
      const hadTrouble = this.trouble !== undefined;
      let failures = 0;
      try {
        isOver = !(await this.#step(target)) && target === this.#target;
        if (this.#failure && (this.#gapOf(target)?.to ?? -1) < this.#failure.block) this.#failure = undefined;
      } catch (error) {
        failures = (this.#failure?.count ?? 0) + 1;
        this.#failure = { error, count: failures, block: this.#gapOf(target)?.to ?? 0 };
        isOver = !this.options.follows && target === this.#target;
      }
      isOver ||= signal.aborted;
      if (isOver) this.#running = undefined;
      if (hadTrouble !== (this.trouble !== undefined) && this.options.follows && !signal.aborted)
        progress.note(this.trouble ?? 'Logs are being stored again.');
      this.#events.emit('step');
      if (failures > 0 && !isOver && target === this.#target) await this.#pause(failures);
    }
  }

  async #pause(failures: number): Promise<void> {
    const ended = taskScope(this.context.signal);
    const timer = setTimeout(ended.end, Math.min(100 * 2 ** failures, LONGEST_PAUSE_MS));
    await once(this.#events, 'target', { signal: ended.signal }).catch(() => {});
    clearTimeout(timer);
    ended.release();
  }

  #gapOf({ header, accounts }: Target): Gap | undefined {
    return nextGap(this.#filler.writer.coverage, accounts, header.number);
  }

  /** Stores one batch, and says whether there may be more to do. */
  async #step(target: Target): Promise<boolean> {
    const { header, isFinal } = target;
    if (this.#prepared !== target) await this.#prepare(target);
    this.#prepared = target;
    this.#events.emit('step');
    if (isFinal) await this.#filler.writer.update((coverage) => finalized(coverage, header.number));
    const gap = this.#gapOf(target);
    if (!gap) return false;
    await fillGap(this.#filler, gap, header, () => this.#target?.header.hash !== header.hash);
    this.#report(gap, this.#gapOf(target));
    return true;
  }

  async #prepare({ header, accounts }: Target): Promise<void> {
    const { writer } = this.#filler;
    const { startBlock, keepLogs } = this.options;
    await dropRivalOf(this.#filler, header);
    const unstarted = startBlock === undefined ? [] : accounts.filter((address) => !this.#started.has(address));
    await writer.update((coverage) =>
      startingAt(tracking(coverage, accounts, header.number), unstarted, startBlock ?? 0),
    );
    if (unstarted.length > 0 && (startBlock ?? 0) > header.number)
      this.context.progress.note(
        `No logs are stored until the chain reaches --start-block ${startBlock}. It is at block ${header.number}.`,
      );
    for (const address of unstarted) this.#started.add(address);
    if (keepLogs !== undefined && keepLogs <= header.number) await writer.dropBelow(header.number + 1 - keepLogs);
  }

  /** Only work of more than one batch is shown. */
  #report(gap: Gap, next: Gap | undefined): void {
    if (next?.from !== gap.from) return;
    this.#stored += Math.max(gap.to - next.to, 0);
    const [done, total] = [this.#stored, this.#stored + next.to + 1 - next.from];
    this.context.progress.step({ task: 'Storing logs', unit: 'blocks', done, total });
  }
}
