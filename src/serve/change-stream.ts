import { once } from 'node:events';
import type { SSEStreamingApi } from 'hono/streaming';
import { summarizeHeader } from '../catalog/manifest.js';
import type { CheckpointProvider } from '../checkpoint/read/checkpoint-provider.js';
import { changesBetween } from '../state/changes.js';
import type { StateView } from '../state/state-view.js';
import { problemOf } from './problem.js';

export const MAX_STREAMS = 64;
export const HEARTBEAT_MS = 15_000;
const CHANGES_PER_EVENT = 1000;
/** Each open stream holds a few reads while its client is slow, so they are small: about 8,000 slots at most. */
const BUCKETS_PER_READ = 32;

const identity = (view: StateView) => ({ snapshot_id: view.snapshotId, header: summarizeHeader(view.header) });

/**
 * Takes a client from `from` to each new checkpoint. Nothing is queued for it: changes are read only as fast as its
 * socket takes them, and one that has fallen behind gets a single step to the newest checkpoint.
 */
export async function streamChanges(
  provider: CheckpointProvider,
  from: StateView,
  stream: SSEStreamingApi,
): Promise<void> {
  const gone = new AbortController();
  stream.onAbort(() => gone.abort());
  const send = async (event: string, data: object, id?: string): Promise<void> => {
    await stream.writeSSE({ event, data: JSON.stringify(data), id });
    gone.signal.throwIfAborted();
  };
  let beating = false;
  const heartbeat = setInterval(() => {
    if (beating) return;
    beating = true;
    void stream.write(':\n\n').finally(() => (beating = false));
  }, HEARTBEAT_MS);
  try {
    await send('start', identity(from), from.snapshotId);
    for (let at = from; ; ) {
      if (provider.peek().view.snapshotId === at.snapshotId) {
        await once(provider, 'move', { signal: gone.signal });
        continue;
      }
      const to = provider.latest().view;
      await send('begin', { from: identity(at), to: identity(to) });
      let batch: object[] = [];
      let count = 0;
      for await (const change of changesBetween(at, to, BUCKETS_PER_READ)) {
        batch.push(change);
        if (++count % CHANGES_PER_EVENT > 0) continue;
        await send('changes', { changes: batch });
        batch = [];
      }
      if (batch.length > 0) await send('changes', { changes: batch });
      // Only this event carries an id, so a client that reconnects midway gets the whole step again.
      await send('checkpoint', { ...identity(to), change_count: count }, to.snapshotId);
      at = to;
    }
  } catch (error) {
    if (!gone.signal.aborted) await send('failure', problemOf(error).body).catch(() => {});
  } finally {
    clearInterval(heartbeat);
  }
}
