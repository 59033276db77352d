import { addressesOf, findAccount, listAddresses } from '../../chain/accounts.js';
import { getOrAdd, inPieces } from '../../chain/collections.js';
import { InputError } from '../../chain/errors.js';
import { figure } from '../../chain/figures.js';
import type { Header } from '../../chain/header.js';
import type { Address, Hash } from '../../chain/hex.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { StateView } from '../../state/state-view.js';
import { Miner } from '../../trie/miner.js';
import type { OnboardContext } from '../context.js';
import { settleAll } from '../settle.js';
import { sourceAdvice } from '../traces.js';
import { BaseTrie } from './base-trie.js';
import { commonSlots, LikelySlots } from './likely-slots.js';
import { ProbeBook } from './probe-book.js';
import { ProbeIndex, probesOf } from './probe-index.js';
import { Prober } from './prober.js';
import type { StorageSamples } from './samples.js';
import { MAX_CRAWL_SLOTS, TrieWalk } from './trie-walk.js';

/** 16^9 hashes take hours on a few cores, and the next length days. */
const MAX_PROBE_NIBBLES = 9;
/** From here on the wait is worth a word. */
const SLOW_PROBE_NIBBLES = 8;
const ACCOUNTS_AT_ONCE = 256;
const KEYS_IN_FLIGHT = 1024;
const MOST_REQUESTS_IN_FLIGHT = 50;

export type CrawlContext = Pick<
  OnboardContext,
  'chain' | 'rpc' | 'signal' | 'progress' | 'workDir' | 'listed' | 'source' | 'requireSlots'
>;

/** What is known of the accounts' storage before a crawl. */
export interface CrawlStart {
  /** An earlier state. Only what differs from it is fetched. */
  base?: StateView;
  samples?: StorageSamples;
}

/** The crawl cannot finish these accounts, whatever the block. The message is a clause. */
export class OutOfReach extends Error {
  readonly accounts: Address[];

  constructor(walks: readonly TrieWalk[], message: string) {
    super(message);
    this.accounts = addressesOf(walks);
  }
}

/** An unseen node, and a slot whose proof shows it. */
interface NodeRequest {
  path: string;
  slot: Hash;
}

/** A follower makes a crawler for every checkpoint or block, so what depends only on its list is made once. */
const shared = new WeakMap<
  CrawlContext['listed'],
  { book: Promise<ProbeBook>; listed: Set<Address>; common: ProbeIndex }
>();

function sharedBy(context: CrawlContext) {
  const { listed, workDir, progress } = context;
  return getOrAdd(shared, listed, () => ({
    book: ProbeBook.open(workDir, progress),
    listed: new Set(listed),
    common: commonSlots(listed),
  }));
}

/** What spares these accounts a refetch. It completes "Give ...". */
export const refetchAdvice = ({ chain, requireSlots }: CrawlContext, accounts: readonly Address[]): string =>
  `${requireSlots ? '' : "a node's enode as --peer, "}${sourceAdvice(chain, accounts)}`;

const sizeOf = (walks: readonly TrieWalk[]): number => walks.reduce((sum, walk) => sum + walk.size, 0);
const isOpen = (walk: TrieWalk): boolean => walk.open.size > 0;

/** Completes some accounts' tries: finds a probe for each unseen node, and asks the node while the search goes on. */
export class Crawler {
  /** An account whose storage root is the base's has none. */
  readonly walks: TrieWalk[] = [];
  readonly miner: Miner;
  readonly prober: Prober;
  /** Probes that were searched for or came from the base. */
  readonly #found = new ProbeIndex();
  #unopened: readonly Address[];
  #proven: readonly ProvenAccount[] = [];
  #notedNibbles = 0;

  private constructor(
    private readonly context: CrawlContext,
    readonly book: ProbeBook,
    private readonly likely: LikelySlots,
    accounts: readonly Address[],
    private readonly start: CrawlStart,
  ) {
    this.#unopened = accounts;
    this.prober = new Prober(context.rpc);
    this.miner = new Miner(context.signal, (prefix, slot) => {
      for (const probe of probesOf([slot])) {
        this.#found.add(probe);
        book.offer(prefix, probe);
      }
    });
  }

  static async open(context: CrawlContext, accounts: readonly Address[], start: CrawlStart): Promise<Crawler> {
    const { book, listed, common } = sharedBy(context);
    const unlisted = accounts.filter((address) => !listed.has(address));
    const likely = new LikelySlots(common, unlisted);
    return new Crawler(context, await book, likely, accounts, start);
  }

  /** A slot whose hash begins with the prefix. For a whole key, that is the key's own slot. */
  slotFor(prefix: string): Hash | undefined {
    return (this.likely.find(prefix) ?? this.#found.find(prefix) ?? this.book.find(prefix))?.slot;
  }

  /** Returns once no node under the accounts' roots is unseen. If it throws, the search goes on until it is stopped. */
  async complete(
    { header, accounts }: Pick<ProofBundle, 'header' | 'accounts'>,
    deadline = Number.POSITIVE_INFINITY,
  ): Promise<void> {
    this.#proven = accounts;
    await this.#openChanged();
    for (const walk of this.walks) {
      await walk.moveTo(this.#accountOf(walk.address).storageRoot, this.start.samples?.of(walk.address));
    }
    while (this.walks.some(isOpen)) {
      this.context.signal.throwIfAborted();
      this.#assertFits();
      if (performance.now() > deadline) throw new OutOfReach(this.walks.filter(isOpen), 'its time is up');
      const active = this.walks.filter(isOpen).slice(0, ACCOUNTS_AT_ONCE);
      for (const walk of active) await this.#takeProbesFromBase(walk);
      const { requests, unprobed } = this.#plan(active);
      const searchable = unprobed.filter((path) => path.length <= MAX_PROBE_NIBBLES);
      this.miner.want(searchable);
      this.#report(searchable);
      if (requests.size > 0) await this.#fetch(header, requests);
      else if (searchable.length === unprobed.length) await this.miner.nextSlice();
      else if (searchable.some((path) => path.length < SLOW_PROBE_NIBBLES)) await this.miner.nextSlice();
      else throw this.#tooDeep(active);
      for (const walk of active) walk.tidy();
    }
    this.miner.want([]);
  }

  async #openChanged(): Promise<void> {
    const { base: view } = this.start;
    const unchanged: Address[] = [];
    for (const address of this.#unopened) {
      const root = view && (view.cachedAccount(address) ?? (await view.account(address))).storageRoot;
      if (root === this.#accountOf(address).storageRoot) {
        unchanged.push(address);
        continue;
      }
      const base = view && root && new BaseTrie(root, view.trieOf(address));
      const onLeaf = async (key: string, value: Hash) => this.likely.learn(key, value, (await base?.leafAt(key))?.slot);
      this.walks.push(new TrieWalk(address, base, onLeaf));
    }
    this.#unopened = unchanged;
  }

  #accountOf(address: Address): ProvenAccount {
    const account = findAccount(this.#proven, address);
    if (!account) throw new InputError('missing_proof', `The proofs lack ${address}. Capture them with that account.`);
    return account;
  }

  async #takeProbesFromBase({ base, open }: TrieWalk): Promise<void> {
    if (!base) return;
    const paths = [...open.keys()].filter((path) => this.slotFor(path) === undefined);
    for (const probe of await base.probesFor(paths)) this.#found.add(probe);
  }

  #plan(walks: readonly TrieWalk[]) {
    const requests = new Map<TrieWalk, NodeRequest[]>();
    const unprobed: string[] = [];
    for (const walk of walks) {
      const own: NodeRequest[] = [];
      for (const path of walk.open.keys()) {
        const slot = this.slotFor(path);
        if (slot) own.push({ path, slot });
        else unprobed.push(path);
      }
      if (own.length > 0) requests.set(walk, own);
    }
    return { requests, unprobed };
  }

  /** Every request has ended when this does, so that none changes a walk that has moved to another root. */
  async #fetch(header: Header, requests: ReadonlyMap<TrieWalk, NodeRequest[]>): Promise<void> {
    const { prober } = this;
    const batches = [...requests].flatMap(([walk, own]) =>
      inPieces(own, prober.keysPerRequest).map((batch) => ({ walk, batch })),
    );
    const asked = [...requests.keys()];
    const elsewhere = sizeOf(this.walks) - sizeOf(asked);
    const fetchOne = async ({ walk, batch }: (typeof batches)[number]): Promise<void> => {
      // What no longer fits the node's limit is cut anew in the next round.
      if (batch.length > prober.keysPerRequest) return;
      const slots = batch.map(({ slot }) => slot);
      const { nodes } = await prober.prove(header, this.#accountOf(walk.address), slots);
      const paths = batch.map(({ path }) => path);
      await walk.absorb(paths, nodes);
      if (elsewhere + sizeOf(asked) > MAX_CRAWL_SLOTS) this.#assertFits();
    };
    const largest = batches.reduce((most, { batch }) => Math.max(most, batch.length), 1);
    const concurrency = Math.min(Math.ceil(KEYS_IN_FLIGHT / largest), MOST_REQUESTS_IN_FLIGHT);
    await settleAll(batches, fetchOne, concurrency);
  }

  #assertFits(): void {
    if (sizeOf(this.walks) <= MAX_CRAWL_SLOTS) return;
    const huge = this.walks.filter((walk) => walk.size > MAX_CRAWL_SLOTS / 2);
    const unfinished = this.walks.filter(isOpen);
    const blamed = [huge, unfinished].find((walks) => walks.length > 0) ?? this.walks;
    throw new OutOfReach(blamed, `a crawl holds at most ${figure(MAX_CRAWL_SLOTS)} slots`);
  }

  #tooDeep(walks: readonly TrieWalk[]): OutOfReach {
    const isTooDeep = (path: string): boolean => path.length > MAX_PROBE_NIBBLES;
    return new OutOfReach(
      walks.filter(({ open }) => [...open.keys()].some(isTooDeep)),
      `a trie node lies more than ${MAX_PROBE_NIBBLES} nibbles deep, too deep to search for`,
    );
  }

  #adviceFor(nibbles: number): string {
    const deep = addressesOf(this.walks.filter(({ open }) => [...open.keys()].some(({ length }) => length >= nibbles)));
    return `To advance ${listAddresses(deep)} without a search, give ${refetchAdvice(this.context, deep)}.`;
  }

  #report(searched: readonly string[]): void {
    const { progress } = this.context;
    const longest = searched.reduce((most, { length }) => Math.max(most, length), 0);
    if (longest >= SLOW_PROBE_NIBBLES) {
      const cost = `A trie node lies ${longest} nibbles deep: its probe takes about ${figure(16 ** longest)} hashes.`;
      const holdUp = this.start.base && `${cost} No account advances meanwhile. ${this.#adviceFor(longest)}`;
      if (holdUp) progress.blocked?.(holdUp);
      if (longest > this.#notedNibbles) progress.note(holdUp ?? cost);
      this.#notedNibbles = Math.max(this.#notedNibbles, longest);
    }
    progress.step({
      task: this.walks[0]?.base ? 'Refetching storage' : 'Crawling storage',
      unit: 'slots',
      done: this.walks.reduce((sum, { leaves }) => sum + leaves, 0),
      total: sizeOf(this.walks),
      detail: `${figure(this.miner.hashes)} hashes, ${figure(this.prober.requests)} requests`,
    });
  }
}
