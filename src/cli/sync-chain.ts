import { type Checkpoint, summarize } from '../catalog/manifest.js';
import type { Progress } from '../chain/progress.js';
import type { RunMetrics } from '../runner/metrics.js';
import type { Store } from '../store/store.js';
import { type FollowOptions, follow } from '../sync/follower.js';
import { sync } from '../sync/sync.js';
import { listenOptions } from './options/serve.js';
import type { SyncFlags } from './options/sync.js';

interface Surroundings {
  progress: Progress;
  signal?: AbortSignal;
  metrics?: RunMetrics;
}

/** Runs one chain's sync as its flags say, and returns what to print. */
export async function syncChain(
  store: Store,
  flags: SyncFlags,
  parsed: FollowOptions,
  { progress, signal, metrics }: Surroundings,
): Promise<object> {
  const options: FollowOptions = {
    ...parsed,
    progress,
    signal,
    onBatch: (activity, blocks) => metrics?.observe(store.database, activity, blocks),
    onRetire: () => metrics?.forget(store.database),
  };
  if (!flags.follow) {
    const { checkpoint, onboarded } = await sync(store, options);
    return { ...summarize(checkpoint), onboarded };
  }
  let last: Checkpoint | undefined;
  if (flags.serve) {
    const { followAndServe } = await import('../library/follow-and-serve.js');
    const onListening = (url: string): void => progress.note(`Serving on ${url}`);
    // The checkpoints keep the fork, and know when the chain has outgrown it.
    const listen = listenOptions({ ...flags, fork: undefined });
    last = await followAndServe(store, { ...options, listen, metrics, onListening });
  } else {
    last = await follow(store, options);
  }
  return last ? summarize(last) : { snapshot_id: null };
}
