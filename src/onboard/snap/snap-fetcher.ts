import { join } from 'node:path';
import { findAccount, listAddresses } from '../../chain/accounts.js';
import { figure } from '../../chain/figures.js';
import { type Address, EMPTY_ROOT } from '../../chain/hex.js';
import type { Build, Staged } from '../../checkpoint/build/build.js';
import { NoPeer } from '../../net/p2p/peer-failed.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { StateView } from '../../state/state-view.js';
import { LEAF_BYTES } from '../../trie/leaves.js';
import type { OnboardContext } from '../context.js';
import { settleAll } from '../settle.js';
import { stageLeaves } from '../stage-leaves.js';
import { MAX_STALLS, Stalls } from '../stalls.js';
import { MethodFailed, type StorageFetcher, WindowMoved } from '../storage-fetcher.js';
import { sourceAdvice } from '../traces.js';
import { Download } from './download.js';
import { fetchRanges } from './fetch-ranges.js';
import { claimFolder, type Folder } from './folders.js';
import { Healing } from './heal.js';
import { patch } from './patch.js';
import type { Peers, Target } from './peers.js';
import { BUCKETS, type Proven } from './range.js';
import { type OlderStorage, WorkingCopy } from './working-copy.js';

const ACCOUNTS_AT_ONCE = 2;

/** What is held of an account that has storage to fetch. */
interface Held {
  folder: Folder;
  download?: Download;
  /** There is one once the download has no gap. */
  copy?: WorkingCopy;
  /** The copy has every write up to this block. */
  block: number;
}

/**
 * Storage from peers. Without `base` it downloads each account in ranges, at whatever blocks it is given, and then brings
 * those to one block: by a source's writes where it can, and else by healing. With `base` it heals that, and stages a delta.
 */
export class SnapFetcher implements StorageFetcher {
  readonly #held = new Map<Address, Held>();
  readonly #firstRequest: number;
  /** The accounts of the last `reach`. */
  #proven: Proven[] = [];
  #stalls = new Stalls();
  #mayPatch: boolean;
  #downloaded = 0;
  #healedNodes = 0;
  #patchedBlocks = 0;

  constructor(
    private readonly context: OnboardContext,
    private readonly peers: Peers,
    private readonly accounts: Address[],
    private readonly base?: StateView,
  ) {
    this.#firstRequest = peers.requests;
    this.#mayPatch = !base;
  }

  async reach({ header, accounts }: ProofBundle): Promise<void> {
    const own = new Set(this.accounts);
    this.#proven = accounts.filter(({ address }) => own.has(address));
    const target = { header };
    try {
      await settleAll(this.#due(), (account) => this.#copy(account, target), ACCOUNTS_AT_ONCE);
      await this.#patch(header.number);
      await this.#heal(target);
    } catch (cause) {
      throw cause instanceof NoPeer ? new MethodFailed('snap', this.accounts, cause.message, { cause }) : cause;
    }
    for (const held of this.#held.values()) held.block = header.number;
    this.#stalls = new Stalls();
  }

  /** The accounts with storage that is not yet as proven. */
  #due(): Proven[] {
    const rootOf = (address: Address) =>
      this.#held.get(address)?.copy?.root ?? findAccount(this.base?.accounts ?? [], address)?.storage_root;
    return this.#proven.filter(
      ({ address, storageRoot }) => storageRoot !== EMPTY_ROOT && storageRoot !== rootOf(address),
    );
  }

  async #copy(account: Proven, target: Target): Promise<void> {
    const { context, base } = this;
    const { address } = account;
    let held = this.#held.get(address);
    if (!held) {
      held = { folder: await claimFolder(context, base ? undefined : `${context.chain.id}-${address}`), block: 0 };
      this.#held.set(address, held);
    }
    if (held.copy) return;
    const older = await (base ? storageIn(base, address) : this.#download(held, account, target));
    held.copy = new WorkingCopy(context.store, join(held.folder.path, 'writes'), older);
  }

  async #download(held: Held, account: Proven, target: Target): Promise<OlderStorage> {
    const { store, progress } = this.context;
    if (!held.download) {
      const onPiece = ({ slots }: Download) =>
        progress.step({ task: 'Reading the download', unit: 'slots', done: slots });
      held.download = await Download.open(store, held.folder.path, onPiece);
      const { slots } = held.download;
      if (slots > 0) progress.note(`Resuming ${account.address}, of which ${figure(slots)} slots are downloaded.`);
    }
    const { download } = held;
    await fetchRanges(this.peers, target, account, download, () => this.#showDownloads());
    const older = await download.finish();
    this.#downloaded += download.slots;
    Object.assign(held, { download: undefined, block: download.oldestBlock });
    return older;
  }

  /** Keys fall evenly, so the share of the buckets that has come gives the total. */
  #showDownloads(): void {
    let [done, total] = [this.#downloaded, this.#downloaded];
    for (const { download } of this.#held.values()) {
      if (!download?.buckets) continue;
      done += download.slots;
      total += (download.slots * BUCKETS) / download.buckets;
    }
    this.context.progress.step({ task: 'Downloading storage', unit: 'slots', done, total });
  }

  #heldOf(address: Address): Held & { copy: WorkingCopy } {
    return this.#held.get(address) as Held & { copy: WorkingCopy };
  }

  /** A source that once falls short is not asked again. */
  async #patch(last: number): Promise<void> {
    const due = this.#due().map(({ address }) => ({ address, ...this.#heldOf(address) }));
    const first = due.reduce((oldest, { block }) => Math.min(oldest, block), last) + 1;
    if (!this.#mayPatch || first > last) return;
    this.#patchedBlocks += await patch(
      this.context,
      new Map(due.map(({ address, copy }) => [address, copy])),
      first,
      last,
    );
    for (const { copy } of due) await copy.rehash();
    this.#mayPatch = this.#due().length === 0;
  }

  async #heal(target: Target): Promise<void> {
    const { progress, chain } = this.context;
    const passes = this.#due().map((account) => {
      const { copy } = this.#heldOf(account.address);
      return { account, copy, healing: new Healing(account, copy) };
    });
    const unseen = (): number => passes.reduce((sum, { healing }) => sum + healing.unseen, 0);
    const onNodes = (count: number): void => {
      this.#healedNodes += count;
      progress.step({
        task: 'Healing',
        unit: 'nodes',
        done: this.#healedNodes,
        detail: `block ${target.header.number}`,
      });
    };
    const heal = async ({ account, copy, healing }: (typeof passes)[number]): Promise<void> => {
      await healing.run(this.peers, target, onNodes).finally(() => copy.rehash());
      if (copy.root !== account.storageRoot) throw new Error(`Healing has left ${account.address} with another root.`);
    };
    try {
      await settleAll(passes, heal, ACCOUNTS_AT_ONCE);
    } catch (cause) {
      if (!(cause instanceof WindowMoved && this.#stalls.areTooMany(unseen()))) throw cause;
      const busy = this.#due().map(({ address }) => address);
      const reason = `${listAddresses(busy)} changes faster than the peers can heal it: ${MAX_STALLS} blocks left their window before anything was gained. Add a faster --peer, or give ${sourceAdvice(chain, busy)}`;
      throw new MethodFailed('snap', busy, reason, { cause });
    }
  }

  async stage(build: Build): Promise<Staged[]> {
    const { base, accounts } = this;
    const total = this.#downloaded;
    let done = 0;
    async function* counted(copy: WorkingCopy): AsyncGenerator<Uint8Array> {
      for await (const leaves of copy.scan()) {
        yield leaves;
        done += leaves.length / LEAF_BYTES;
        build.progress.step({ task: 'Storing', unit: 'slots', done, total });
      }
    }
    const fetched = this.#proven.map(({ address, storageRoot }) => {
      if (storageRoot === EMPTY_ROOT) return { address, inherits: false };
      const copy = this.#held.get(address)?.copy;
      return { address, inherits: base !== undefined, leaves: copy && (base ? copy.writes() : counted(copy)) };
    });
    const requests = this.peers.requests - this.#firstRequest;
    const counts = { requests, healed_nodes: this.#healedNodes, patched_blocks: this.#patchedBlocks };
    return [{ source: { kind: 'snap', ...counts, accounts }, accounts: await stageLeaves(build, fetched) }];
  }

  async close(published: boolean): Promise<void> {
    const folders = Array.from(this.#held.values(), ({ folder }) => folder);
    this.#held.clear();
    for (const folder of folders) await folder.release(!published && !this.base);
  }
}

async function storageIn(base: StateView, address: Address): Promise<OlderStorage> {
  const trie = base.trieOf(address);
  const { records, depth } = await trie.table();
  const read = async (buckets: readonly number[]) =>
    Buffer.concat((await trie.buckets(buckets)).map(({ leaves }) => leaves));
  return { table: records, depth, read };
}
