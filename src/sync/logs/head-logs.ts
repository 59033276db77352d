import { LRUCache } from 'lru-cache';
import { addressesOf, findAccount } from '../../chain/accounts.js';
import { Cache } from '../../chain/cache.js';
import { messageOf, UnreachableError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import type { Address, Hash } from '../../chain/hex.js';
import type { BlockLog, BlockRange, BlockRef, LogFilter, LogListener, LogSource, Tip } from '../../chain/logs.js';
import { matcherOf, sizeOf } from '../../chain/logs.js';
import { Emitters, proveLogs } from '../../events/proven/block-logs.js';
import { headersDown, withLogs } from '../../events/proven/walk.js';
import { notStored, storedLogs } from '../../events/stored/stored-logs.js';
import { openRpc } from '../../net/rpc/client.js';
import type { Rpc } from '../../net/rpc/rpc.js';
import { Coalescer } from '../../state/coalescer.js';
import type { Anchor } from '../../state/head-block.js';
import type { RecentBlocks } from '../../state/recent-blocks.js';
import type { SyncContext } from '../context.js';
import type { KnownLogs } from './fill-gap.js';

/** A failed block is tried again at the head's next move. */
const PATIENCE_MS = 1000;
/** Listeners that have fallen further behind are ended. */
const MOST_BLOCKS_BEHIND = 4096;

/** So are all, if a reorganization goes deeper than this much of the logs that were told. */
const TOLD_BYTES = 32 * 2 ** 20;

const bytesOf = (logs: BlockLog[]): number => logs.reduce((sum, log) => sum + sizeOf(log), 200);

/** By block hash, with the accounts that they were proven for. */
const proven = new Cache<{ emitters: Emitters; logs: BlockLog[] }>(({ logs }) => bytesOf(logs), 64);

const holdsAll = (emitters: Emitters, addresses: Iterable<Address>): boolean =>
  emitters === addresses || [...addresses].every((address) => emitters.has(address));

/** The logs of the blocks in memory, in front of the stored ones. It follows the head, and never holds it up. */
export class HeadLogs implements LogSource, KnownLogs {
  readonly #rpc: Rpc;
  readonly #stored: LogSource;
  readonly #proving = new Coalescer<Hash, void>();
  readonly #listeners = new Map<LogListener, (log: BlockLog) => boolean>();
  /** The blocks that have been told of and may yet be replaced, oldest first, after one that cannot. */
  #told: BlockRef[] = [];
  readonly #toldLogs: LRUCache<Hash, BlockLog[]>;
  #wanted: { anchor: Anchor | undefined; emitters: Emitters } | undefined;
  #isAdvancing = false;
  #failure: { error: unknown; count: number } | undefined;

  constructor(
    private readonly context: SyncContext,
    private readonly blocks: RecentBlocks,
    url: string,
    toldBytes = TOLD_BYTES,
  ) {
    this.#toldLogs = new LRUCache({ maxSize: toldBytes, sizeCalculation: bytesOf });
    this.#rpc = openRpc(url, { signal: context.signal, patienceMs: PATIENCE_MS }, true);
    this.#stored = storedLogs(context.destination);
    blocks.on('move', () => void this.#advance());
  }

  get trouble(): string | undefined {
    const { error, count = 0 } = this.#failure ?? {};
    return count > 2 ? `The logs of new blocks are held up. ${messageOf(error)}` : undefined;
  }

  readonly header = (number: number): Header | undefined => this.blocks.find(number)?.header;

  logs(header: Header, emitters: Emitters): BlockLog[] | undefined {
    const known = proven.get(header.hash);
    return known && holdsAll(known.emitters, emitters)
      ? known.logs.filter(({ address }) => emitters.has(address))
      : undefined;
  }

  numberOf(hash: Hash): Promise<number | undefined> {
    return this.#stored.numberOf(hash);
  }

  async *read(tip: Tip, filter: LogFilter, { from, to }: BlockRange, signal?: AbortSignal): AsyncGenerator<BlockLog[]> {
    const { published, head } = this.blocks;
    if (!head || tip.header.number <= published) return yield* this.#stored.read(tip, filter, { from, to }, signal);
    const above = await this.#headersUpTo(tip.header, Math.max(from, published + 1));
    if (to > published) this.#assertTracked(filter);
    if (from <= published) {
      const header = { number: published, hash: (above[0] as Header).parentHash };
      yield* this.#stored.read({ ...tip, header }, filter, { from, to: Math.min(to, published) }, signal);
    }
    const matches = matcherOf(filter);
    const asked = above.filter(({ number }) => number <= to);
    for await (const { logs } of withLogs(asked, (header) => this.#logsOf(header, filter.addresses)))
      yield logs.filter(matches);
  }

  listen(listener: LogListener): () => void {
    this.#assertTracked(listener.filter);
    this.#listeners.set(listener, matcherOf(listener.filter));
    // A call may have brought an account into the head since its anchor.
    if (!holdsAll(this.#emitters, listener.filter.addresses)) this.#wanted = undefined;
    return () => void this.#listeners.delete(listener);
  }

  #assertTracked({ addresses }: LogFilter): void {
    const { head } = this.blocks;
    if (!head) throw new UnreachableError('no_checkpoint', 'The head has no block yet. Ask again in a moment.');
    const untracked = addresses.filter((address) => !findAccount(head.accounts, address));
    if (untracked.length > 0) throw notStored(untracked);
  }

  /** The tracked accounts, and those that are listened for: an account that is let go stays proven for its listeners. */
  get #emitters(): Emitters {
    const { head } = this.blocks;
    if (!this.#wanted || (head && head.anchor !== this.#wanted.anchor)) {
      const heard = [...this.#listeners.keys()].flatMap(({ filter }) => filter.addresses);
      this.#wanted = { anchor: head?.anchor, emitters: new Emitters([...addressesOf(head?.accounts ?? []), ...heard]) };
    }
    return this.#wanted.emitters;
  }

  /** Has all logs of these addresses, and may have others. */
  async #logsOf(header: Header, addresses: Iterable<Address>): Promise<BlockLog[]> {
    const known = () => {
      const found = proven.get(header.hash);
      return found && holdsAll(found.emitters, addresses) ? found.logs : undefined;
    };
    const prove = async (emitters: Emitters) =>
      void proven.set(header.hash, { emitters, logs: await proveLogs(this.#rpc, header, emitters) });
    if (!known()) await this.#proving.run(header.hash, () => prove(this.#emitters));
    // The tracked accounts may have changed meanwhile.
    return known() ?? proveLogs(this.#rpc, header, new Emitters(addresses));
  }

  /** Oldest first, from the lowest block or from above one that `isBase`. */
  async #headersUpTo(top: BlockRef, lowest: number, isBase?: (hash: Hash) => boolean): Promise<Header[]> {
    const headers: Header[] = [];
    for await (const header of headersDown(this.#rpc, top, lowest, this.header)) {
      headers.push(header);
      if (isBase?.(header.parentHash)) break;
    }
    return headers.reverse();
  }

  async #advance(): Promise<void> {
    if (this.#isAdvancing) return;
    this.#isAdvancing = true;
    const hadTrouble = this.trouble !== undefined;
    try {
      while (!this.context.signal.aborted && (await this.#step())) this.#failure = undefined;
      this.#failure = undefined;
    } catch (error) {
      this.#failure = { error, count: (this.#failure?.count ?? 0) + 1 };
    }
    this.#isAdvancing = false;
    if (hadTrouble !== (this.trouble !== undefined) && !this.context.signal.aborted)
      this.context.progress.note(this.trouble ?? 'The logs of new blocks come again.');
  }

  /** Tells what lies between the last told block and the head, and says whether there was any. */
  async #step(): Promise<boolean> {
    const { blocks } = this;
    const head = blocks.head?.header;
    if (!head) return false;
    const [first, last] = [this.#told[0], this.#told.at(-1)];
    if (!first || !last) return this.#restart(head);
    const placeOf = (hash: Hash): number => this.#told.findLastIndex((told) => told.hash === hash);
    const isTold = placeOf(head.hash) >= 0;
    // The head may have gone back to its checkpoint, only to make the same blocks again.
    if (isTold && !blocks.wasReplaced(last.hash)) return false;
    if (head.number - last.number > MOST_BLOCKS_BEHIND) return this.#restart(head);
    const path = isTold ? [] : await this.#headersUpTo(head, first.number + 1, (hash) => placeOf(hash) >= 0);
    const base = placeOf(path[0]?.parentHash ?? head.hash);
    const dead = this.#told.slice(base + 1).map(({ hash }) => this.#toldLogs.peek(hash));
    if (base < 0 || !dead.every((logs) => logs !== undefined)) return this.#restart(head);
    this.#told.length = base + 1;
    for (const logs of dead) this.#tell(logs, true);
    const emitters = this.#emitters;
    for await (const { header, logs } of withLogs(path, (header) => this.#logsOf(header, emitters))) {
      this.#told.push({ number: header.number, hash: header.hash });
      this.#toldLogs.set(header.hash, logs);
      this.#tell(logs, false);
    }
    const lastFinal = this.#told.findLastIndex(({ number }) => number <= blocks.published);
    for (const { hash } of this.#told.splice(0, Math.max(lastFinal, 0))) this.#toldLogs.delete(hash);
    return path.length > 0;
  }

  /** Goes on from this block. A new head's first is that of its checkpoint. */
  #restart(head: Header): boolean {
    for (const listener of this.#told.length > 0 ? this.#listeners.keys() : []) {
      this.#listeners.delete(listener);
      listener.end('Some blocks could not be followed. Subscribe again, and catch up with eth_getLogs.');
    }
    this.#told = [head];
    return false;
  }

  #tell(logs: BlockLog[], removed: boolean): void {
    for (const [listener, matches] of logs.length > 0 ? this.#listeners : []) {
      const own = logs.filter(matches);
      if (own.length > 0) listener.tell(own, removed);
    }
  }
}
