import { once } from 'node:events';
import type { Header } from '../../chain/header.js';
import { openRpc } from '../../net/rpc/client.js';
import { watchHeads } from '../../net/rpc/new-heads.js';
import type { Rpc } from '../../net/rpc/rpc.js';
import { confirmHeader } from '../../proofs/confirm.js';
import { completeAddresses } from '../../state/account-state.js';
import { type HeadBlock, viewOfBlock } from '../../state/head-block.js';
import type { HeadSource, Lag } from '../../state/head-provider.js';
import { RecentBlocks } from '../../state/recent-blocks.js';
import type { StateView } from '../../state/state-view.js';
import type { SyncContext } from '../context.js';
import type { HeadLogs } from '../logs/head-logs.js';
import type { SyncOptions } from '../options.js';
import type { SyncMemory } from '../sync-record.js';
import { anchorBlock, holdsTheSame, type Published } from './anchor.js';
import { BlockChanges } from './block-changes.js';
import { BlockMaker } from './block-maker.js';
import { ClientParts } from './client-parts.js';
import { FinalBlock } from './final-block.js';
import { Handover } from './handover.js';
import { HeadHealth } from './head-health.js';
import { mayKeepAnchor, obstacle, retryPause, type Standing, troubleOf, wantsCheckpoint } from './head-policy.js';
import { DeepFork, NodeChain } from './node-chain.js';

export interface HeadOptions {
  /** How long a block is kept after a client has named it. */
  leaseMs: number;
  budgetBytes?: number;
}

/** The head repeats a failed step itself, with whatever block is the newest by then. */
const PATIENCE_MS = 1000;
/** While no block comes, finality and leases are looked at this often. */
const IDLE_MS = 1000;
/** A second provider that has another block is likelier to be right than late. */
const CONFIRM_MS = 2000;
const TRACES_AHEAD = 4;
/** The longest that a `track` waits for the blocks above its checkpoint. */
const ADOPT_MS = 10_000;

/** Keeps every block from the newest checkpoint to the node's newest in memory, until the sync's signal is aborted. */
export class Head implements HeadSource {
  readonly blocks: RecentBlocks;
  readonly handover: Handover;
  readonly hasFinality: boolean;
  /** Set where the logs are stored too. */
  logs: HeadLogs | undefined;
  readonly #rpc: Rpc;
  readonly #chain: NodeChain;
  readonly #maker: BlockMaker;
  readonly #final: FinalBlock;
  readonly #parts: ClientParts;
  readonly #health = new HeadHealth();
  /** What `close` waits for. */
  readonly #running = new Set<Promise<void>>();
  #newest: Published | undefined;
  #taken: Published | undefined;
  /** The newest anchor, and the last block that has been made on it. */
  #line: { anchor: Published; since: number; tip: HeadBlock; changes: BlockChanges } | undefined;
  #isWoken = false;
  #wake = (): void => {};

  constructor(
    private readonly context: SyncContext,
    private readonly memory: SyncMemory,
    private readonly options: HeadOptions &
      Pick<SyncOptions, 'rpc' | 'endpoint' | 'source' | 'confirmations' | 'extras'>,
  ) {
    this.blocks = new RecentBlocks(options.leaseMs, options.budgetBytes);
    this.hasFinality = options.confirmations === undefined;
    this.#rpc = openRpc(options.rpc, { signal: context.signal, patienceMs: PATIENCE_MS }, true);
    this.#chain = new NodeChain(this.#rpc, this.blocks);
    this.#maker = new BlockMaker({ ...context, rpc: this.#rpc });
    this.#final = new FinalBlock(this.#rpc, this.blocks, options.confirmations, context.lightClient);
    this.#parts = new ClientParts(context.probe({ patienceMs: PATIENCE_MS }), this.blocks);
    this.handover = new Handover(this.blocks, () =>
      this.#newest && !this.#trouble ? completeAddresses(this.#newest.checkpoint.accounts).join() : undefined,
    );
  }

  get announced(): number {
    return this.#chain.target?.number ?? -1;
  }

  get trouble(): string | undefined {
    return this.#trouble ?? (this.#health.hasCaughtUp ? undefined : 'The head has not caught up with the node yet.');
  }

  get wantsCheckpoint(): boolean {
    return this.#newest !== undefined && wantsCheckpoint(this.#standing, performance.now());
  }

  /** The block for the next checkpoint, if the head is keeping up. */
  get final(): HeadBlock | undefined {
    const { final, published } = this.blocks;
    return final && final.header.number >= published && !this.#trouble ? final : undefined;
  }

  lag(): Lag {
    const [ms, served] = [this.#health.lagMs, this.blocks.head?.header.number];
    if (ms === undefined || served === undefined) return { lag_blocks: null, lag_ms: null };
    return { lag_blocks: Math.max(this.announced - served, 0), lag_ms: Math.round(ms) };
  }

  open(block: HeadBlock): StateView {
    return this.options.extras === false ? viewOfBlock(block) : this.#parts.open(block);
  }

  /** The first checkpoint starts the head. */
  onCheckpoint(published: Published): void {
    const isFirst = !this.#newest;
    if (published.checkpoint.snapshot_id === this.#newest?.checkpoint.snapshot_id) return;
    this.#newest = published;
    this.blocks.published = published.checkpoint.header.number;
    this.#wakeUp();
    if (!isFirst) return;
    const onFailure = (error: unknown): void => this.#health.fail('watch', error);
    const onHead = (header: Header): void => this.#hear(header);
    this.#track(watchHeads(this.options.rpc, this.#rpc, this.context.signal, { onHead, onFailure }));
    this.#track(this.#run());
  }

  /** As `onCheckpoint`, but waits until `latest` has the checkpoint's accounts, unless the head is in trouble. */
  async adopt(published: Published): Promise<void> {
    this.onCheckpoint(published);
    const signal = AbortSignal.timeout(ADOPT_MS);
    const isDone = () => this.#taken === this.#newest && this.blocks.head?.anchor === this.#line?.tip.anchor;
    while (!isDone() && !this.#trouble && !signal.aborted && !this.context.signal.aborted)
      await once(this.blocks, 'move', { signal }).catch(() => {});
  }

  /** Call it once the signal is aborted. A block that nobody watches any more could be replaced unnoticed, so all go. */
  async close(): Promise<void> {
    this.#wakeUp();
    await Promise.all(this.#running);
    await this.#final.proving;
    this.blocks.clear();
    this.blocks.emit('move');
    await Promise.all(this.#running);
  }

  get #standing(): Standing {
    return {
      served: Math.max(this.blocks.head?.header.number ?? 0, this.blocks.published),
      announced: this.announced,
      final: this.#final.number,
      anchorBytes: this.#line?.tip.anchor.bytes ?? 0,
      isFull: this.blocks.isFull,
      failure: this.#health.failures.watch ?? this.#health.failures.step,
    };
  }

  get #trouble(): string | undefined {
    return troubleOf(this.#standing, performance.now());
  }

  #track(work: Promise<void>): void {
    const tracked: Promise<void> = work.catch(() => {}).finally(() => this.#running.delete(tracked));
    this.#running.add(tracked);
  }

  #wakeUp(): void {
    this.#isWoken = true;
    this.#wake();
  }

  #hear(header: Header): void {
    const isNew = header.hash !== this.#chain.target?.hash || this.#health.failures.watch !== undefined;
    this.#health.failures.watch = undefined;
    if (!isNew) return;
    this.#chain.target = header;
    this.#chain.hear(header);
    if (!this.blocks.find(header.hash)) this.#health.fallBehind();
    this.#wakeUp();
  }

  async #run(): Promise<void> {
    const { signal, progress } = this.context;
    for (let noted: string | undefined; !signal.aborted; ) {
      this.#isWoken = false;
      let fork: string | undefined;
      try {
        await this.#step();
        this.#health.failures.step = undefined;
      } catch (error) {
        if (signal.aborted) break;
        this.#health.fail('step', error);
        // The follower decides what becomes of the checkpoints. Until then they alone are served.
        if (error instanceof DeepFork && !this.hasFinality) this.#abandonLine(error.number);
        if (error instanceof DeepFork) fork = error.message;
      }
      const trouble = this.#trouble ?? fork;
      if (!trouble !== !noted) progress.note(trouble ?? 'The head advances again.');
      noted = trouble;
      this.blocks.trim();
      this.blocks.emit('move');
      const { step } = this.#health.failures;
      await this.#rest(step ? retryPause(performance.now() - step.since) : IDLE_MS);
    }
    this.#line?.changes.close();
    this.blocks.emit('move');
  }

  async #rest(ms: number): Promise<void> {
    if (this.#isWoken) return;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      timer = setTimeout(resolve, ms);
    });
    clearTimeout(timer);
  }

  /** Takes the newest checkpoint, and makes the blocks up to the node's newest. */
  async #step(): Promise<void> {
    const { blocks } = this;
    const newest = this.#newest as Published;
    if (newest !== this.#taken) await this.#take(newest);
    this.#taken = newest;
    const line = this.#line;
    if (!line) throw new DeepFork(blocks.published);
    this.#final.mark();
    const floor = this.hasFinality ? (blocks.final?.header.number ?? 0) : blocks.published;
    const isFree = !obstacle(this.#standing);
    const { parent, path = [] } = (isFree && (await this.#chain.pathFrom(line.tip.header.number, floor))) || {};
    const asking = this.#final.ask(this.announced);
    asking.catch(() => {});
    this.#final.assertMayServe(path);
    let before = parent as HeadBlock;
    for (const [at, header] of path.entries()) {
      for (const ahead of path.slice(at, at + TRACES_AHEAD))
        line.changes.of(ahead, this.#chain.heardAt(ahead)).catch(() => {});
      before = line.tip = await this.#make(before, header, line.changes);
      blocks.add(before);
      this.#final.mark();
      const next = path[at + 1] ?? this.#chain.target ?? header;
      const heardAt = this.#chain.heardAt(next);
      if (blocks.find(next.hash)) this.#health.catchUp(performance.now() - heardAt);
      else this.#health.moveOn(heardAt);
      this.#health.failures.step = undefined;
      blocks.emit('move');
      blocks.trim();
      if (this.#newest !== newest || blocks.isFull || this.context.signal.aborted) return;
    }
    const { target } = this.#chain;
    if (isFree && target) this.#health.hasCaughtUp = true;
    if (target && blocks.find(target.hash)) this.#health.catchUp();
    await asking;
    this.#final.mark();
  }

  async #make(parent: HeadBlock, header: Header, changes: BlockChanges): Promise<HeadBlock> {
    const { confirmRpc, chain, signal } = this.context;
    const earlier = this.blocks.findAny(header.hash);
    const told = changes.of(header, this.#chain.heardAt(header));
    const confirmed =
      confirmRpc && !earlier ? confirmHeader(confirmRpc, chain.id, header, { signal, lagMs: CONFIRM_MS }) : undefined;
    const state = told.then((found) => found?.state);
    void Promise.allSettled([confirmed, state]);
    const calls = (this.memory.record.calls ?? []).map(({ call }) => call);
    const { block, isAsTold } = await this.#maker.make(parent, header, { changes: state, earlier, calls });
    await confirmed;
    const found = await told;
    if (found?.isOfRun && isAsTold) this.handover.keep(found.state, changes.accounts.join());
    return block;
  }

  /** A checkpoint makes its block final. It becomes the anchor of the blocks above it, unless theirs will still do. */
  async #take(published: Published): Promise<void> {
    const { blocks, context, options } = this;
    const line = this.#line;
    const { number, hash } = published.checkpoint.header;
    const own = blocks.find(hash);
    if (
      own &&
      line &&
      holdsTheSame(line.anchor, published) &&
      mayKeepAnchor(this.#standing, performance.now() - line.since)
    )
      return blocks.markFinal(own);
    const dead = own ? undefined : await this.#chain.lowestDead(number);
    const tip = await anchorBlock(context.destination, published, (release) => this.#track(release));
    if (dead !== undefined) blocks.replaceFrom(dead);
    blocks.add(tip);
    blocks.markFinal(tip);
    blocks.emit('move');
    this.#maker.remember(tip);
    for (const overlay of (own ?? line?.tip)?.overlays.values() ?? []) overlay.retire();
    const accounts = completeAddresses(published.checkpoint.accounts);
    let changes = line?.changes;
    if (!changes || !own || changes.accounts.join() !== accounts.join()) {
      changes?.close();
      const endpoint = options.source === 'rpc' ? options.endpoint : undefined;
      const tracer = endpoint ? openRpc(endpoint, { signal: context.signal, patienceMs: PATIENCE_MS }) : this.#rpc;
      changes = new BlockChanges(context, tracer, accounts, number + 1);
    }
    this.#line = { anchor: published, since: performance.now(), tip, changes };
  }

  #abandonLine(deadFrom: number): void {
    if (this.#line) this.blocks.replaceFrom(deadFrom);
    this.#line?.changes.close();
    this.#line = undefined;
    this.blocks.clear();
  }
}
