import { Interruption } from './failure.js';

interface Watch {
  /** The wait for the first message, and what it means when that wait runs out. */
  first: { ms: number; kind: 'no_answer' | 'silent' };
  silenceMs: number;
  /** Must make the pending read fail. */
  cancel(): void;
  onMessage(): void;
}

/** Passes messages on, and fails if one is overdue. Only the wait for the provider counts, never the consumer's time. */
export async function* watched<T>(messages: AsyncIterable<T>, watch: Watch): AsyncGenerator<T> {
  const iterator = messages[Symbol.asyncIterator]();
  const later = { ms: watch.silenceMs, kind: 'silent' } as const;
  for (let limit = watch.first; ; limit = later) {
    let overdue = false;
    const timer = setTimeout(() => {
      overdue = true;
      watch.cancel();
    }, limit.ms);
    let result: IteratorResult<T>;
    try {
      result = await iterator.next();
    } catch (error) {
      throw overdue ? new Interruption(limit.kind, `nothing arrived for ${limit.ms / 1000} s`) : error;
    } finally {
      clearTimeout(timer);
    }
    if (result.done) return;
    watch.onMessage();
    yield result.value;
  }
}
