import { setTimeout as sleep } from 'node:timers/promises';
import { type ErrorCode, hasCode, UnreachableError } from '../../chain/errors.js';
import { type Rpc, readFinal } from '../../net/rpc/rpc.js';
import type { BlockRequest } from '../source.js';

/** Polls start quickly, for BSC's 450 ms blocks, and slow down the longer nothing comes. */
const POLL = { shortestMs: 100, longestMs: 2000, shareOfWait: 0.2 };
/** Ethereum finalizes every 6.4 minutes. */
const STALL_NOTE_MS = 600_000;
/** What a node that once named its tip may say while it restarts. */
const NO_NEWS: ErrorCode[] = ['no_finalized_block', 'rpc_error', 'bad_reply'];

/** The newest block that may be delivered. */
export class Tip {
  /** A lagging backend or a reorg may lower the tip, but never this. */
  highest = -1;
  #finalized: { number: number; block: unknown } | undefined;
  #reading: Promise<number> | undefined;

  constructor(
    private readonly rpc: Rpc,
    private readonly request: Pick<BlockRequest, 'signal' | 'progress' | 'onHead'>,
    private readonly confirmations: number | undefined,
  ) {}

  /** What the node says now. Callers at the same time share one request. */
  read(): Promise<number> {
    this.#reading ??= this.#ask()
      .catch((error) => (this.#finalized && hasCode(error, NO_NEWS) ? -1 : Promise.reject(error)))
      .finally(() => {
        this.#reading = undefined;
      });
    return this.#reading;
  }

  /** The block that the last poll brought, if it is this one. At the head that saves a round trip. */
  blockAt(number: number): unknown {
    return this.#finalized?.number === number ? this.#finalized.block : undefined;
  }

  /** Waits until the node's tip is at or above `number`. Fails once the tip has stood still for `stallMs`. */
  async reach(number: number, stallMs: number): Promise<void> {
    let best = -1;
    let movedAt = performance.now();
    let noted = false;
    for (let tip = await this.read(); tip < number; tip = await this.read()) {
      if (tip > best) [best, movedAt, noted] = [tip, performance.now(), false];
      const stillMs = performance.now() - movedAt;
      const stalled = `Block ${number} is not final on the node, which has not advanced for ${Math.ceil(stillMs / 1000)} s.`;
      if (stillMs > stallMs) {
        throw new UnreachableError('node_stalled', `${stalled} Check that it is syncing, then run the command again.`);
      }
      if (stillMs > STALL_NOTE_MS && !noted) {
        this.request.progress.note(`${stalled} Still waiting.`);
        noted = true;
      }
      const pause = Math.min(Math.max(stillMs * POLL.shareOfWait, POLL.shortestMs), POLL.longestMs);
      await sleep(pause, undefined, { signal: this.request.signal });
    }
  }

  async #ask(): Promise<number> {
    this.#finalized = await readFinal(this.rpc, this.confirmations, this.request.signal);
    const tip = this.#finalized.number;
    this.highest = Math.max(this.highest, tip);
    if (this.highest >= 0) this.request.onHead(this.highest);
    return tip;
  }
}
