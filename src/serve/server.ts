import { createServer, IncomingMessage } from 'node:http';
import { isIPv6 } from 'node:net';
import { listenOn } from '../net/listen.js';
import type { StateProvider } from '../state/provider.js';
import type { Access } from './access.js';
import { type Behind, type RouteOptions, routes } from './routes.js';

/** Node hands every offer of an upgrade to the `upgrade` listener. Java's client and curl offer HTTP/2 with ordinary calls. */
class Request extends IncomingMessage {
  declare offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(isOffered: boolean) {
    this.offersUpgrade = isOffered;
  }
}

/** Answers from `provider` until `stop`, which drops the connections. */
export async function listen(
  provider: StateProvider,
  port: number,
  access: Access,
  options: RouteOptions,
  behind: Behind,
) {
  const { host } = access;
  const { request, sockets } = routes(provider, access, options, behind);
  const server = createServer({ IncomingMessage: Request }, request).on('upgrade', sockets.upgrade);
  // Longer than clients keep an idle connection, so that none sends a request into one that is closing.
  server.keepAliveTimeout = 120_000;
  const refusal = (reason: string) => `Cannot serve: ${reason}. Choose another --port or --host.`;
  const bound = await listenOn(server, { host, port }, 'cannot_listen', refusal);
  const url = `http://${isIPv6(host) ? `[${host}]` : host}:${bound}`;
  const stop = (): void => {
    server.close().closeAllConnections();
    sockets.close();
  };
  return { url, stop };
}
