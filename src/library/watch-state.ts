import { once } from 'node:events';
import { finalityOf } from '../chain/finality.js';
import { abortScope } from '../chain/scope.js';
import { checkpointStore } from '../checkpoint/read/checkpoint-store.js';
import { openStore } from '../migrate/open-store.js';
import { SERVE_DEFAULTS } from '../serve/defaults.js';
import { type LiveProvider, singleState } from '../state/provider.js';
import type { StateView } from '../state/state-view.js';
import type { StoreOptions } from '../store/settings.js';
import { type FollowOptions, follow } from '../sync/follower.js';
import type { Head } from '../sync/head/head.js';
import { type State, stateOf } from './open-state.js';
import { openProvider } from './start-server.js';
import type { ViewOptions } from './target.js';

export interface WatchOptions extends Omit<FollowOptions, 'onStart'>, StoreOptions, Pick<ViewOptions, 'upstream'> {
  /** How long a state stays readable after it has been given. Default: an hour. */
  leaseMs?: number;
}

/**
 * Follows the chain as `sync --serve --head` does, and gives the proven state after each block, until the loop is left or
 * the signal aborted. After a reorganization it goes on with the first block of the new branch.
 * @example for await (const state of watchState({ rpc })) console.log(state.header.number, await state.call(quote));
 */
export async function* watchState(options: WatchOptions): AsyncGenerator<State, void> {
  const { home, server, database, checkpointDatabase, budgetBytes, upstream, progress } = options;
  const { leaseMs = SERVE_DEFAULTS.leaseMs } = options;
  const store = openStore({ home, server, database, checkpointDatabase, budgetBytes }, progress);
  const { signal, end } = abortScope(options.signal);
  let opened: Awaited<ReturnType<typeof openProvider>> | undefined;
  let onHead: (head: Head) => void = () => {};
  const started = new Promise<Head>((resolve) => (onHead = resolve));
  const following = follow(store, {
    ...options,
    signal,
    head: { leaseMs },
    async onStart({ head }) {
      opened = await openProvider({ checkpoints: await checkpointStore(store), leaseMs, upstream, progress }, head);
      onHead(head as Head);
      return async () => end();
    },
  }).finally(end);
  try {
    const head = await Promise.race([started, following.then(() => undefined)]);
    const provider = opened?.provider as LiveProvider;
    for (let view: StateView | undefined; head && !signal.aborted; ) {
      const next = view ? provider.stepFrom(view)?.to : head.trouble ? undefined : provider.latest().view;
      if (next) {
        view = next;
        head.blocks.read(view.header.hash);
        const isFinal = head.hasFinality && view.header.number <= (head.blocks.final?.header.number ?? -1);
        yield stateOf(
          singleState({ view, finality: finalityOf(isFinal ? undefined : 0) }, provider.logs),
          async () => {},
        );
      } else {
        await once(provider, 'move', { signal }).catch(() => {});
      }
    }
  } finally {
    end();
    await following.finally(() => opened?.close()).finally(() => store.connection.close());
  }
}
