import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, UnreachableError } from '../../chain/errors.js';
import { Setback, untilSetback } from '../../net/gate/retry.js';
import { readLines } from '../../net/lines.js';
import type { PortalClient } from './client.js';
import type { Range } from './query.js';

export interface ReplyContext {
  portal: PortalClient;
  /** The longest that an open reply may bring no new block. */
  timeoutMs?: number;
  signal?: AbortSignal;
  /** Whether a node can take over, so that a block which the Portal lacks below its head is not waited for. */
  hasStandIn?: boolean;
}

/** The Portal itself holds a request for a block that it lacks; this only restrains one that does not. */
const POLL_MS = 250;
/** A skipped or malformed block may be an accident, but not this many times in a row. */
const FLAWED_REPLIES = 5;
/** One empty reply below the head may come from a backend that lags. */
const EMPTY_REPLIES = 2;

/**
 * The blocks that a query gives, once and in order, up to the first that reaches the range's end. No batch is empty.
 * A reply may end at any block, so `query` is asked for each that follows. `parse` is told which block is due.
 */
export async function* readReplies<Block extends { number: number }>(
  { portal, timeoutMs = Number.POSITIVE_INFINITY, signal, hasStandIn }: ReplyContext,
  range: Range,
  query: (start: number) => object,
  parse: (line: string, next: number) => Block,
): AsyncIterable<Block[]> {
  let next = range.start;
  let flaws = 0;

  function take(line: string, batch: Block[]): void {
    const block = parse(line, next);
    if (block.number < next) return;
    batch.push(block);
    next = block.number + 1;
    flaws = 0;
  }

  /** The new blocks of one reply, up to its end or its first fault. */
  async function* readReply(attempt: number): AsyncGenerator<Block[]> {
    const start = next;
    const isDue = next <= portal.head;
    const reply = await portal.stream(query(next));
    let batch: Block[] = [];
    try {
      let waitingSince = performance.now();
      for await (const lines of readLines(reply.body, 'the Portal')) {
        for (const line of lines) if (next < range.stop) take(line, batch);
        if (batch.length > 0) {
          yield batch;
          batch = [];
          waitingSince = performance.now();
        } else if (performance.now() - waitingSince > timeoutMs) {
          throw noProgress(`no new block for ${timeoutMs / 1000} s`);
        }
        if (next >= range.stop) return;
      }
    } catch (error) {
      if (batch.length > 0) yield batch;
      throw hasCode(error, ['gap', 'bad_reply']) && ++flaws < FLAWED_REPLIES
        ? new Setback(error.code, error.message)
        : error;
    } finally {
      reply.close();
    }
    if (next > start || !isDue) return;
    if (!hasStandIn || attempt < EMPTY_REPLIES) throw noProgress('an empty reply');
    throw new UnreachableError('gap', `The Portal lacks block ${next}, though its head is above.`);
  }

  function noProgress(what: string): Setback {
    return new Setback(
      'portal_no_progress',
      `${portal.origin} sent ${what} when asked for block ${next}. Try later, or use another --source.`,
    );
  }

  while (next < range.stop) {
    const start = next;
    yield* untilSetback(portal.retrying, readReply);
    if (next === start) await sleep(POLL_MS, undefined, { signal });
  }
}
