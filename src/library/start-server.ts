import { CheckpointProvider, type ProviderOptions } from '../checkpoint/read/checkpoint-provider.js';
import { type Access, checkedAccess } from '../serve/access.js';
import { SERVE_DEFAULTS } from '../serve/defaults.js';
import type { RouteOptions } from '../serve/routes.js';
import { listen } from '../serve/server.js';
import type { Store } from '../store/store.js';
import { type Closable, closable, closeAndThrow } from './closable.js';
import { openTarget, type ViewOptions } from './target.js';

export interface ListenOptions extends Partial<Access>, RouteOptions, ViewOptions {
  /** 0 takes any free port. */
  port?: number;
  /** How long a checkpoint is kept after a read. */
  leaseMs?: number;
}

interface ServedDatabase extends Pick<ProviderOptions, 'id' | 'wanted'> {
  /** The database that holds the checkpoints. It need not have one yet, unless `id` is given. */
  checkpoints: Store;
}

export type ServerOptions = ListenOptions & (ServedDatabase | { directory: string });

/** Closing it drops the connections and releases the leases. The store stays open. */
export interface Server extends Closable {
  url: string;
  /** Resolves once what was published before the call is served. The server also looks by itself. */
  refresh(): Promise<void>;
}

export async function startServer(options: ServerOptions): Promise<Server> {
  const { port = SERVE_DEFAULTS.port, leaseMs = SERVE_DEFAULTS.leaseMs } = options;
  const access = checkedAccess(options);
  const { provider, close } = await openTarget({ ...options, leaseMs }, options);
  const { url, stop } = await listen(provider, port, access, options).catch(closeAndThrow(close));
  return {
    url,
    refresh: async () => (provider instanceof CheckpointProvider ? provider.refresh() : undefined),
    ...closable(() => {
      stop();
      return close();
    }),
  };
}
