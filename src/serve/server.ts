import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { InputError, messageOf } from '../chain/errors.js';
import type { Address, Hash } from '../chain/hex.js';
import { type Progress, SILENT } from '../chain/progress.js';
import { CheckpointProvider } from '../checkpoint/read/checkpoint-provider.js';
import { variable } from '../disk/environment.js';
import { openRpc } from '../net/rpc/client.js';
import { singleState } from '../state/provider.js';
import { type StateView, withFork } from '../state/state-view.js';
import { withUpstream } from '../state/upstream.js';
import type { Store } from '../store/store.js';
import { assertMayBind } from './access.js';
import { SERVE_DEFAULTS } from './defaults.js';
import { type RouteOptions, routes } from './routes.js';
import { idToStayOn, openServedExport } from './target.js';

export interface ListenOptions {
  /** 0 takes any free port. */
  port?: number;
  host?: string;
  allowHosts?: readonly string[];
  /** Default: EVM_STATE_TOKEN. */
  token?: string;
  /** How long a checkpoint is kept after a read. */
  leaseMs?: number;
  /** A JSON-RPC endpoint that proves what the checkpoint does not hold. */
  upstream?: string;
  maxLagMs?: number;
  /** The rules for calls, where they cannot be known. */
  fork?: string;
}

export type ServerOptions = ListenOptions &
  RouteOptions & {
    progress?: Progress;
    /** The block's hash, from a source that you trust. The server then stays on that block. */
    expectedHash?: Hash;
  } & (
    | {
        /** The database that holds the checkpoints. It need not have one yet, unless `id` is given. */
        checkpoints: Store;
        /** Stay on this checkpoint. Without it, the server moves to each new one. */
        id?: string;
        /** The accounts that a move must not lose. Default: all that are served. */
        wanted?(): readonly Address[];
      }
    | { directory: string }
  );

export interface Server {
  url: string;
  /** Resolves once what was published before the call is served. The server also looks by itself. */
  refresh(): Promise<void>;
  /** Drops the connections and releases the leases. The store stays open. */
  close(): Promise<void>;
}

export async function startServer(options: ServerOptions): Promise<Server> {
  const { port = SERVE_DEFAULTS.port, host = SERVE_DEFAULTS.host, leaseMs = SERVE_DEFAULTS.leaseMs } = options;
  const { allowHosts = [], token = variable('EVM_STATE_TOKEN'), progress = SILENT } = options;
  const access = { host, allowHosts, token };
  assertMayBind(access);
  const closed = new AbortController();
  const rpc =
    options.upstream === undefined ? undefined : openRpc(options.upstream, { signal: closed.signal, progress });
  const wrap = (view: StateView): StateView => withFork(rpc ? withUpstream(view, rpc) : view, options.fork);

  const provider =
    'directory' in options
      ? await openServedExport(options.directory, options.expectedHash, progress).then(({ view, finality }) =>
          singleState({ view: wrap(view), finality }),
        )
      : new CheckpointProvider(options.checkpoints, {
          id: await idToStayOn(options),
          wanted: options.wanted,
          leaseMs,
          wrap,
          progress,
        });
  const kept = provider instanceof CheckpointProvider ? provider : undefined;
  const server = createServer(routes(provider, access, options));
  // Longer than clients keep an idle connection, so that none sends a request into one that is closing.
  server.keepAliveTimeout = 120_000;
  const close = async (): Promise<void> => {
    closed.abort();
    server.close().closeAllConnections();
    await kept?.close();
  };

  try {
    await kept?.start();
    await once(server.listen(port, host), 'listening').catch((cause) => {
      throw new InputError('cannot_listen', `Cannot serve: ${messageOf(cause)}. Choose another --port or --host.`, {
        cause,
      });
    });
  } catch (error) {
    await close();
    throw error;
  }
  const url = `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  return { url, refresh: async () => kept?.refresh(), close };
}
