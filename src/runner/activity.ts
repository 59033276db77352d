import type { Store } from '../store/store.js';

/** How a running writer is doing. It records this every few seconds, for readers in other processes. */
export interface Activity {
  source: string;
  last_block: number;
  /** Unix time of that block. */
  last_block_time: number;
  /** The newest block that the source has, where it says. */
  head: number | null;
  lag_blocks: number | null;
  /** The age of the last block, which also shows a lag where the source names no head. */
  lag_seconds: number;
  blocks_per_second: number;
  /** Until the stop block, or else the head, or else the present. */
  seconds_left: number | null;
  updated_at: string;
}

export function readActivity(store: Store): Promise<Activity | undefined> {
  return store.readRecord<Activity>('activity');
}

const RATE_WINDOW_MS = 30_000;

/** Turns a run's positions over time into its rate, lag and time left. */
export class Meter {
  head: number | undefined;
  readonly #samples: { block: number; at: number; time?: number }[];

  constructor(
    private readonly source: string,
    startBlock: number,
    private readonly stopBlock: number | undefined,
  ) {
    this.#samples = [{ block: startBlock - 1, at: Date.now() }];
  }

  /** The last block that the run is making for. */
  get goal(): number | undefined {
    return this.stopBlock === undefined ? this.head : this.stopBlock - 1;
  }

  measure({ number, timestamp }: { number: number; timestamp: number }, now = Date.now()): Activity {
    while (now - (this.#samples[1]?.at ?? now) > RATE_WINDOW_MS) this.#samples.shift();
    const [oldest = { block: number, at: now }] = this.#samples;
    this.#samples.push({ block: number, at: now, time: timestamp });
    const lag = Math.max(Math.round(now / 1000 - timestamp), 0);
    const timed = this.#samples.find((sample) => sample.time !== undefined);
    const gain = ((timestamp - (timed?.time ?? timestamp)) * 1000) / Math.max(now - (timed?.at ?? now), 1) - 1;
    const rate = ((number - oldest.block) * 1000) / Math.max(now - oldest.at, 1);
    const { head, goal } = this;
    const [remaining, pace] = goal === undefined ? [lag, gain] : [Math.max(goal - number, 0), rate];
    return {
      source: this.source,
      last_block: number,
      last_block_time: timestamp,
      head: head ?? null,
      lag_blocks: head === undefined ? null : Math.max(head - number, 0),
      lag_seconds: lag,
      blocks_per_second: Math.round(rate * 100) / 100,
      seconds_left: pace > 0 ? Math.ceil(remaining / pace) : null,
      updated_at: new Date(now).toISOString(),
    };
  }
}
