import { setMaxListeners } from 'node:events';

export interface Scope {
  signal: AbortSignal;
  end(reason?: unknown): void;
}

/** A signal for any number of listeners, aborted by `end` or with any of the outer ones. */
export function abortScope(...outer: (AbortSignal | undefined)[]): Scope {
  const ended = new AbortController();
  const given = outer.filter((signal) => signal !== undefined);
  const signal = given.length > 0 ? AbortSignal.any([ended.signal, ...given]) : ended.signal;
  setMaxListeners(0, signal);
  return { signal, end: (reason) => ended.abort(reason) };
}

/**
 * For one of many short tasks, of which `AbortSignal.any` would keep a kilobyte each for as long as `outer` lives.
 * A task that ends well calls `release`.
 */
export function taskScope(outer: AbortSignal | undefined): Scope & { release(): void } {
  outer?.throwIfAborted();
  const ended = new AbortController();
  const follow = () => end(outer?.reason);
  const release = () => outer?.removeEventListener('abort', follow);
  const end = (reason?: unknown): void => {
    release();
    ended.abort(reason);
  };
  outer?.addEventListener('abort', follow);
  return { signal: ended.signal, end, release };
}
