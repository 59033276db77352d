import { setMaxListeners } from 'node:events';

/** A signal for any number of listeners, aborted by `end` or with any of the outer ones. */
export function abortScope(...outer: (AbortSignal | undefined)[]) {
  const ended = new AbortController();
  const signal = AbortSignal.any([ended.signal, ...outer.filter((given) => given !== undefined)]);
  setMaxListeners(0, signal);
  return { signal, end: (reason?: unknown) => ended.abort(reason) };
}
