import { CheckpointProvider, type ProviderOptions } from '../checkpoint/read/checkpoint-provider.js';
import { type Access, checkedAccess } from '../serve/access.js';
import { SERVE_DEFAULTS } from '../serve/defaults.js';
import type { RouteOptions } from '../serve/routes.js';
import { listen } from '../serve/server.js';
import { HeadProvider, type HeadSource } from '../state/head-provider.js';
import type { Store } from '../store/store.js';
import { type Closable, closable, closeAndThrow } from './closable.js';
import { openTarget, type ViewOptions } from './target.js';

export interface ListenOptions extends Partial<Access>, RouteOptions, ViewOptions {
  /** 0 takes any free port. */
  port?: number;
  /** How long a checkpoint is kept after a read. */
  leaseMs?: number;
}

interface ServedDatabase extends Pick<ProviderOptions, 'id'> {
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

/** A follower tells its server of each checkpoint, and the head's budget of CPU leaves no room for frequent looks. */
const POLL_BEHIND_HEAD_MS = 3000;

/** The provider of a server or a watcher: a target's states, behind the head's blocks if there is a head. */
export async function openProvider(options: ServerOptions, head?: HeadSource) {
  const { leaseMs = SERVE_DEFAULTS.leaseMs } = options;
  const { provider, close, wrap } = await openTarget(
    { ...options, leaseMs, pollMs: head && POLL_BEHIND_HEAD_MS },
    options,
  );
  const kept = provider instanceof CheckpointProvider ? provider : undefined;
  return { provider: head && kept ? new HeadProvider(head, kept, wrap) : provider, kept, close };
}

export async function serveHead(options: ServerOptions, head: HeadSource | undefined): Promise<Server> {
  const access = checkedAccess(options);
  const { provider, kept, close } = await openProvider(options, head);
  const listening = listen(provider, options.port ?? SERVE_DEFAULTS.port, access, options, { kept, head });
  const { url, stop } = await listening.catch(closeAndThrow(close));
  return {
    url,
    refresh: async () => kept?.refresh(),
    ...closable(() => {
      stop();
      return close();
    }),
  };
}

export const startServer = (options: ServerOptions): Promise<Server> => serveHead(options, undefined);
