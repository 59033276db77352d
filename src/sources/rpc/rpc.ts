import pRetry from 'p-retry';
import { type BlockState, blockBytes } from '../../chain/block-state.js';
import type { Hash } from '../../chain/hex.js';
import { assertTraceable } from '../../chain/rules/system-accounts.js';
import { abortScope } from '../../chain/scope.js';
import { inOrder } from '../../net/gate/in-order.js';
import { DEFAULT_PATIENCE_MS, Outage, patienceOf } from '../../net/gate/retry.js';
import { openRpc, type RpcOptions } from '../../net/rpc/client.js';
import { assertNodeChain, LAG_PATIENCE_MS, QUICK_BACKOFF, readCanonicalHash } from '../../net/rpc/rpc.js';
import type { BlockRequest, BlockStream } from '../source.js';
import { Tip } from './tip.js';
import { fetchBlockState, fetchHeader, type TraceContext, Unserved } from './traced-block.js';

interface RpcSourceOptions extends Pick<RpcOptions, 'timeoutMs' | 'patienceMs'> {
  url: string;
  /** Follows the head less this many blocks, in place of `finalized`. */
  confirmations?: number;
  /** The most blocks being fetched or waiting for their turn. */
  width?: number;
}

interface Fetcher extends TraceContext {
  tip: Tip;
  patienceMs: number;
  signal: AbortSignal;
  /** The lowest block that the node has traced for this stream. */
  tracedSince?: number;
}

const WIDTH = 256;
/** Any other refusal gets a few tries, since the next may reach another backend. */
const REFUSALS = 3;
/** How long a bounded run waits for future blocks on a chain that stands still. */
const STALL_MS = 1_800_000;

/** Blocks from a node's prestateTracer diffs. After a reorg a block may not link to the one before it. */
export async function* rpcBlocks(request: BlockRequest, options: RpcSourceOptions): BlockStream {
  const { chain, accounts, progress } = request;
  const { url, confirmations, timeoutMs, patienceMs = patienceOf(request), width = WIDTH } = options;
  assertTraceable(chain, accounts);
  const { signal, end } = abortScope(request.signal);
  const rpc = openRpc(url, { signal, timeoutMs, patienceMs, progress, background: true });
  try {
    await assertNodeChain(rpc, chain.id, 'this run is for chain', 'Correct --chain or the endpoint.');
    const tip = new Tip(rpc, { ...request, signal }, confirmations);
    const mayReorg = confirmations !== undefined;
    const fetcher = { rpc, chain, accounts: new Set(accounts), mayReorg, tip, patienceMs, signal };

    async function* fetchOne(number: number): BlockStream {
      yield await fetchPatiently(fetcher, number).catch((error) => {
        // Otherwise each block before this one would wait out the same outage in its turn.
        if (error instanceof Outage) end(error);
        throw error;
      });
    }
    for await (const block of inOrder(whenDue(tip, request, fetchOne), { width, bytesOf: blockBytes })) {
      request.signal.throwIfAborted();
      yield block;
    }
  } catch (error) {
    throw signal.reason instanceof Outage ? signal.reason : error;
  } finally {
    end();
  }
}

export function canonicalHash(url: string, number: number, signal?: AbortSignal): Promise<Hash | undefined> {
  return readCanonicalHash(openRpc(url, { signal }), number, signal);
}

/** The fetch of each requested block, as soon as that is final. */
async function* whenDue(tip: Tip, request: BlockRequest, fetchOne: (number: number) => BlockStream) {
  const { startBlock, stopBlock = Number.POSITIVE_INFINITY } = request;
  if (startBlock >= stopBlock) return;
  const first = await tip.read();
  if ((request.stopBlock ?? startBlock) - 1 > first) {
    request.progress.note(`The node's last final block is ${Math.max(first, 0)}; the run will wait for later ones.`);
  }
  const stallMs = request.stopBlock === undefined ? Number.POSITIVE_INFINITY : STALL_MS;
  for (let number = startBlock; number < stopBlock; number++) {
    if (number > tip.highest) await tip.reach(number, stallMs);
    yield fetchOne(number);
  }
}

/** Starts again from the header after each refusal, so that a block which a reorg replaced is fetched anew. */
function fetchPatiently(fetcher: Fetcher, number: number): Promise<BlockState> {
  const { tip, patienceMs, signal } = fetcher;
  let polled = tip.blockAt(number);
  let hash: Hash | undefined;
  let refusals: { count: number; since: number } | undefined;

  async function attempt(): Promise<BlockState> {
    const header = await fetchHeader(fetcher, number, polled);
    if (hash !== undefined && header.hash !== hash) refusals = undefined;
    hash = header.hash;
    const state = await fetchBlockState(fetcher, header);
    if (header.transactions.length > 0) fetcher.tracedSince = Math.min(fetcher.tracedSince ?? number, number);
    return state;
  }

  async function onFailedAttempt({ error }: { error: Error }): Promise<void> {
    if (!(error instanceof Unserved)) throw error;
    polled = undefined;
    refusals ??= { count: 0, since: performance.now() };
    refusals.count++;
    const behind = (await tip.read()) < number;
    const refusedMs = performance.now() - refusals.since;
    const wasTried = error.mayBeLag ? refusedMs > LAG_PATIENCE_MS : refusals.count >= REFUSALS;
    // A node that traced an earlier block has the debug API and the state, so its refusal is likely to pass.
    const exhausted = number > (fetcher.tracedSince ?? number) ? refusedMs > DEFAULT_PATIENCE_MS : wasTried;
    if ((exhausted && !behind) || refusedMs > patienceMs) throw error;
    if (!behind) return;
    // The node has lost blocks, or a reorg has shortened the chain.
    await tip.reach(number, patienceMs);
    if (patienceMs === Number.POSITIVE_INFINITY) refusals = undefined;
  }

  return pRetry(attempt, { ...QUICK_BACKOFF, signal, onFailedAttempt });
}
