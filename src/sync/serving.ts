import { checkpointStore } from '../checkpoint/locate.js';
import type { Checkpoint } from '../checkpoint/manifest.js';
import type { RunMetrics } from '../runner/metrics.js';
import { type ListenOptions, type Server, startServer } from '../serve/server.js';
import type { Store } from '../store/store.js';
import { type FollowOptions, follow } from './follower.js';

export interface ServingOptions extends FollowOptions {
  listen: ListenOptions;
  metrics?: RunMetrics;
  onListening?(url: string): void;
}

/** Follows the chain with the JSON-RPC server in the same process, which also takes requests to onboard accounts. */
export function followAndServe(store: Store, options: ServingOptions): Promise<Checkpoint | undefined> {
  let server: Server | undefined;
  return follow(store, {
    ...options,
    async onStart(follower) {
      server = await startServer({
        ...options.listen,
        checkpoints: await checkpointStore(store),
        wanted: () => follower.tracked,
        progress: options.progress,
        metrics: options.metrics,
        runs: () => [store.database, ...follower.replayDatabases],
        status: () => follower.status(),
        replays: async (body) => ({ status: 202, body: await follower.submit(body) }),
      });
      options.onListening?.(server.url);
      return server.close;
    },
    onCheckpoint(checkpoint) {
      // The server reports its own trouble, and looks again by itself.
      server?.refresh().catch(() => {});
      options.onCheckpoint?.(checkpoint);
    },
  });
}
