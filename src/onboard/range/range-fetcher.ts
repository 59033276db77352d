import { join } from 'node:path';
import pMap from 'p-map';
import { addressesOf } from '../../chain/accounts.js';
import { codeOf, messageOf, UnreachableError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import { type Address, cutShort, EMPTY_ROOT, type Hash } from '../../chain/hex.js';
import type { Build, Staged } from '../../checkpoint/build/build.js';
import { writeLayer } from '../../checkpoint/layers/layer-writer.js';
import { addNetChanges } from '../../checkpoint/layers/net-changes.js';
import { isUnanswered } from '../../net/gate/retry.js';
import { isUnoffered, type Rpc, RpcError } from '../../net/rpc/rpc.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import { asChanges, ownerOf } from '../../trie/changes.js';
import type { Findings } from '../choose-method.js';
import type { ChainNode, OnboardContext } from '../context.js';
import { MethodFailed, type StorageFetcher, WindowMoved } from '../storage-fetcher.js';
import { Anchors } from './anchor.js';
import { dumpStorage } from './dump.js';
import { type Entry, toLeaves, UselessRange } from './page.js';
import { Spool } from './spool.js';

type RangeContext = ChainNode & Pick<OnboardContext, 'store' | 'workDir' | 'requireSlots'>;

const PROBE = { childWaitMs: 2000, patienceMs: 3000, timeoutMs: 20_000 };
/** A little more than one Ethereum slot. */
const CHILD_WAIT_MS = 15_000;
const REFUSED_BLOCKS = 3;
const ACCOUNTS_AT_ONCE = 4;

const SUSPECTS = [
  "The node's debug_storageRangeAt left out or altered a slot. Use another node, or --bootstrap proofs.",
  "The node dumps another state than the one before a block's first transaction. Use --bootstrap proofs or replay.",
];
const TRACE_SUSPECT = "The node's traces of the last blocks, which were laid over its dump, miss a write. Try again.";

/** A failure in a few words, without a full stop. */
function reasonOf(error: unknown): string {
  if (!(error instanceof RpcError)) return messageOf(error).replace(/\.( .*)?$/s, '');
  if (isUnoffered(error)) return 'the node does not offer it';
  if (/missing trie node.*unexpected node/.test(error.text)) {
    return "geth's path scheme cannot dump an account that every block changes";
  }
  return `the node says "${cutShort(error.text)}"`;
}

/** Whether a newer block may fare better. */
const blamesBlock = (error: unknown): boolean =>
  error instanceof RpcError ? !isUnoffered(error) : error instanceof WindowMoved || codeOf(error) === 'proof_refused';

/** Whether the node can dump this account's storage, judged by a first page. */
export async function probeRange(
  context: ChainNode,
  header: Header,
  account: ProvenAccount,
): ReturnType<Findings['range']> {
  if (account.storageRoot === EMPTY_ROOT) return { available: true, hasKeys: true };
  const rpc = context.probe({ patienceMs: PROBE.patienceMs, timeoutMs: PROBE.timeoutMs });
  try {
    const anchors = new Anchors({ ...context, rpc }, header, [account.address], PROBE.childWaitMs);
    const { first } = await anchors.find(account);
    return { available: true, hasKeys: first.entries.every(({ slot }) => slot !== undefined) };
  } catch (error) {
    if (error instanceof UnreachableError) return { available: false, reason: reasonOf(error) };
    throw error;
  }
}

/** Gets whole storage from debug_storageRangeAt. */
export class RangeFetcher implements StorageFetcher {
  readonly #spool: Spool;
  /** The accounts whose dump in the spool is complete, with the root that it should have. */
  readonly #dumps = new Map<Address, { root: Hash; writes: Entry[] }>();
  #requests = 0;
  #slots = 0;
  #refusedBlocks = 0;

  constructor(
    private readonly context: RangeContext,
    private readonly accounts: Address[],
    folder = 'range',
  ) {
    this.#spool = new Spool(context.store, join(context.workDir, folder));
  }

  readonly #rpc: Rpc = {
    request: (method, params) => {
      this.#requests++;
      return this.context.rpc.request(method, params);
    },
  };

  async reach(bundle: ProofBundle): Promise<void> {
    // A killed process may have left its spool.
    if (this.#dumps.size === 0) await this.#spool.remove();
    const own = new Set(this.accounts);
    const due = bundle.accounts.filter(
      ({ address, storageRoot }) => own.has(address) && this.#dumps.get(address)?.root !== storageRoot,
    );
    const anchors = new Anchors({ ...this.context, rpc: this.#rpc }, bundle.header, this.accounts, CHILD_WAIT_MS);
    const failures = new Map<Address, unknown>();
    const isBlockRefused = (): boolean => failures.size >= ACCOUNTS_AT_ONCE;
    const dump = async (account: ProvenAccount): Promise<void> => {
      if (isBlockRefused()) return;
      await this.#dump(anchors, account).catch((error) => failures.set(account.address, error));
    };
    await pMap(due, dump, { concurrency: ACCOUNTS_AT_ONCE });
    if (failures.size === 0) {
      this.#refusedBlocks = 0;
      return;
    }
    const undone = addressesOf(due).filter((address) => !this.#dumps.has(address));
    throw this.#failure(bundle.header, [...failures.values()], [...new Set([...failures.keys(), ...undone])]);
  }

  #failure(header: Header, errors: unknown[], accounts: Address[]): unknown {
    const fatal = errors.find((error) => !(error instanceof UnreachableError) || isUnanswered(error));
    if (fatal) return fatal;
    const cause = errors.find((error) => !blamesBlock(error)) ?? errors[0];
    if (blamesBlock(cause) && ++this.#refusedBlocks < REFUSED_BLOCKS) {
      const message = `debug_storageRangeAt failed at block ${header.number}: ${reasonOf(cause)}. Try again.`;
      return new WindowMoved(message, { cause });
    }
    return new MethodFailed('range', accounts, reasonOf(cause), { cause });
  }

  async #dump(anchors: Anchors, account: ProvenAccount): Promise<void> {
    const { address, storageRoot: root } = account;
    const { requireSlots, progress } = this.context;
    this.#dumps.delete(address);
    await this.#spool.reset(address);
    const anchor = root === EMPTY_ROOT ? undefined : await anchors.find(account);
    if (anchor) {
      await dumpStorage(this.#rpc, address, anchor, async (cursor, entries) => {
        if (requireSlots && entries.some(({ slot }) => slot === undefined)) {
          throw new UselessRange('the node lacks some raw slots, which --require-slots asks for');
        }
        await this.#spool.append(address, cursor, toLeaves(address, entries));
        this.#slots += entries.length;
        progress.step({ task: 'Dumping storage', unit: 'slots', done: this.#slots });
      });
    }
    this.#dumps.set(address, { root, writes: anchor?.writes ?? [] });
  }

  async stage({ store, newLayer }: Build): Promise<Staged[]> {
    const accounts = this.accounts;
    const writesOf = (address: Address): Entry[] => this.#dumps.get(address)?.writes ?? [];
    const spool = this.#spool;
    async function* changes(): AsyncGenerator<Buffer> {
      for (const [at, address] of accounts.entries()) {
        for await (const leaves of spool.read(address)) yield asChanges(ownerOf(at, false), leaves);
        yield asChanges(ownerOf(at, false), toLeaves(address, writesOf(address)));
      }
    }
    // This applies the writes, and drops the zeros and the repeats that a node may send.
    const netting = { home: store.home, accounts, fillsKeys: false };
    const shares = await writeLayer(store, newLayer(), (add) => addNetChanges(netting, changes(), add));
    const staged: Staged = {
      source: { kind: 'range', requests: this.#requests, accounts },
      accounts: accounts.map((address) => ({
        address,
        inherits: false,
        layer: shares.get(address),
        suspects: writesOf(address).length > 0 ? [...SUSPECTS, TRACE_SUSPECT] : SUSPECTS,
      })),
      cancunTime: this.context.chain.cancunTime,
    };
    return [staged];
  }

  close(): Promise<void> {
    this.#dumps.clear();
    return this.#spool.remove();
  }
}
