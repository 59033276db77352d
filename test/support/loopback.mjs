import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';

/** Serves HTTP on a free loopback port. `close` also drops the open connections. */
export async function startHttpServer(listener) {
  const server = createServer(listener);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}

/** For a server that cannot say which port it got for 0. These lie below the range from which the system hands out ports. */
export async function freePorts(count) {
  const ports = new Set();
  while (ports.size < count) {
    const probe = createServer().listen(randomInt(20_000, 32_000), '127.0.0.1');
    try {
      await once(probe, 'listening');
      ports.add(probe.address().port);
      await once(probe.close(), 'close');
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
  return [...ports];
}
