import { once } from 'node:events';
import { createServer } from 'node:http';

/** Serves HTTP on a free loopback port. `close` also drops the open connections. */
export async function startHttpServer(listener) {
  const server = createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}
