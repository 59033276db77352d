// What travels between a store and a real server: parameters, kept sockets, TLS, and replies that are cut short.
import { once, setMaxListeners } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { connect, createServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { openStore } from '../../src/index.js';
import { loopbackCertificate } from '../support/certificate.js';
import { startClickHouseServer } from '../support/clickhouse-server.js';
import { has } from '../support/prerequisites.mjs';
import { workspace } from '../support/workspace.js';

const KEEP_ALIVE_MS = 3000;
const USER = { name: 'evm', password: 'p:ä%41 ss', grants: ['GRANT SELECT, INSERT ON *.*'] };
const space = workspace();
let server;

beforeAll(async () => {
  server = await startClickHouseServer([USER], `<keep_alive_timeout>${KEEP_ALIVE_MS / 1000}</keep_alive_timeout>`);
  await server.admin('CREATE DATABASE wire');
  await server.admin('CREATE TABLE wire.lines (line String) ENGINE = MergeTree ORDER BY line');
});
afterAll(async () => {
  await server?.close();
  await space.close();
});

function login(url = server.url) {
  const store = openStore({
    home: space.path('home'),
    database: 'wire',
    server: { url, username: USER.name, password: USER.password },
  });
  onTestFinished(() => store.connection.close());
  return store;
}

async function portOf(listener) {
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void listener.close());
  return listener.address().port;
}

const linesLike = (pattern) => server.admin(`SELECT count() FROM wire.lines WHERE line LIKE '${pattern}'`);

test('any text arrives as it is, alone, in a list of the URL and in one of a form', async () => {
  const store = login();
  const ascii = String.fromCharCode(...Array(128).keys());
  const odd = ['', ' ', '\\N', 'NULL', 'ᴺᵁᴸᴸ', '\\', "\\'", "'], ['", '\\x41\\t', '{text:String}', '%41+&a=b#', '\r\n'];
  const query = `SELECT hex({text:String}) AS text, arrayMap(x -> hex(x), {few:Array(String)}) AS few,
    arrayMap(x -> hex(x), arrayDistinct({many:Array(String)})) AS many`;
  for (const text of [...odd, ascii, 'é😀']) {
    const hex = Buffer.from(text).toString('hex').toUpperCase();
    const params = { text, few: [text, text], many: Array(1000).fill(text) };
    expect(await store.rows(query, params)).toEqual([{ text: hex, few: [hex, hex], many: [hex] }]);
  }
  const others = 'SELECT toString({big:UInt64}) AS big, {yes:Bool} AS yes, {none:Array(UInt8)} AS none';
  expect(await store.rows(others, { big: 2n ** 64n - 1n, yes: true, none: [], unnamed: null })).toEqual([
    { big: '18446744073709551615', yes: true, none: [] },
  ]);
});

test('a write passes after this thread was busy for longer than the server keeps a connection', async () => {
  const store = login();
  await Promise.all([1, 2, 3].map(() => store.rows('SELECT sleep(0.01)')));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, KEEP_ALIVE_MS + 1000);
  await store.insert('INSERT INTO lines FORMAT TSV', Buffer.from('late'));
  expect(await linesLike('late')).toBe('1');
});

test.for(['an abort', 'closing'])('a statement that waits for a socket is never sent after %s', async (way) => {
  const store = login();
  const busy = new AbortController();
  setMaxListeners(0, busy.signal);
  const sleeper = 'SELECT count() FROM numbers(50000) WHERE NOT sleepEachRow(0.02)';
  const options = { long: true, settings: { max_block_size: 1 }, signal: busy.signal };
  const sleepers = Promise.allSettled(Array.from({ length: 16 }, () => store.run(sleeper, {}, options)));
  const running = () => server.admin(`SELECT count() FROM system.processes WHERE query = '${sleeper}'`);
  await vi.waitFor(async () => expect(await running()).toBe('16'), 60_000);

  const signal = way === 'closing' ? undefined : AbortSignal.timeout(50);
  const queued = store.insert('INSERT INTO lines FORMAT TSV', Buffer.from('queued'), {}, { signal });
  if (!signal) setTimeout(() => store.connection.close(), 50);
  await expect(queued).rejects.toMatchObject(signal ? { name: 'TimeoutError' } : { code: 'database_unreachable' });
  busy.abort();
  await sleepers;
  expect(await store.rows('SELECT 1 AS one')).toEqual([{ one: 1 }]);
  expect(await linesLike('queued')).toBe('0');
});

test('a reply that is aborted between two chunks is an error, and no shorter reply', async () => {
  const stop = new AbortController();
  const query = 'SELECT number FROM numbers(20000) FORMAT RowBinary';
  const chunks = login().connection.stream({ query, signal: stop.signal });
  await chunks.next();
  stop.abort();
  await expect(chunks.next()).rejects.toMatchObject({ name: 'AbortError' });
});

test.for(['request', 'reply'])('a %s that is cut half way is an outage, and stores nothing', async (side) => {
  const proxy = createServer((client) => {
    const upstream = connect(server.port, '127.0.0.1');
    const [from, to] = side === 'request' ? [client, upstream] : [upstream, client];
    for (const socket of [from, to]) socket.on('error', () => {});
    to.pipe(from);
    let room = 100_000;
    from.on('data', (chunk) => {
      if (room > 0) to[chunk.length < room ? 'write' : 'end'](chunk.subarray(0, room));
      room -= chunk.length;
    });
    upstream.on('close', () => client.destroy());
  });
  const store = login(`http://127.0.0.1:${await portOf(proxy)}`);
  const sent =
    side === 'request'
      ? store.insert('INSERT INTO lines FORMAT TSV', Buffer.from('cut\n'.repeat(50_000)))
      : store.bytes('SELECT number FROM numbers(50000) FORMAT RowBinary');
  await expect(sent).rejects.toMatchObject({ code: 'database_unreachable' });
  expect(await linesLike('c%')).toBe('0');
});

test('a proxy that refuses large bodies unread uses up no sockets', async () => {
  const clients = [];
  onTestFinished(() => clients.forEach((client) => void client.destroy()));
  const proxy = createServer((client) => {
    clients.push(client);
    client.on('error', () => {});
    client.once('data', () => client.pause().write('HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n'));
  });
  const [store, rows] = [login(`http://127.0.0.1:${await portOf(proxy)}`), Buffer.alloc(20 << 20)];
  for (let sent = 0; sent < 20; sent++)
    await expect(store.insert('INSERT INTO lines FORMAT TSV', rows)).rejects.toThrow('HTTP status 413');
});

test('rows inside a statement keep the space that ends them, and a missing parameter is an error', async () => {
  const store = login();
  await store.run('INSERT INTO lines FORMAT TSV\nspaced  \n');
  expect(await linesLike('spaced  ')).toBe('1');
  for (const text of [undefined, null])
    await expect(store.rows('SELECT {text:String}', { text })).rejects.toThrow('Substitution `text` is not set');
});

test("a proxy gets the URL's path, and its own failure is an outage", async () => {
  const paths = [];
  const proxy = createHttpServer((request, response) => {
    paths.push(request.url.split('?')[0]);
    response.writeHead(502).end();
  });
  await expect(login(`http://127.0.0.1:${await portOf(proxy)}/click/house`).run('SELECT 1')).rejects.toMatchObject({
    code: 'database_unreachable',
    message: expect.stringContaining('HTTP status 502'),
  });
  expect(paths).toEqual(['/click/house']);
});

test.skipIf(!has('openssl'))('an https URL uses TLS, and checks the certificate', async () => {
  const { tls, trusting } = loopbackCertificate(space);
  const proxy = createTlsServer(tls, (client) => {
    const upstream = connect(server.port, '127.0.0.1');
    for (const socket of [client, upstream]) socket.on('error', () => client.destroy());
    client.pipe(upstream).pipe(client);
  });
  const url = `https://127.0.0.1:${await portOf(proxy)}`;
  const ask = (env) =>
    space.run(['sql', 'SELECT 7 AS seven;'], {
      ...{ CH_HTTP_URL: url, CH_USER: USER.name, CH_PASSWORD: USER.password },
      ...env,
    });
  expect(await ask()).toMatchObject({ code: 5, stderr: expect.stringContaining('certificate') });
  expect(JSON.parse((await ask(trusting)).stdout).data).toEqual([{ seven: 7 }]);
});
