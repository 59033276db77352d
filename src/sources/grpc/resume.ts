import { ConnectError } from '@connectrpc/connect';
import { type BlockState, batchBytes } from '../../chain/block-state.js';
import { abortScope } from '../../chain/scope.js';
import { keepSecret } from '../../chain/secrets.js';
import { isConfidential } from '../../chain/urls.js';
import { Budget } from '../../net/gate/budget.js';
import { gateFor } from '../../net/gate/gate.js';
import { inOrder } from '../../net/gate/in-order.js';
import { DEFAULT_PATIENCE_MS, retrier, untilSetback } from '../../net/gate/retry.js';
import type { BlockRequest } from '../source.js';
import { attempt, type Protocol } from './attempt.js';
import { endedEarly, Interruption, judge } from './failure.js';
import type { GrpcOptions } from './options.js';

/** How often in a row a provider may call a range finished when it is not. */
const EARLY_ENDS = 3;
/** Charged for each message, which keeps the queue short when blocks come one at a time. */
const MESSAGE_BYTES = 8192;
/**
 * Enough to inflate a message while the one before is taken. HTTP/2's window is what hides the network's delay, and
 * blocks that queue here for long outlive the young generation, which makes full collections frequent.
 */
const AHEAD_BYTES = 2 * 2 ** 20;

const bytesOf = (blocks: BlockState[]): number => MESSAGE_BYTES + batchBytes(blocks);

/** The requested blocks, over as many connections as it takes. */
export async function* resumingBlocks(
  request: BlockRequest,
  options: GrpcOptions,
  protocol: Protocol,
): AsyncGenerator<BlockState> {
  keepSecret(options.apiKey);
  keepSecret(options.token);
  if ((options.apiKey || options.token) && !isConfidential(options.url)) {
    request.progress.note(`The key is not sent to ${options.url}, which is plain text. Use HOST:PORT for TLS.`);
  }
  const { signal, end } = abortScope(request.signal);
  const ahead = { width: 1, bytesOf, budget: new Budget(AHEAD_BYTES) };
  try {
    for await (const blocks of inOrder([batches({ ...request, signal }, options, protocol)], ahead)) {
      request.signal.throwIfAborted();
      for (const block of blocks) {
        yield block;
        if (block.number + 1 === request.stopBlock) return;
      }
    }
  } finally {
    end();
  }
}

/** Each connection starts after the highest block so far. One that brings a new block ends the outage before it. */
async function* batches(request: BlockRequest, options: GrpcOptions, protocol: Protocol): AsyncGenerator<BlockState[]> {
  const { signal, progress, stopBlock } = request;
  const gate = gateFor(options.url);
  const { outageMs = DEFAULT_PATIENCE_MS } = options.patience ?? {};
  let next = request.startBlock;
  let earlyEnds = 0;

  async function* connect(): AsyncGenerator<BlockState[]> {
    try {
      for await (const blocks of attempt({ ...request, startBlock: next }, options, protocol)) {
        earlyEnds = 0;
        for (const { number } of blocks) next = Math.max(next, number + 1);
        yield blocks;
      }
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof ConnectError || error instanceof Interruption)) throw error;
      const isEarlyEnd = stopBlock !== undefined && error instanceof Interruption && error.kind === 'ended';
      if (isEarlyEnd && ++earlyEnds > EARLY_ENDS) throw endedEarly(options.url, next);
      throw judge(error, options.url, gate.state.hasAnswered, next);
    }
  }

  while (stopBlock === undefined || next < stopBlock) {
    const isFollowing = stopBlock === undefined && next > request.startBlock;
    const patienceMs = isFollowing ? Number.POSITIVE_INFINITY : outageMs;
    yield* untilSetback(retrier(gate, { signal, progress, patienceMs }), connect);
  }
}
