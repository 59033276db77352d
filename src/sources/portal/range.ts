import { setTimeout as sleep } from 'node:timers/promises';
import type { BlockState } from '../../chain/block-state.js';
import type { Chain } from '../../chain/chains.js';
import { hasCode, UnreachableError, VerificationError } from '../../chain/errors.js';
import type { Address } from '../../chain/hex.js';
import { HISTORY_CONTRACT, hasKnownHistory } from '../../chain/rules/system-accounts.js';
import { Setback } from '../../net/gate/retry.js';
import type { PortalClient } from './client.js';
import { portalFork } from './join.js';
import { readLines } from './lines.js';
import { type Range, stateDiffQuery } from './query.js';
import { parseLine } from './state-diffs.js';

export interface RangeContext {
  portal: PortalClient;
  chain: Chain;
  timeoutMs: number;
  signal: AbortSignal;
  /** Whether a node can take over, so that a block which the Portal lacks below its head is not waited for. */
  hasStandIn?: boolean;
}

/** The Portal itself holds a request for a block that it lacks; this only restrains one that does not. */
const POLL_MS = 250;
/** A skipped or malformed block may be an accident, but not this many times in a row. */
const FLAWED_REPLIES = 5;

/** One empty reply below the head may come from a backend that lags. */
const EMPTY_REPLIES = 2;

/** Every block of a range, once and in order, for accounts that fit one query. No batch is empty. */
export async function* readRange(
  { portal, chain, timeoutMs, signal, hasStandIn }: RangeContext,
  accounts: readonly Address[],
  range: Range,
): AsyncIterable<BlockState[]> {
  const chosen = new Set(accounts);
  const needsRequestsHash = chosen.has(HISTORY_CONTRACT) && !hasKnownHistory(chain);
  let next = range.start;
  let last: BlockState | undefined;
  let flaws = 0;

  function take(line: string, batch: BlockState[]): void {
    const block = parseLine(line, chain, chosen);
    if (block.number === last?.number && block.hash !== last.hash) throw portalFork(last, block);
    if (block.number < next) return;
    if (block.number > next) {
      throw new VerificationError(
        'gap',
        `The Portal sent block ${block.number} where block ${next} was due. Use another --source for that block.`,
      );
    }
    batch.push(block);
    last = block;
    next++;
    flaws = 0;
  }

  /** The new blocks of one reply, up to its end or its first fault. */
  async function* readReply(): AsyncGenerator<BlockState[], undefined> {
    const reply = await portal.stream(stateDiffQuery(accounts, { ...range, start: next }, needsRequestsHash));
    let batch: BlockState[] = [];
    try {
      let waitingSince = performance.now();
      for await (const lines of readLines(reply.body)) {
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
  }

  function noProgress(what: string): Setback {
    return new Setback(
      'portal_no_progress',
      `${portal.origin} sent ${what} when asked for block ${next}. Try later, or use another --source.`,
    );
  }

  while (next < range.stop) {
    // An attempt has succeeded once it brings a block, so that patience is spent only on getting nowhere.
    const { batches, first } = await portal.retrying(async (attempt) => {
      const isDue = next <= portal.head;
      const batches = readReply();
      const { value: first } = await batches.next();
      if (first || !isDue) return { batches, first };
      if (!hasStandIn || attempt < EMPTY_REPLIES) throw noProgress('an empty reply');
      throw new UnreachableError('gap', `The Portal lacks block ${next}, though its head is above.`);
    });
    if (!first) {
      await sleep(POLL_MS, undefined, { signal });
      continue;
    }
    yield first;
    try {
      yield* batches;
    } catch (error) {
      if (!(error instanceof Setback)) throw error;
    }
  }
}
