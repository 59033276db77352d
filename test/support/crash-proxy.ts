import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { buffer } from 'node:stream/consumers';

/** Stands before ClickHouse, and drops the connection halfway through its reply number `cutAt`. */
export async function cuttingProxy(target, cutAt) {
  let replies = 0;
  const server = createServer((incoming, outgoing) => {
    const { method, headers } = incoming;
    const forwarded = request(new URL(incoming.url, target), { method, headers, agent: false }, async (reply) => {
      const body = await buffer(reply).catch(() => outgoing.destroy() && Buffer.alloc(0));
      outgoing.writeHead(reply.statusCode, reply.headers);
      if (++replies !== cutAt) return outgoing.end(body);
      outgoing.flushHeaders();
      outgoing.write(body.subarray(0, body.length >> 1));
      setTimeout(() => outgoing.destroy(), 5);
    });
    incoming.pipe(forwarded.on('error', () => outgoing.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    hasCut: () => replies >= cutAt,
    close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()),
  };
}
