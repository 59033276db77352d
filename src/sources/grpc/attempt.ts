import { ConnectError, createClient } from '@connectrpc/connect';
import type { BlockState } from '../../chain/block-state.js';
import type { EndpointInfo } from '../../mapper/gen/sf/firehose/v2/firehose_pb.js';
import { gateFor } from '../../net/gate/gate.js';
import type { Verdict } from '../../net/gate/policy.js';
import type { BlockRequest } from '../source.js';
import { type Channel, openChannel } from './channel.js';
import { checkEndpoint } from './endpoint-info.js';
import { Interruption, isThrottled, isUnserved } from './failure.js';
import type { GrpcOptions } from './options.js';

/** One connection's try at the rest of the range. */
export interface Attempt extends Omit<Channel, 'close'> {
  startBlock: number;
  /** Every stream of messages goes through this, so that silence is noticed. */
  watch<T>(messages: AsyncIterable<T>): AsyncIterable<T>;
}

/** What differs between Substreams and Firehose. */
export interface Protocol {
  info: typeof EndpointInfo;
  /** Whether a stream opens with a message at once. If not, a quiet start may be a wait for the chain. */
  greets: boolean;
  /** The blocks of each message, which may be none. */
  read(attempt: Attempt): AsyncIterable<BlockState[]>;
}

const ANSWER_MS = 5000;
/** Blocks become final about every second on BSC, but only every 6.4 minutes on Ethereum. */
const SILENCE_MS = { parlia: 90_000, other: 900_000 };
/** A provider runs whole segments of history before it sends their first block. */
const STALL_MS = 1_800_000;

/** The blocks of one connection. The first batch holds a new block, and the stream always ends by throwing. */
export async function* attempt(
  request: BlockRequest,
  options: GrpcOptions,
  protocol: Protocol,
): AsyncGenerator<BlockState[], never> {
  const { startBlock, signal, chain } = request;
  const { answerMs = ANSWER_MS, stallMs = STALL_MS } = options.patience ?? {};
  const silenceMs = options.patience?.silenceMs ?? SILENCE_MS[chain.parlia ? 'parlia' : 'other'];
  const gate = gateFor(options.url);
  const pass = await gate.enter(signal);
  let hasLeft = false;
  // The place in the gate is given up at the first message, since a stream may stay open for months.
  const leave = (verdict: Verdict): void => {
    if (!hasLeft) pass.leave(verdict);
    hasLeft = true;
  };
  const channel = openChannel(options, signal);

  try {
    const isAlive = await askEndpoint(request, options.url, protocol, channel, answerMs);
    const later: Wait = { ms: silenceMs, kind: 'silent' };
    const isKnown = gate.state.hasAnswered || (isAlive && !protocol.greets);
    const first: Wait = isKnown ? later : { ms: isAlive ? 4 * answerMs : answerMs, kind: 'no_answer' };

    // Only the wait for the provider counts, never the consumer's time.
    async function* watch<T>(messages: AsyncIterable<T>): AsyncGenerator<T> {
      const iterator = messages[Symbol.asyncIterator]();
      for (let wait = first; ; wait = later) {
        const result = await inTime(iterator.next(), wait, channel);
        if (result.done) return;
        leave('clean');
        yield result.value;
      }
    }

    let highest = startBlock - 1;
    let advanced = performance.now();
    for await (const blocks of protocol.read({ ...channel, startBlock, watch })) {
      const before = highest;
      for (const { number } of blocks) highest = Math.max(highest, number);
      const handed = performance.now();
      if (blocks.length > 0 && highest >= startBlock) yield blocks;
      advanced = highest > before ? performance.now() : advanced + performance.now() - handed;
      if (performance.now() - advanced > stallMs) {
        throw new Interruption('silent', `no new block arrived for ${stallMs / 1000} s`);
      }
    }
    throw new Interruption('ended', 'the provider ended the stream');
  } catch (error) {
    if (error instanceof Interruption) leave(error.kind === 'no_answer' ? 'failed' : 'clean');
    if (error instanceof ConnectError && !signal.aborted) leave(isThrottled(error) ? 'throttled' : 'failed');
    throw error;
  } finally {
    leave('none');
    channel.close();
  }
}

/** Checks the endpoint's description, if it gives one. Returns whether it answered at all. */
async function askEndpoint(
  { chain, progress, startBlock }: BlockRequest,
  origin: string,
  protocol: Protocol,
  { transport, call }: Channel,
  timeoutMs: number,
): Promise<boolean> {
  try {
    const info = await createClient(protocol.info, transport).info({}, { ...call, timeoutMs });
    const caution = checkEndpoint(info, origin, chain, startBlock);
    if (caution && !gateFor(origin).state.hasAnswered) progress.note(caution);
    return true;
  } catch (error) {
    if (!(error instanceof ConnectError)) throw error;
    // Whatever else is wrong, the stream reports it too.
    call.signal.throwIfAborted();
    return isUnserved(error);
  }
}

/** How long to wait for a message, and what it means when that runs out. */
interface Wait {
  ms: number;
  kind: 'no_answer' | 'silent';
}

/** Closes the channel if the read is overdue, which makes it fail. */
async function inTime<T>(read: Promise<T>, { ms, kind }: Wait, channel: Channel): Promise<T> {
  let overdue = false;
  const timer = setTimeout(() => {
    overdue = true;
    channel.close();
  }, ms);
  try {
    return await read;
  } catch (error) {
    throw overdue ? new Interruption(kind, `nothing arrived for ${ms / 1000} s`) : error;
  } finally {
    clearTimeout(timer);
  }
}
