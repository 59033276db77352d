import { READ_AHEAD } from '../gate/budget.js';
import { type Gate, type Pass, rateLimit } from '../gate/gate.js';
import { freePlaces } from '../gate/policy.js';
import { Setback } from '../gate/retry.js';
import type { Call, Outcome, Settled } from './replies.js';

export interface Answer {
  outcomeOf(call: Call): Outcome;
  /** The size of the reply, if one came. */
  bytes?: number;
}

interface BatchOptions {
  gate: Gate;
  signal: AbortSignal;
  urgent: boolean;
  /** Whether calls share a batch even while the gate has free places. That costs less, and takes a little longer. */
  isThrifty?: boolean;
  largestBatch: number;
  /** The size of one call's reply, until replies have shown it. */
  expectedBytes: number;
  /** Never rejects. */
  exchange(calls: Call[]): Promise<Answer>;
}

interface Waiting extends Call {
  alone: boolean;
  settle(outcome: Settled): void;
}

/** A node works through a batch one call after another, so large replies are better asked for side by side. */
const BATCH_BYTES = 2 * 2 ** 20;

/** Calls of one kind on their way through the gate. They share a batch only when they outnumber its free places. */
export class Batches {
  readonly #queue: Waiting[] = [];
  #largestBatch: number;
  #callBytes: number | undefined;
  #open = 0;
  #dispatching = false;

  constructor(private readonly options: BatchOptions) {
    this.#largestBatch = options.largestBatch;
  }

  ask(call: Call, alone: boolean): Promise<Settled> {
    return new Promise((settle) => this.#enqueue({ ...call, alone, settle }));
  }

  /** The oldest call goes first, so that a retry does not wait behind the read-ahead. */
  #enqueue(call: Waiting): void {
    this.#queue.splice(this.#queue.findLastIndex(({ id }) => id < call.id) + 1, 0, call);
    this.#dispatchSoon();
  }

  /** Callers that the same reply wakes all get to queue their next calls first, which keeps batches full. */
  #dispatchSoon(): void {
    if (this.#dispatching) return;
    this.#dispatching = true;
    setImmediate(() => this.#dispatch());
  }

  async #dispatch(): Promise<void> {
    const { gate, signal, urgent } = this.options;
    try {
      // One exchange is always allowed, so a full budget slows the calls down and never stops them.
      while (this.#hasNeeded() && (urgent || this.#open === 0 || !READ_AHEAD.isFull)) {
        const pass = await gate.enter(signal, urgent);
        void this.#send(this.#takeBatch(), pass);
      }
    } catch (error) {
      for (const call of this.#queue.splice(0)) call.settle({ error });
    }
    this.#dispatching = false;
  }

  /** Drops the unneeded calls at the head of the queue. */
  #hasNeeded(): boolean {
    for (let [call] = this.#queue; call?.unneeded?.aborted; [call] = this.#queue) {
      this.#queue.shift()?.settle({ error: call.unneeded.reason });
    }
    return this.#queue.length > 0;
  }

  #takeBatch(): Waiting[] {
    const { gate, urgent, expectedBytes, isThrifty } = this.options;
    const share = this.#queue.length / (isThrifty ? 1 : Math.max(freePlaces(gate.state, urgent), 0) + 1);
    const fitting = BATCH_BYTES / (this.#callBytes ?? expectedBytes);
    // A tenth of a second's allowance at most, so that a batch is no burst.
    const size = Math.max(Math.floor(Math.min(Math.ceil(share), fitting, rateLimit() / 10, this.#largestBatch)), 1);
    const firstAlone = this.#queue.slice(0, size).findIndex((call) => call.alone);
    return this.#queue.splice(0, firstAlone < 0 ? size : Math.max(firstAlone, 1));
  }

  async #send(calls: Waiting[], pass: Pass): Promise<void> {
    const reserved = Math.ceil(calls.length * (this.#callBytes ?? this.options.expectedBytes));
    pass.charge(calls.length - 1);
    READ_AHEAD.hold(reserved);
    this.#open++;
    const { outcomeOf, bytes } = await this.options.exchange(calls);
    this.#open--;
    READ_AHEAD.release(reserved);

    const outcomes = calls.map((call) => [call, outcomeOf(call)] as const);
    const setbacks = outcomes.flatMap(([, outcome]) =>
      'error' in outcome && outcome.error instanceof Setback ? [outcome.error] : [],
    );
    const worst = setbacks.find(({ verdict }) => verdict === 'throttled') ?? setbacks[0];
    const answered = outcomes.some(([, outcome]) => 'result' in outcome);
    pass.leave(worst?.verdict ?? (answered ? 'clean' : 'none'), worst?.retryAfterMs);
    // The estimate rises at once and falls slowly, since too low a one costs memory.
    if (answered && bytes) this.#callBytes = Math.max(bytes / calls.length, (this.#callBytes ?? 0) * 0.9);

    for (const [call, outcome] of outcomes) {
      if ('batchRefused' in outcome) {
        this.#largestBatch = Math.min(this.#largestBatch, Math.floor(calls.length / 2));
        this.#enqueue(call);
      } else {
        call.settle(outcome);
      }
    }
    this.#dispatchSoon();
  }
}
