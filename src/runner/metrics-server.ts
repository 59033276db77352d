import { once } from 'node:events';
import { createServer } from 'node:http';
import type { Registry } from 'prom-client';
import { InputError, messageOf } from '../chain/errors.js';

/** Serves GET /metrics on loopback until `signal` is aborted. */
export async function serveMetrics(registry: Registry, port: number, signal: AbortSignal): Promise<void> {
  const server = createServer(async (request, response) => {
    if (request.url?.split('?')[0] !== '/metrics') response.writeHead(404).end();
    else response.writeHead(200, { 'content-type': registry.contentType }).end(await registry.metrics());
  });
  signal.addEventListener('abort', () => server.close().closeAllConnections());
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((cause) => {
    throw new InputError('port_taken', `Cannot serve metrics: ${messageOf(cause)}. Choose another --metrics-port.`, {
      cause,
    });
  });
}
