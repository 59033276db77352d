import { type BlockRef, batchBytes } from '../../chain/block-state.js';
import type { Chain } from '../../chain/chains.js';
import { type ErrorCode, hasCode, InputError, messageOf } from '../../chain/errors.js';
import { assertTraceable } from '../../chain/rules/system-accounts.js';
import { abortScope } from '../../chain/scope.js';
import { openHttp } from '../../net/gate/http.js';
import { inOrder } from '../../net/gate/in-order.js';
import { patienceOf } from '../../net/gate/retry.js';
import { openRpc, transportFor } from '../../net/rpc/client.js';
import { assertNodeChain, claimedHashOf, RpcError, requestBlock } from '../../net/rpc/rpc.js';
import { rpcBlocks } from '../rpc/rpc.js';
import type { BlockRequest, BlockStream } from '../source.js';
import { openPortal, type PortalClient } from './client.js';
import { anotherChain, assertDataset, CORRECT_CHAIN, defaultDatasetUrl } from './dataset.js';
import { joinStreams } from './join.js';
import type { Quota } from './pace.js';
import { type Range, splitAccounts, splitRange } from './query.js';
import { readRange } from './state-diffs.js';

interface PortalOptions {
  /** A dataset's URL. By default the public Portal's dataset for the chain. */
  url?: string;
  /** A JSON-RPC URL, for the blocks that the Portal does not have yet. */
  rpc?: string;
  /** In place of the built-in figures. */
  limits?: { rangeBlocks?: number; timeoutMs?: number; patienceMs?: number; quota?: Quota };
}

const RANGE_BLOCKS = 25_000;
const REPLIES_AT_ONCE = 4;
/** A backfill that ends this close to the Portal's head has caught up. */
const NEAR_HEAD_BLOCKS = 100;
/** How a node fails that lacks the debug API or the state, or whose key may not trace. */
const CANNOT_TRACE: ErrorCode[] = [
  'block_unavailable',
  'incomplete_trace',
  'rpc_denied',
  'reply_too_large',
  'bad_reply',
];
/** How a Portal fails between its archive and its live blocks: with nothing, a later block or a 400. */
const GAP: ErrorCode[] = ['gap', 'portal_refused'];

/** Throws what `portalBlocks` would for these options, without connecting. */
export function assertPortalOptions(chain: Chain, options: PortalOptions): void {
  openHttp(options.url ?? defaultDatasetUrl(chain), 'portal');
  if (options.rpc !== undefined) transportFor(options.rpc);
}

/** Finalized blocks from the state diffs of an SQD Portal. */
export async function* portalBlocks(request: BlockRequest, options: PortalOptions): BlockStream {
  const { chain, progress, onHead, stopBlock: stop = Number.POSITIVE_INFINITY } = request;
  const { rangeBlocks = RANGE_BLOCKS, patienceMs = patienceOf(request), timeoutMs, quota } = options.limits ?? {};
  assertTraceable(chain, request.accounts);
  const { signal, end } = abortScope(request.signal);
  const url = options.url ?? defaultDatasetUrl(chain);
  const portal = openPortal(url, { signal, progress, onHead, timeoutMs, patienceMs, quota });
  const groups = splitAccounts(request.accounts);
  let next = request.startBlock;

  async function* fromPortal(ranges: Iterable<Range>, hasStandIn = false): BlockStream {
    const context = { portal, chain, timeoutMs: portal.timeoutMs, signal, hasStandIn };
    function* parts() {
      for (const range of ranges) yield joinStreams(groups.map((accounts) => readRange(context, accounts, range)));
    }
    const width = Math.ceil(REPLIES_AT_ONCE / groups.length);
    for await (const batch of inOrder(parts(), { width, bytesOf: batchBytes })) {
      signal.throwIfAborted();
      next += batch.length;
      yield* batch;
    }
  }

  /** Gives what the Portal has: up to its head or, if a node can take over, up to a gap. */
  async function* backfill(hasStandIn: boolean): BlockStream {
    try {
      while (next < stop && next <= portal.head) {
        const range = { start: next, stop: Math.min(stop, portal.head + 1) };
        yield* fromPortal(splitRange(range, rangeBlocks), hasStandIn);
        if (portal.head - next < NEAR_HEAD_BLOCKS) break;
      }
    } catch (error) {
      if (!hasStandIn || !hasCode(error, GAP)) throw error;
      progress.note(`The Portal has a gap at block ${next}.`);
    }
  }

  async function* fromNode(rpc: string): BlockStream {
    try {
      for await (const block of rpcBlocks({ ...request, startBlock: next, signal }, { url: rpc })) {
        next = block.number + 1;
        yield block;
      }
    } catch (error) {
      // A node that was named for its proofs alone need not be able to trace.
      if (!hasCode(error, CANNOT_TRACE)) throw error;
      progress.note(`${messageOf(error)} This run will wait for the Portal instead.`);
    }
  }

  try {
    await assertServes(portal, request);
    const head = await portal.finalizedHead();
    if (options.rpc !== undefined) await assertSameChain(options.rpc, chain, head, signal);

    yield* backfill(options.rpc !== undefined);
    if (next >= stop) return;

    if (options.rpc !== undefined) {
      progress.note(`The Portal has given what it has. The node takes over at block ${next}.`);
      yield* fromNode(options.rpc);
    } else if ((request.stopBlock ?? request.startBlock) - 1 > portal.head) {
      progress.note(
        `The Portal lacks block ${portal.head + 1} so far; the run will wait. With --rpc a node covers the rest.`,
      );
    }
    yield* fromPortal([{ start: next, stop }]);
  } finally {
    end();
  }
}

async function assertServes(portal: PortalClient, { chain, startBlock }: BlockRequest): Promise<void> {
  const { names, firstBlock } = await portal.metadata();
  assertDataset(chain, portal.origin, names);
  if (startBlock < firstBlock) {
    throw new InputError(
      'block_unavailable',
      `The Portal dataset begins at block ${firstBlock}, but the run needs block ${startBlock}. Use another --source up to there.`,
    );
  }
}

/** A node knows its chain id, so a block that it shares with the dataset settles the dataset's chain too. */
async function assertSameChain(url: string, chain: Chain, head: BlockRef | null, signal: AbortSignal): Promise<void> {
  const rpc = openRpc(url, { signal });
  await assertNodeChain(rpc, chain.id, 'this run is for chain', CORRECT_CHAIN);
  if (!head) return;
  const block = await requestBlock(rpc, head.number).catch((error) =>
    error instanceof RpcError ? null : Promise.reject(error),
  );
  if (block !== null && claimedHashOf(block, `block ${head.number}`) !== head.hash) {
    throw anotherChain(
      chain,
      `The Portal's block ${head.number} is not the node's, so the dataset holds another chain`,
    );
  }
}
