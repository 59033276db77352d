/** How an exchange ended. `none` says nothing about the endpoint's load: the caller gave up, or asked wrongly. */
export type Verdict = 'clean' | 'throttled' | 'failed' | 'none';

/** What is known about one endpoint. Times are milliseconds on any one clock. */
export interface GateState {
  /** Exchanges allowed at once, before rounding down. */
  limit: number;
  /** Up to here the limit doubles with each round of clean replies; above, it gains one a round. */
  threshold: number;
  open: number;
  openUrgent: number;
  /** Counts the halvings. Exchanges that were open together fail together, and must halve the limit only once. */
  round: number;
  pausedUntil: number;
  /** When the rate limit next allows a request. */
  nextTurn: number;
  hasAnswered: boolean;
  /** Each call of a batch counts, and each retry. */
  requests: number;
  throttled: number;
  failed: number;
}

export type GateEvent =
  | { type: 'start'; urgent: boolean }
  | { type: 'charge'; requests: number; perSecond: number; now: number }
  | { type: 'end'; urgent: boolean; round: number; verdict: Verdict; retryAfterMs: number; now: number };

const MAX_CONCURRENCY = 64;
/** No header may silence an endpoint for longer. */
const LONGEST_PAUSE_MS = 600_000;

export const NEW_GATE: GateState = {
  limit: 8,
  threshold: MAX_CONCURRENCY,
  open: 0,
  openUrgent: 0,
  round: 0,
  pausedUntil: 0,
  nextTurn: 0,
  hasAnswered: false,
  requests: 0,
  throttled: 0,
  failed: 0,
};

export function reduce(state: GateState, event: GateEvent): GateState {
  if (event.type === 'charge') {
    const nextTurn = Math.max(state.nextTurn, event.now) + (1000 * event.requests) / event.perSecond;
    return { ...state, nextTurn, requests: state.requests + event.requests };
  }
  const step = event.type === 'start' ? 1 : -1;
  const next = { ...state, open: state.open + step, openUrgent: state.openUrgent + (event.urgent ? step : 0) };
  if (event.type === 'start' || event.verdict === 'none') return next;

  const { limit, threshold, round } = state;
  if (event.verdict === 'clean') {
    const grown = Math.min(limit + (limit < threshold ? 1 : 1 / limit), MAX_CONCURRENCY);
    return { ...next, hasAnswered: true, limit: event.round === round ? grown : limit };
  }
  const halved = Math.max(limit / 2, 1);
  return {
    ...next,
    ...(event.round === round && { limit: halved, threshold: halved, round: round + 1 }),
    [event.verdict]: state[event.verdict] + 1,
    pausedUntil: Math.max(state.pausedUntil, event.now + Math.min(event.retryAfterMs, LONGEST_PAUSE_MS)),
  };
}

/** Places for more exchanges. Urgent ones do not count the others, since a slow trace can hold its place for minutes. */
export function freePlaces(state: GateState, urgent: boolean): number {
  return Math.floor(state.limit) - (urgent ? state.openUrgent : state.open);
}

/** The earliest time at which any exchange may start. */
export function opensAt(state: GateState): number {
  return Math.max(state.pausedUntil, state.nextTurn);
}
