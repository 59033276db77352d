import { type Budget, READ_AHEAD } from './budget.js';

interface InOrderOptions<T> {
  /** The most parts that are started and not yet delivered in full. */
  width: number;
  bytesOf(item: T): number;
  budget?: Budget;
}

interface Lane<T> {
  items: { item: T; bytes: number }[];
  ended: boolean;
  failure?: { error: unknown };
}

/**
 * Reads several parts at once and delivers their items part after part. A part's failure is thrown in its turn.
 * Reading stops while the budget is full, except for the very item that the consumer needs, so it cannot deadlock.
 * Parts are lazy, as generators are. Once the stream ends, the caller aborts whatever they still wait for.
 */
export async function* inOrder<T>(
  parts: AsyncIterable<AsyncIterable<T>> | Iterable<AsyncIterable<T>>,
  { width, bytesOf, budget = READ_AHEAD }: InOrderOptions<T>,
): AsyncGenerator<T> {
  const lanes: Lane<T>[] = [];
  const waiting = new Map<() => boolean, () => void>();
  let closed = false;
  let listed = false;

  const until = (ready: () => boolean): Promise<void> | undefined =>
    closed || ready() ? undefined : new Promise((resume) => waiting.set(ready, resume));
  const wake = (): void => {
    for (const [ready, resume] of waiting) {
      if (!closed && !ready()) continue;
      waiting.delete(ready);
      resume();
    }
  };

  async function read(part: AsyncIterable<T>, lane: Lane<T>): Promise<void> {
    try {
      for await (const item of part) {
        if (closed) break;
        const bytes = bytesOf(item);
        budget.hold(bytes);
        lane.items.push({ item, bytes });
        wake();
        await until(() => !budget.isFull || (lane === lanes[0] && lane.items.length === 0));
        if (closed) break;
      }
    } catch (error) {
      lane.failure = { error };
    }
    lane.ended = true;
    wake();
  }

  async function list(): Promise<void> {
    try {
      for await (const part of parts) {
        await until(() => lanes.length === 0 || (lanes.length < width && !budget.isFull));
        if (closed) break;
        const lane: Lane<T> = { items: [], ended: false };
        lanes.push(lane);
        void read(part, lane);
      }
    } catch (error) {
      lanes.push({ items: [], ended: true, failure: { error } });
    }
    listed = true;
    wake();
  }

  budget.on('room', wake);
  void list();
  try {
    for (;;) {
      await until(() => (lanes[0] ? lanes[0].ended || lanes[0].items.length > 0 : listed));
      const [lane] = lanes;
      if (!lane) return;
      const next = lane.items.shift();
      if (next) budget.release(next.bytes);
      else if (lane.failure) throw lane.failure.error;
      else lanes.shift();
      wake();
      if (next) yield next.item;
    }
  } finally {
    closed = true;
    budget.off('room', wake);
    wake();
    budget.release(lanes.flatMap((lane) => lane.items).reduce((sum, { bytes }) => sum + bytes, 0));
  }
}
