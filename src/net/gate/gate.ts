import { getOrAdd } from '../../chain/collections.js';
import { InputError } from '../../chain/errors.js';
import { freePlaces, type GateEvent, type GateState, NEW_GATE, opensAt, reduce, type Verdict } from './policy.js';

/** Leave to run one exchange, which counts as one request. */
export interface Pass {
  /** Counts further requests against the rate limit: the other calls of a batch. */
  charge(requests: number): void;
  /** Must be called once. `retryAfterMs` pauses the whole endpoint. */
  leave(verdict: Verdict, retryAfterMs?: number): void;
}

const gates = new Map<string, Gate>();
let perSecond = Number.POSITIVE_INFINITY;

/** Caps the requests a second to each endpoint, for the whole process. Every call of a batch counts. */
export function setRateLimit(requestsPerSecond: number | undefined): void {
  if (requestsPerSecond !== undefined && !(requestsPerSecond >= 0.01)) {
    throw new InputError('bad_rate_limit', 'The rate limit must be at least 0.01 requests a second. Raise or drop it.');
  }
  perSecond = requestsPerSecond ?? Number.POSITIVE_INFINITY;
}

export const rateLimit = (): number => perSecond;

/** The one gate of an origin in this process. */
export function gateFor(origin: string): Gate {
  return getOrAdd(gates, origin, () => new Gate());
}

/** For each origin: what has been counted so far, the exchanges that are open now, and how many are allowed at once. */
export function gateStatistics() {
  return [...gates].map(([origin, { state }]) => {
    const { requests, throttled, failed, open } = state;
    return { origin, requests, throttled, failed, open, concurrency: Math.floor(state.limit) };
  });
}

/** Queues exchanges until the policy admits them: the urgent ones first, and otherwise in order of arrival. */
export class Gate {
  #state = NEW_GATE;
  #timer: NodeJS.Timeout | undefined;
  readonly #urgent = new Set<() => void>();
  readonly #ordinary = new Set<() => void>();

  get state(): GateState {
    return this.#state;
  }

  enter(signal: AbortSignal, urgent = false): Promise<Pass> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const queue = urgent ? this.#urgent : this.#ordinary;
      const admit = () => {
        queue.delete(admit);
        signal.removeEventListener('abort', withdraw);
        resolve(this.#start(urgent));
      };
      const withdraw = () => {
        queue.delete(admit);
        reject(signal.reason);
        this.#admit();
      };
      signal.addEventListener('abort', withdraw, { once: true });
      queue.add(admit);
      this.#admit();
    });
  }

  #apply(event: GateEvent): void {
    this.#state = reduce(this.#state, event);
  }

  #start(urgent: boolean): Pass {
    const { round } = this.#state;
    const charge = (requests: number) => this.#apply({ type: 'charge', requests, perSecond, now: performance.now() });
    this.#apply({ type: 'start', urgent });
    charge(1);
    return {
      charge,
      leave: (verdict, retryAfterMs = 0) => {
        this.#apply({ type: 'end', urgent, round, verdict, retryAfterMs, now: performance.now() });
        this.#admit();
      },
    };
  }

  #admit(): void {
    clearTimeout(this.#timer);
    for (;;) {
      const urgent = this.#urgent.size > 0;
      const [admit] = urgent ? this.#urgent : this.#ordinary;
      if (!admit || freePlaces(this.#state, urgent) <= 0) return;
      const wait = opensAt(this.#state) - performance.now();
      if (wait > 0) {
        this.#timer = setTimeout(() => this.#admit(), wait);
        return;
      }
      admit();
    }
  }
}
