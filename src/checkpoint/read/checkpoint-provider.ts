import { EventEmitter, setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { findCheckpoint, prunedError, readCheckpoints } from '../../catalog/catalog.js';
import type { Entry } from '../../catalog/entries.js';
import { EntryIndex, readIndex, readStamp } from '../../catalog/entry-index.js';
import type { Checkpoint } from '../../catalog/manifest.js';
import { leaseEndedError } from '../../catalog/pin.js';
import { differingAccounts } from '../../chain/accounts.js';
import { codeOf, hasCode, messageOf, RefusedError, UnreachableError, VerificationError } from '../../chain/errors.js';
import type { Address, Hash } from '../../chain/hex.js';
import type { LogSource } from '../../chain/logs.js';
import type { Progress } from '../../chain/progress.js';
import { storedLogs } from '../../events/stored/stored-logs.js';
import { cover, jointView } from '../../state/joint-view.js';
import { type LiveProvider, type Served, type Step, unknownBlock } from '../../state/provider.js';
import type { StateView } from '../../state/state-view.js';
import type { Store } from '../../store/store.js';
import { openCheckpointView } from './checkpoint-view.js';
import { ReadLeases } from './read-leases.js';
import { SuccessiveProofs } from './successive-proofs.js';

const POLL_MS = 100;
const OUTAGE_POLL_MS = 1000;
/** A database that has not answered for this long counts as down. */
const SILENCE_MS = 15_000;
const OPEN_VIEWS = 32;

export interface ProviderOptions {
  /** Stay on this checkpoint. Without it, move to each new one. */
  id?: string;
  leaseMs: number;
  /** How often it looks for new checkpoints, besides when it is told to. */
  pollMs?: number;
  wrap(view: StateView): StateView;
  progress: Progress;
}

interface Head extends Served {
  checkpoint: Checkpoint;
  entry: Omit<Entry, 'sequence'>;
}

/** The kept checkpoints of a database. It emits `move` when `latest` has become another. */
export class CheckpointProvider extends EventEmitter implements LiveProvider {
  readonly store: Store;
  readonly logs: LogSource;
  index = new EntryIndex();
  head: Head | undefined;
  /** Why the served checkpoint's own continuation was passed over. Checkpoints of other account sets do not count. */
  stuck: string | undefined;

  readonly #leases: ReadLeases;
  readonly #proofs = new SuccessiveProofs();
  readonly #closed = new AbortController();
  /** Views that were asked for by block. One that was only ever `latest` does not push these out. */
  readonly #views = new LRUCache<string, Promise<StateView>>({ max: OPEN_VIEWS });
  readonly #covers = new LRUCache<string, string[]>({ max: 1000 });
  /** Checkpoints that cannot be followed. Each is judged and reported once. */
  #passedOver = new Set<string>();
  #stamp: string | undefined;
  #running: Promise<void> = Promise.resolve();
  #queued: Promise<void> | undefined;
  #failure: string | undefined;
  #answeredAt = Date.now();

  constructor(
    store: Store,
    private readonly options: ProviderOptions,
  ) {
    super();
    setMaxListeners(0, this, this.#closed.signal);
    this.store = store.until(this.#closed.signal);
    this.logs = storedLogs(this.store);
    this.#leases = new ReadLeases(store, options.leaseMs);
  }

  async start(): Promise<void> {
    const { id } = this.options;
    if (id !== undefined) await this.#moveTo(await findCheckpoint(this.store, id));
    await this.refresh();
    void this.#poll();
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await (this.#queued ?? this.#running).catch(() => {});
    await this.#leases.close();
  }

  /** Resolves once everything that was published before the call has been seen. */
  refresh(): Promise<void> {
    this.#queued ??= this.#running.then(() => {
      this.#queued = undefined;
      const look = this.#look();
      this.#running = look.catch(() => {});
      return look;
    });
    return this.#queued;
  }

  /** Why the database cannot be relied on now, if it cannot. */
  get trouble(): string | undefined {
    return this.#failure ?? (Date.now() - this.#answeredAt > SILENCE_MS ? 'The database is not answering.' : undefined);
  }

  get chainId(): number {
    return this.#requireHead().view.chainId;
  }

  /** As `latest`, but it does not count as a read. */
  peek(): Head {
    const head = this.#requireHead();
    const { snapshot_id, number } = head.entry;
    this.#leases.assertNotEnded(snapshot_id);
    // One that was named by its id, and was orphaned already then, is what the user asked for.
    if (this.index.get(snapshot_id)?.orphaned && !head.checkpoint.orphaned) {
      const next = this.options.id === undefined ? 'Wait for the next checkpoint' : 'Serve another checkpoint';
      throw new RefusedError('orphaned', `The chain has dropped the served block ${number}. ${next}.`);
    }
    return head;
  }

  latest(): Served {
    const head = this.peek();
    this.#leases.read(head.entry.snapshot_id);
    return head;
  }

  async at(block: number | Hash, canonical = false): Promise<StateView> {
    const find = (): Entry[] => this.index.ofBlock(block, canonical, this.#requireHead().entry);
    let found = this.head ? find() : [];
    if (found.length === 0) {
      await this.refresh();
      found = find();
    }
    if (found.length === 0) {
      this.#leases.assertNotEnded(block);
      throw unknownBlock(block, this.#requireHead().entry.number);
    }
    const ids = found.map((entry) => entry.snapshot_id);
    if (ids.length === 1) return this.#read(ids[0] as string);
    const [first, ...others] = await Promise.all((await this.#cover(ids)).map((id) => this.#read(id)));
    if (!first) throw await prunedError(this.store, ids[0] as string);
    return others.length === 0 ? first : jointView(first, ...others);
  }

  after(number: number): number | undefined {
    const { chain_id } = this.#requireHead().entry;
    return this.index.all.findLast((entry) => entry.number > number && entry.chain_id === chain_id && !entry.orphaned)
      ?.number;
  }

  /** Whether a checkpoint of this block is known to be kept. */
  has(hash: Hash): boolean {
    return this.head !== undefined && this.index.ofBlock(hash, true, this.head.entry).length > 0;
  }

  stepFrom({ snapshotId }: StateView): Step | undefined {
    if (this.peek().view.snapshotId === snapshotId) return undefined;
    return { to: this.latest().view, isReorg: this.index.get(snapshotId)?.orphaned === true };
  }

  idOf(view: StateView): string {
    return view.snapshotId;
  }

  /** The checkpoint with this id or prefix. */
  async byId(id: string): Promise<StateView> {
    const { snapshot_id } = await findCheckpoint(this.store, id).catch(async (error) => {
      if (codeOf(error) !== 'no_checkpoint') throw error;
      await this.refresh();
      const ended = this.#leases.endedId(id.trim().toLowerCase());
      throw ended ? leaseEndedError(ended) : error;
    });
    return this.#read(snapshot_id);
  }

  #requireHead(): Head {
    if (this.head) return this.head;
    throw new UnreachableError(
      'no_checkpoint',
      `The database ${this.store.database} has no checkpoint yet. Ask again once one is published.`,
    );
  }

  async #cover(ids: string[]): Promise<string[]> {
    const known = this.#covers.get(ids.join());
    if (known) return known;
    const checkpoints = await readCheckpoints(this.store, ids);
    const needed = cover(checkpoints).map((checkpoint) => checkpoint.snapshot_id);
    this.#covers.set(ids.join(), needed);
    return needed;
  }

  async #read(id: string): Promise<StateView> {
    const served = id === this.head?.entry.snapshot_id ? this.head.view : undefined;
    // Once a lease has run out, a pruner may be at work, so the view is opened anew with the full handshake.
    if (!served && this.#leases.lapse(id)) this.#views.delete(id);
    this.#leases.read(id);
    const known = this.#views.get(id);
    if (known) return known;
    const opening = served ? Promise.resolve(served) : this.#manifest(id).then((found) => this.#open(found));
    this.#views.set(id, opening);
    opening.catch(() => this.#views.delete(id));
    const view = await opening;
    this.#leases.read(id);
    return view;
  }

  async #manifest(id: string): Promise<Checkpoint> {
    const [checkpoint] = await readCheckpoints(this.store, [id]);
    if (!checkpoint) throw await prunedError(this.store, id);
    return checkpoint;
  }

  async #open(checkpoint: Checkpoint): Promise<StateView> {
    const [proofs] = await Promise.all([this.#proofs.open(this.store, checkpoint), this.#leases.take(checkpoint)]);
    return this.options.wrap(await openCheckpointView(this.store, checkpoint, proofs));
  }

  async #moveTo(checkpoint: Checkpoint): Promise<void> {
    const { snapshot_id, chain_id, header, finality, orphaned } = checkpoint;
    const view = await this.#open(checkpoint);
    const left = this.head?.entry.snapshot_id;
    const entry = { snapshot_id, chain_id, number: header.number, hash: header.hash, orphaned };
    this.head = { view, finality, checkpoint, entry };
    this.stuck = undefined;
    this.emit('move');
    if (!left || this.#leases.isWanted(left)) return;
    this.#views.delete(left);
    await this.#leases.release(left);
  }

  async #look(): Promise<void> {
    const stamp = await readStamp(this.store, this.#closed.signal);
    this.#answeredAt = Date.now();
    if (this.head) this.#leases.tend(this.head.entry.snapshot_id);
    if (stamp === this.#stamp) return;
    const index = await readIndex(this.store, this.index);
    const gone = index === this.index ? [] : this.index.all.filter(({ snapshot_id }) => !index.get(snapshot_id));
    await this.#leases.notePruned(gone);
    this.index = index;
    this.#passedOver = new Set([...this.#passedOver].filter((id) => this.index.get(id)));
    for (const id of [...this.#views.keys()]) if (!this.index.get(id)) this.#views.delete(id);
    if (this.options.id === undefined) await this.#follow();
    this.#stamp = stamp;
  }

  async #follow(): Promise<void> {
    const from = this.head;
    for (const { snapshot_id: id, chain_id, number, orphaned } of this.index.all) {
      if (from && (number < from.entry.number || (id === from.entry.snapshot_id && !orphaned))) return;
      if (orphaned || this.#passedOver.has(id) || (from && chain_id !== from.entry.chain_id)) continue;
      let checkpoint: Checkpoint | undefined;
      try {
        checkpoint = await this.#manifest(id);
        if (checkpoint.orphaned) continue;
        const lacking = this.#lackedBy(checkpoint);
        if (!lacking) return await this.#moveTo(checkpoint);
        this.#passOver(checkpoint, `It lacks ${lacking}. To serve it, restart the server.`);
      } catch (error) {
        if (hasCode(error, ['pruned', 'lease_ended'])) continue;
        if (!from || !checkpoint || !(error instanceof VerificationError)) throw error;
        this.#passOver(checkpoint, error.message);
      }
    }
  }

  /** A successor has dropped its accounts on purpose. Any other checkpoint that lacks one is of another set. */
  #lackedBy({ accounts, base, by_sync }: Checkpoint): Address | undefined {
    if (by_sync || base === this.head?.entry.snapshot_id) return undefined;
    const lost = differingAccounts(this.head?.checkpoint.accounts ?? [], accounts, () => true);
    return lost.find(({ old }) => old?.storage === 'complete')?.address;
  }

  #passOver({ snapshot_id: id, base }: Checkpoint, reason: string): void {
    this.#passedOver.add(id);
    if (base === this.head?.entry.snapshot_id) {
      this.stuck = `The server cannot move to ${id}, which continues the served checkpoint. ${reason}`;
    }
    this.options.progress.note(`Not moving to the checkpoint ${id}. ${reason}`);
  }

  async #poll(): Promise<void> {
    const { signal } = this.#closed;
    const { pollMs = POLL_MS } = this.options;
    while (await sleep(this.#failure ? OUTAGE_POLL_MS : pollMs, true, { signal }).catch(() => false)) {
      const failure = await this.refresh().then(() => undefined, messageOf);
      if (signal.aborted) return;
      if (failure && !this.#failure) this.options.progress.note(`Cannot look for new checkpoints. ${failure}`);
      if (!failure && this.#failure) this.options.progress.note('The database answers again.');
      this.#failure = failure;
    }
  }
}
