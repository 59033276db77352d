import { setTimeout as sleep } from 'node:timers/promises';
import * as z from 'zod';
import type { Changes } from '../../chain/block-state.js';
import { getOrAdd } from '../../chain/collections.js';
import type { Header } from '../../chain/header.js';
import { type Address, EMPTY_ROOT, type Hash, keccak, toBytes, ZERO_HASH } from '../../chain/hex.js';
import { assertTraceable } from '../../chain/rules/system-accounts.js';
import { hashSchema } from '../../chain/schemas.js';
import { unlessRefused } from '../../net/gate/retry.js';
import { headerFromBlock } from '../../net/rpc/block-header.js';
import { isUnseen, parseReply, RpcError, requestBlock, requestBlockPatiently } from '../../net/rpc/rpc.js';
import type { ProvenLeaf } from '../../proofs/account-proof.js';
import { requestLeaf } from '../../proofs/request-proof.js';
import { fetchChanges, fetchHeader } from '../../sources/rpc/traced-block.js';
import type { ChainNode } from '../context.js';
import { WindowMoved } from '../storage-fetcher.js';
import { type Entry, type Page, requestPage, UselessRange } from './page.js';

/** Where a dump of the proven block's storage starts. */
export interface Anchor {
  /** The block to name in each request. A dump shows the state of its parent. */
  block: Hash;
  first: Page;
  /** Net writes from `block` up to the proven one. They lie over the dump. */
  writes: Entry[];
}

const FIRST_PAGE = 1024;
const LOOKBACK_BLOCKS = 32;
const POLL_MS = 100;

const childSchema = z.object({ hash: hashSchema, parentHash: hashSchema }).nullable();

/** geth's path scheme looks for the parent's storage trie in the named block's state, and misses it if that changed. */
const isChangedByBlock = (error: unknown): boolean =>
  error instanceof RpcError && /missing trie node/i.test(error.text);

function remembered<T>(compute: (number: number) => Promise<T>): (number: number) => Promise<T> {
  const known = new Map<number, Promise<T>>();
  return (number) => getOrAdd(known, number, () => compute(number));
}

/**
 * geth dumps only the state before a block, whatever the transaction index. So the storage at the end of block N comes
 * from its child. Where there is none, or geth cannot use it, a block up to N stands in: as it is if the storage has not
 * changed since, and otherwise with the traced writes from there on. The build's root check judges the result.
 */
export class Anchors {
  readonly #accounts: ReadonlySet<Address>;
  readonly #childDeadline: number;
  #child: Promise<Hash | undefined> | undefined;

  constructor(
    private readonly node: Pick<ChainNode, 'rpc' | 'chain' | 'signal'>,
    private readonly header: Header,
    accounts: readonly Address[],
    childWaitMs: number,
  ) {
    this.#accounts = new Set(accounts);
    this.#childDeadline = performance.now() + childWaitMs;
  }

  async find(account: ProvenLeaf): Promise<Anchor> {
    this.#child ??= this.#readChild();
    const child = await this.#child;
    if (child) {
      return this.#atChild(child, account).catch(async (error) => {
        return (isChangedByBlock(error) && (await this.#earlier(account))) || Promise.reject(error);
      });
    }
    const earlier = await this.#earlier(account);
    if (earlier) return earlier;
    while (performance.now() < this.#childDeadline) {
      await sleep(POLL_MS, undefined, { signal: this.node.signal });
      this.#child = this.#readChild();
      if (await this.#child) return this.find(account);
    }
    throw new WindowMoved(`it needs a block after ${this.header.number}, and the chain has made none`);
  }

  async #readChild(): Promise<Hash | undefined> {
    const { number, hash } = this.header;
    const reply = await requestBlock(this.node.rpc, number + 1).catch((error) =>
      isUnseen(error) ? null : Promise.reject(error),
    );
    const child = parseReply(childSchema, reply, `block ${number + 1}`);
    return child?.parentHash === hash ? child.hash : undefined;
  }

  async #atChild(block: Hash, { address, storageRoot }: ProvenLeaf): Promise<Anchor> {
    const first = await requestPage(this.node.rpc, block, address, ZERO_HASH, FIRST_PAGE);
    assertFilled(first, storageRoot);
    return { block, first, writes: [] };
  }

  async #earlier({ address, storageRoot }: ProvenLeaf): Promise<Anchor | undefined> {
    const { rpc } = this.node;
    const top = this.header.number;
    for (let number = top; number > Math.max(top - LOOKBACK_BLOCKS, 0); number--) {
      const block = (await this.#headerAt(number)).hash;
      const first = await requestPage(rpc, block, address, ZERO_HASH, FIRST_PAGE).catch((error) =>
        isChangedByBlock(error) ? undefined : Promise.reject(error),
      );
      if (!first) continue;
      const parent = await this.#headerAt(number - 1);
      const before = await requestLeaf(rpc, parent, address);
      assertFilled(first, before.storageRoot);
      if (before.storageRoot === storageRoot) return { block, first, writes: [] };
      // Many nodes that dump storage refuse to trace.
      return unlessRefused(this.#withWrites(block, first, address, number));
    }
    return undefined;
  }

  async #withWrites(block: Hash, first: Page, address: Address, from: number): Promise<Anchor> {
    assertTraceable(this.node.chain, [address]);
    const values = new Map<Hash, Hash>();
    let isWiped = false;
    for (let number = from; number <= this.header.number; number++) {
      const { storage, deleted } = await this.#changesOf(number);
      if (deleted.includes(address)) {
        values.clear();
        isWiped = true;
      }
      for (const write of storage) if (write.address === address) values.set(write.slot, write.value);
    }
    const writes = [...values].map(([slot, value]) => ({ hashedSlot: keccak(toBytes(slot)), slot, value }));
    return { block, first: isWiped ? { entries: [] } : first, writes };
  }

  readonly #headerAt = remembered(async (number): Promise<Header> => {
    if (number === this.header.number) return this.header;
    return headerFromBlock(await requestBlockPatiently(this.node.rpc, number));
  });

  readonly #changesOf = remembered(async (number): Promise<Changes> => {
    const tracing = { ...this.node, accounts: this.#accounts, mayReorg: false };
    return fetchChanges(tracing, await fetchHeader(tracing, number));
  });
}

function assertFilled(first: Page, storageRoot: Hash): void {
  if (first.entries.length > 0 || first.next !== undefined || storageRoot === EMPTY_ROOT) return;
  throw new UselessRange('the node dumps nothing, though the account has storage');
}
