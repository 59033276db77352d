import { setTimeout as sleep } from 'node:timers/promises';
import { getOrAdd } from '../../chain/collections.js';

export interface Quota {
  requests: number;
  windowMs: number;
}

/** For each origin, one turn for every request of its quota: the time from which that turn may be taken again. */
const turnsByOrigin = new Map<string, Promise<number>[]>();

/**
 * Keeps the whole process within an origin's quota. A turn comes back one window after its request was answered, so
 * no delay on the way can make requests arrive closer together than the quota allows.
 */
export async function inTurn<T>(origin: string, quota: Quota, signal: AbortSignal, send: () => Promise<T>): Promise<T> {
  const turns = getOrAdd(turnsByOrigin, origin, () => []);
  const previous = turns.length < quota.requests ? undefined : turns.shift();
  const reply = (async () => {
    const waitMs = ((await previous) ?? 0) - performance.now();
    if (waitMs > 0) await sleep(Math.ceil(waitMs), undefined, { signal });
    return send();
  })();
  const oneWindowOn = () => performance.now() + quota.windowMs;
  turns.push(reply.then(oneWindowOn, oneWindowOn));
  return reply;
}
