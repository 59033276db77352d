import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, isIPv6 } from 'node:net';
import { InputError, messageOf } from '../chain/errors.js';
import type { StateProvider } from '../state/provider.js';
import type { Access } from './access.js';
import { type RouteOptions, routes } from './routes.js';

/** Answers from `provider` until `stop`, which drops the connections. */
export async function listen(provider: StateProvider, port: number, access: Access, options: RouteOptions) {
  const { host } = access;
  const server = createServer(routes(provider, access, options));
  // Longer than clients keep an idle connection, so that none sends a request into one that is closing.
  server.keepAliveTimeout = 120_000;
  await once(server.listen(port, host), 'listening').catch((cause) => {
    throw new InputError('cannot_listen', `Cannot serve: ${messageOf(cause)}. Choose another --port or --host.`, {
      cause,
    });
  });
  const url = `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`;
  return { url, stop: () => server.close().closeAllConnections() };
}
