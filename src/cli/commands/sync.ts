import { type Checkpoint, type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { InputError } from '../../chain/errors.js';
import { openStore } from '../../migrate/open-store.js';
import type { RunMetrics } from '../../runner/metrics.js';
import type { Store } from '../../store/store.js';
import { type FollowOptions, follow } from '../../sync/follower.js';
import { sync } from '../../sync/sync.js';
import { action, type Context } from '../action.js';
import { briefCheckpoint } from '../brief.js';
import { explain } from '../failure.js';
import { openMetrics } from '../options/run.js';
import { listenOptions } from '../options/serve.js';
import { addSyncFlags, type SyncFlags, syncOptions } from '../options/sync.js';
import { readSyncConfig } from '../options/sync-config.js';
import { progressDisplay } from '../progress-display.js';
import { optimizeLightly, paceCollections } from '../v8-tuning.js';

type Flags = SyncFlags & { config?: string };

/** Comes before a list is read, since a long one brings on the first full collection. */
function tuneFor({ follow, head }: SyncFlags): void {
  if (head || !follow) paceCollections();
  if (!follow) optimizeLightly();
}

async function syncChain(store: Store, flags: SyncFlags & FollowOptions, metrics?: RunMetrics): Promise<object> {
  const options: FollowOptions = {
    ...flags,
    onBatch: (activity, blocks) => metrics?.observe(store.database, activity, blocks),
    onRetire: () => metrics?.forget(store.database),
  };
  if (!flags.follow) {
    const { checkpoint, onboarded } = await sync(store, options);
    return { ...summarize(checkpoint), onboarded };
  }
  let last: Checkpoint | undefined;
  if (flags.serve) {
    const { followAndServe } = await import('../../library/follow-and-serve.js');
    const onListening = (url: string): void => flags.progress?.note(`Serving on ${url}`);
    // The checkpoints keep the fork, and know when the chain has outgrown it.
    const listen = listenOptions({ ...flags, fork: undefined });
    last = await followAndServe(store, { ...options, head: flags.head, listen, metrics, onListening });
  } else {
    last = await follow(store, options);
  }
  return last ? summarize(last) : { snapshot_id: null };
}

async function syncOne({ options, progress, finished, store, stopSignal }: Context<Flags>): Promise<object> {
  tuneFor(options);
  const parsed = await syncOptions(options);
  const metrics = await openMetrics(options.metricsPort, finished);
  return syncChain(await store(), { ...parsed, progress, signal: options.follow ? stopSignal() : undefined }, metrics);
}

/** Every chain runs to its own end. The exit code is that of the first to fail. */
async function syncAll({ options, progress, finished, stopSignal }: Context<Flags>, config: string): Promise<object> {
  const chains = await Promise.all(
    (await readSyncConfig(config, options)).map(async (flags, at) => {
      const { database, checkpointDatabase = database } = flags;
      tuneFor(flags);
      try {
        const store = openStore({ database, checkpointDatabase, budgetBytes: options.budgetBytes }, progress);
        return { store, flags: await syncOptions(flags) };
      } catch (cause) {
        if (!(cause instanceof InputError)) throw cause;
        throw new InputError(cause.code, `${config}, chains[${at}]: ${cause.message}`, { cause });
      }
    }),
  );
  const metrics = await openMetrics(options.metricsPort, finished);
  const signal = chains.some(({ flags }) => flags.follow) ? stopSignal() : undefined;
  const results = chains.map(async ({ flags, store }) => {
    const { database } = store;
    const progress = progressDisplay(database);
    try {
      return { database, ...(await syncChain(store, { ...flags, progress, signal }, metrics)) };
    } catch (error) {
      const { message, exitCode } = explain(error);
      progress.note(`error: ${message}`);
      process.exitCode ??= exitCode;
      return { database, error: message, exit_code: exitCode };
    } finally {
      await store.connection.close();
    }
  });
  return { chains: await Promise.all(results) };
}

export const define = action<Flags>({
  flags: (command) =>
    addSyncFlags(
      command.option('--config <file>', 'a JSON file that lists several chains; other flags are their defaults'),
    ),
  example: 'sync --serve',
  brief: (result) => ('sources' in result ? briefCheckpoint(result as CheckpointSummary) : result),
  run(context) {
    const { config } = context.options;
    return config === undefined ? syncOne(context) : syncAll(context, config);
  },
});
