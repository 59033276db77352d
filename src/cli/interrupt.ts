import { constants } from 'node:os';

/**
 * Makes Ctrl-C and SIGTERM end the process after `cleanUp`. A command that can end cleanly calls the returned function
 * for a signal: the first interrupt then only aborts that, and the second ends the process.
 */
export function handleInterrupts(cleanUp: () => Promise<unknown>): () => AbortSignal {
  let graceful: AbortController | undefined;
  for (const name of ['SIGINT', 'SIGTERM'] as const) {
    const exit = (): never => process.exit(128 + constants.signals[name]);
    process.on(name, () => (graceful && !graceful.signal.aborted ? graceful.abort() : void cleanUp().then(exit, exit)));
  }
  return () => {
    graceful ??= new AbortController();
    return graceful.signal;
  };
}
