import { once } from 'node:events';
import { latestCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { messageOf, RefusedError } from '../chain/errors.js';
import { checkpointStore } from '../checkpoint/read/checkpoint-store.js';
import type { RunMetrics } from '../runner/metrics.js';
import { SERVE_DEFAULTS } from '../serve/defaults.js';
import type { Store } from '../store/store.js';
import { type FollowOptions, follow } from '../sync/follower.js';
import { type ListenOptions, type Server, serveHead } from './start-server.js';

interface ServingOptions extends FollowOptions {
  listen: ListenOptions;
  /** Answers what the checkpoint lacks from the node's proofs, and tracks it from then on. */
  learn?: boolean;
  /** Serves every block as it arrives. */
  head?: boolean;
  metrics?: RunMetrics;
  onListening?(url: string): void;
}

/**
 * Follows the chain with the JSON-RPC server in the same process, which also takes requests to onboard accounts.
 * If the follower cannot go on, what is proven is served until the signal is aborted, and only then is its error thrown.
 */
export async function followAndServe(store: Store, options: ServingOptions): Promise<Checkpoint | undefined> {
  const { signal, progress } = options;
  let server: Server | undefined;
  let stopped: string | undefined;
  let canServe = false;
  // The server reports its own trouble, and looks again by itself.
  const refresh = async (): Promise<void> => server?.refresh().catch(() => {});
  try {
    return await follow(store, {
      ...options,
      isWatched: true,
      learns: options.learn,
      head: options.head ? { leaseMs: options.listen.leaseMs ?? SERVE_DEFAULTS.leaseMs } : undefined,
      beforeReply: refresh,
      async onStart(follower) {
        const checkpoints = await checkpointStore(store);
        server = await serveHead(
          {
            ...options.listen,
            ...(options.learn && { upstream: options.listen.upstream ?? options.rpc, onRead: follower.learn }),
            checkpoints,
            progress,
            metrics: options.metrics,
            runs: () => [store.database, ...follower.replayDatabases],
            status: () => follower.status(),
            trouble: () => stopped ?? follower.trouble,
            async replays(body) {
              if (stopped) throw new RefusedError('sync_stopped', stopped);
              return { status: 202, body: await follower.submit(body) };
            },
          },
          follower.head,
        );
        options.onListening?.(server.url);
        canServe = (await latestCheckpoint(checkpoints)) !== undefined;
        return async () => {};
      },
      onCheckpoint(checkpoint) {
        canServe = true;
        void refresh();
        options.onCheckpoint?.(checkpoint);
      },
    });
  } catch (error) {
    if (!canServe || !signal || signal.aborted) throw error;
    stopped = `Sync has stopped, and needs a restart. ${messageOf(error)}`;
    progress?.note(`${stopped} The server goes on.`);
    await once(signal, 'abort');
    throw error;
  } finally {
    await server?.close();
  }
}
