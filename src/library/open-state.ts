import type { EIP1193RequestFn, Transport } from 'viem';
import { InputError, RefusedError } from '../chain/errors.js';
import type { Header } from '../chain/header.js';
import { type Hash, parseAddress, parseHash, quote, toWord } from '../chain/hex.js';
import { parseFork } from '../chain/rules/schedule.js';
import { abortScope } from '../chain/scope.js';
import { checkpointStore } from '../checkpoint/read/checkpoint-store.js';
import { type CallRequest, callManyOn, callOn } from '../evm/direct-call.js';
import type { CallResult } from '../evm/jobs.js';
import { openStore } from '../migrate/open-store.js';
import type { ProvenAccount } from '../proofs/account-proof.js';
import { callMethod, failureOf } from '../serve/json-rpc.js';
import { RequestScope } from '../serve/methods/scope.js';
import type { AccountState } from '../state/account-state.js';
import { changesBetween } from '../state/changes.js';
import type { StateProvider } from '../state/provider.js';
import type { StateView } from '../state/state-view.js';
import { type StorageEntry, storageEntries } from '../state/storage-entries.js';
import type { StoreOptions } from '../store/settings.js';
import { type Closable, closable, closeAndThrow } from './closable.js';
import { namesExport, openTarget, type ViewOptions } from './target.js';

export interface OpenStateOptions extends StoreOptions, Pick<ViewOptions, 'upstream' | 'fork'> {
  /** The block's hash, from a source that you trust. */
  expectedHash?: string;
}

/** The proven state at one block. What it does not hold is an `UntrackedError`, never empty. */
export interface State extends Closable {
  readonly snapshotId: string;
  readonly chainId: number;
  readonly header: Header;
  /** The tracked accounts. Of a `partial` one, only the `slots` that `account` gives are proven. */
  readonly accounts: readonly AccountState[];
  /** For viem's `createPublicClient`. It answers as `serve` does, without a socket. */
  readonly transport: Transport;

  account(address: string): Promise<ProvenAccount>;
  /** `slot` is a number, or hex of up to 32 bytes. */
  storageAt(address: string, slot: string | number | bigint): Promise<Hash>;
  /**
   * Runs a call on this state. A revert throws `RevertError`.
   * @example const { data } = await state.call({ to: token, data: '0x18160ddd' });
   */
  call(call: CallRequest): Promise<CallResult>;
  /**
   * Runs independent calls, over all threads. It fails as `call` would for the first that fails.
   * @example const quotes = await state.callMany(paths.map((data) => ({ to: quoter, data })));
   */
  callMany(calls: readonly CallRequest[]): Promise<CallResult[]>;
  /** Every non-zero slot, in trie order. */
  storage(address: string): AsyncIterable<StorageEntry>;
  /** What differs in `to`. */
  changes(to: State): ReturnType<typeof changesBetween>;
}

type Request = (call: { method: string; params?: unknown }) => Promise<unknown>;

/** Gives each state's view, or throws if it has been closed. */
const viewsOf = new WeakMap<State, () => StateView>();

/** Opens a checkpoint by its id, a prefix or `latest`, and keeps it until `close`. Or opens an export, with no database. */
export async function openState(target = 'latest', options: OpenStateOptions = {}): Promise<State> {
  const expectedHash = options.expectedHash === undefined ? undefined : parseHash(options.expectedHash);
  const fork = options.fork === undefined ? undefined : parseFork(options.fork);
  const { provider, close } = await openNamed(target, options, { expectedHash, fork, upstream: options.upstream });
  return stateOf(provider, close);
}

/** The state that a provider has as its latest now. */
export function stateOf(provider: StateProvider, close: () => Promise<void>): State {
  const proven = provider.latest().view;
  const closed = abortScope();
  const running = { signal: () => closed.signal };
  const view = (): StateView => {
    closed.signal.throwIfAborted();
    return proven;
  };
  const request: Request = async ({ method, params }) => {
    try {
      view();
      // As over a socket, so that fields which viem leaves undefined are absent.
      return await callMethod(
        new RequestScope(provider, running.signal),
        method,
        JSON.parse(JSON.stringify(params ?? [])),
      );
    } catch (error) {
      const failure = failureOf(error);
      throw Object.assign(new Error(failure.message), failure);
    }
  };

  const { snapshotId, chainId, header, accounts } = proven;
  const state: State = {
    snapshotId,
    chainId,
    header,
    accounts,
    transport: transportOf(request),
    account: async (address) => view().account(parseAddress(address)),
    storageAt: async (address, slot) => view().storageAt(parseAddress(address), parseSlot(slot)),
    call: async (call) => callOn(view(), call, running),
    callMany: async (calls) => callManyOn(view(), calls, running),
    async *storage(address) {
      for await (const leaves of view().leaves(parseAddress(address))) yield* storageEntries(leaves);
    },
    changes(to) {
      const other = viewsOf.get(to);
      if (!other) throw new InputError('bad_input', '`changes` takes a state from `openState` or `watchState`.');
      return changesBetween(view(), other());
    },
    ...closable(async () => {
      if (closed.signal.aborted) return;
      closed.end(new RefusedError('closed', 'This state has been closed. Open it again.'));
      await close();
    }),
  };
  viewsOf.set(state, view);
  return state;
}

/** viem's `custom` transport, which is loaded only for the first request, since that takes longer than opening a state. */
function transportOf(request: Request): Transport {
  const names = { key: 'evm-state', name: 'evm-state', retryCount: 0 };
  return (settings) => {
    let real: Promise<ReturnType<Transport>> | undefined;
    const forward: EIP1193RequestFn = async (...call) => {
      real ??= import('viem').then(({ custom }) => custom({ request }, names)(settings));
      return (await real).request(...call);
    };
    return { config: { ...names, type: 'custom', request: forward }, request: forward };
  };
}

/** A checkpoint gets a connection of its own, which closes with it. */
async function openNamed(id: string, { home, server, database, checkpointDatabase }: StoreOptions, view: ViewOptions) {
  if (namesExport(id)) return openTarget({ directory: id }, view);
  const store = openStore({ home, server, database, checkpointDatabase });
  const disconnect = (): Promise<void> => store.connection.close();
  const { provider, close } = await checkpointStore(store)
    .then((checkpoints) => openTarget({ checkpoints, id, purpose: 'library' }, view))
    .catch(closeAndThrow(disconnect));
  return { provider, close: () => close().then(disconnect) };
}

function parseSlot(slot: string | number | bigint): Hash {
  const exact =
    typeof slot === 'string'
      ? /^0x[0-9a-f]{1,64}$/i.test(slot)
      : typeof slot === 'bigint' || Number.isSafeInteger(slot);
  const value = exact ? BigInt(slot) : -1n;
  if (value >= 0n && value < 2n ** 256n) return toWord(value);
  throw new InputError(
    'bad_slot',
    `${quote(String(slot))} is not a slot: expected a whole number, or 0x and up to 64 hex digits.`,
  );
}
