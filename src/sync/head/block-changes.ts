import { EventEmitter, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { type BlockState, blockBytes } from '../../chain/block-state.js';
import { messageOf } from '../../chain/errors.js';
import { type Header, headerFields } from '../../chain/header.js';
import type { Address, Hash } from '../../chain/hex.js';
import { SILENT } from '../../chain/progress.js';
import { abortScope, type Scope } from '../../chain/scope.js';
import { readPackageFile } from '../../mapper/package.js';
import { isUnanswered } from '../../net/gate/retry.js';
import type { Rpc } from '../../net/rpc/rpc.js';
import { fetchBlockState, type TraceContext, Unserved } from '../../sources/rpc/traced-block.js';
import type { SyncContext } from '../context.js';

/** How long after the node a stream may bring a block, before that is asked of the node instead. */
const STREAM_LAG_MS = 3000;
const STREAM_AGAIN_MS = 60_000;
/** Each refusal in a row doubles the pause before the next trace is asked for. */
const TRACE_PAUSE_MS = { first: 25, longest: 300_000 };
const TRACE_RETRIES = 3;
const BUFFER_BYTES = 32 * 2 ** 20;

/** What a block is said to have changed. */
export interface Told {
  state: BlockState;
  /** Whether it came from where the database's run takes its blocks. */
  isOfRun: boolean;
}

/** Asks what each block has changed in some accounts: of a gRPC source if there is one, and else of the node's traces. */
export class BlockChanges {
  readonly #scope: Scope;
  readonly #tracing: TraceContext;
  readonly #asked = new LRUCache<Hash, Promise<Told | undefined>>({ max: 64 });
  readonly #streamed = new LRUCache<Hash, BlockState>({ maxSize: BUFFER_BYTES, sizeCalculation: blockBytes });
  readonly #arrivals = new EventEmitter();
  #isStreaming = false;
  #refusals = 0;
  #traceAfter = 0;

  constructor(
    private readonly context: SyncContext,
    tracer: Rpc,
    readonly accounts: readonly Address[],
    private next: number,
  ) {
    this.#scope = abortScope(context.signal);
    this.#tracing = { rpc: tracer, chain: context.chain, accounts: new Set(accounts), mayReorg: false };
    const name = context.source?.name;
    if (accounts.length > 0 && (name === 'substreams' || name === 'firehose')) void this.#stream();
  }

  /** Nothing, where neither tells. It rejects if asking again may help. A block may be asked for ahead. */
  of(header: Header, announcedAt: number): Promise<Told | undefined> {
    const asked = this.#asked.get(header.hash) ?? this.#ask(header, announcedAt);
    this.#asked.set(header.hash, asked);
    asked.catch(() => this.#asked.delete(header.hash));
    return asked;
  }

  close(): void {
    this.#scope.end();
  }

  async #ask(header: Header, announcedAt: number): Promise<Told | undefined> {
    if (this.accounts.length === 0) return undefined;
    this.next = header.number;
    const streamed = await this.#fromStream(header.hash, announcedAt + STREAM_LAG_MS);
    if (streamed) return { state: streamed, isOfRun: true };
    const state = await this.#trace(header);
    return state && { state, isOfRun: (this.context.source?.name ?? 'rpc') === 'rpc' };
  }

  async #fromStream(hash: Hash, deadline: number): Promise<BlockState | undefined> {
    if (this.#isStreaming && !this.#streamed.has(hash)) {
      const signal = AbortSignal.timeout(Math.max(Math.ceil(deadline - performance.now()), 0));
      await once(this.#arrivals, hash, { signal }).catch(() => {});
    }
    return this.#streamed.get(hash);
  }

  async #trace(header: Header): Promise<BlockState | undefined> {
    if (performance.now() < this.#traceAfter) return undefined;
    const { transactionsRoot, requestsHash } = headerFields(header.rlp);
    try {
      const state = await fetchBlockState(this.#tracing, {
        ...header,
        transactionsRoot: transactionsRoot as Hash,
        requestsHash: requestsHash as Hash | undefined,
      });
      if (state.storage.length > 0) this.#refusals = 0;
      return state;
    } catch (error) {
      const mayPass = isUnanswered(error) || (error instanceof Unserved && error.mayBeLag);
      // Refetching a large account can take far longer than asking again.
      if (++this.#refusals <= TRACE_RETRIES && mayPass) throw error;
      const pauseMs = Math.min(TRACE_PAUSE_MS.first * 2 ** this.#refusals, TRACE_PAUSE_MS.longest);
      this.#traceAfter = performance.now() + pauseMs;
      return undefined;
    }
  }

  async #stream(): Promise<void> {
    const { chain, progress, openSource } = this.context;
    const { signal } = this.#scope;
    const request = { chain, accounts: this.accounts, unfinalized: true, signal, progress: SILENT, onHead: () => {} };
    while (!signal.aborted) {
      this.#isStreaming = true;
      try {
        const packageBytes = await readPackageFile();
        for await (const block of (await openSource()).blocks({ ...request, packageBytes, startBlock: this.next })) {
          this.#streamed.set(block.hash, block);
          this.#arrivals.emit(block.hash);
        }
      } catch (error) {
        if (!signal.aborted) progress.note(`The head asks the node for its changes for now. ${messageOf(error)}`);
      }
      this.#isStreaming = false;
      await sleep(STREAM_AGAIN_MS, undefined, { signal }).catch(() => {});
    }
  }
}
