// A gRPC server on loopback, written over node:http2 and raw field numbers, so that it shares neither Connect nor our
// .proto files with the client. It is plain JavaScript so that benchmarks can use it.
import { once } from 'node:events';
import { createSecureServer, createServer } from 'node:http2';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

export const STATUS = {
  ok: 0,
  unknown: 2,
  invalidArgument: 3,
  notFound: 5,
  permissionDenied: 7,
  resourceExhausted: 8,
  unimplemented: 12,
  internal: 13,
  unavailable: 14,
  unauthenticated: 16,
};

/** Encodes `{ fieldNumber: value }`, where a value is a number, text, bytes, such an object, or an array of them. */
export function encode(fields) {
  const writer = new BinaryWriter();
  for (const [number, values] of Object.entries(fields)) {
    for (const value of [values ?? []].flat()) {
      if (typeof value === 'number') writer.tag(Number(number), WireType.Varint).uint64(value);
      else if (typeof value === 'string') writer.tag(Number(number), WireType.LengthDelimited).string(value);
      else
        writer.tag(Number(number), WireType.LengthDelimited).bytes(value instanceof Uint8Array ? value : encode(value));
    }
  }
  return writer.finish();
}

/** `{ fieldNumber: [values] }`, each value a number or a Buffer. */
export function decode(bytes) {
  const fields = {};
  for (const reader = new BinaryReader(bytes); reader.pos < reader.len; ) {
    const [number, type] = reader.tag();
    fields[number] ??= [];
    fields[number].push(type === WireType.Varint ? Number(reader.uint64()) : Buffer.from(reader.bytes()));
  }
  return fields;
}

/** A message as it goes on the wire. */
export function frame(fields, gzip = true) {
  const body = gzip ? gzipSync(encode(fields), { level: 1 }) : encode(fields);
  const head = Buffer.of(Number(gzip), 0, 0, 0, 0);
  head.writeUInt32BE(body.length, 1);
  return Buffer.concat([head, body]);
}

function callOn(stream, headers, bytes) {
  const closed = new Promise((resolve) => (stream.destroyed ? resolve() : stream.once('close', resolve)));
  let trailers;
  const call = {
    path: headers[':path'],
    headers,
    bytes,
    /** Resolves when the client has gone. Waiting for it stalls the stream. */
    closed,
    get open() {
      return !stream.destroyed && !stream.closed && !trailers;
    },
    /** Resolves once the bytes have left, so a slow client holds the server back. */
    async write(bytes) {
      if (!call.open) return;
      if (!stream.headersSent) {
        stream.respond({ 'content-type': 'application/grpc', 'grpc-encoding': 'gzip' }, { waitForTrailers: true });
        stream.once('wantTrailers', () => stream.sendTrailers(trailers));
      }
      await new Promise((resolve) => {
        stream.once('close', resolve);
        stream.write(bytes, () => resolve(void stream.off('close', resolve)));
      });
    },
    send: (fields) => call.write(frame(fields)),
    end(status = STATUS.ok, message = '') {
      if (!call.open) return;
      trailers = { 'grpc-status': status, 'grpc-message': encodeURIComponent(message) };
      if (stream.headersSent) stream.end();
      else stream.respond({ 'content-type': 'application/grpc', ...trailers }, { endStream: true });
    },
    /** Answers as a proxy in front of the service does. */
    httpError: (status) => stream.respond({ ':status': status }, { endStream: true }),
    reset: () => stream.close(2),
    drop: () => stream.session?.destroy(),
  };
  return call;
}

/**
 * Serves `methods`, a map from path to an async function of the call. `calls` lists the streams that were asked for.
 * Options: `key` (demanded of every call), `tls` ({ key, cert }), `port`, and `info` ({ name, aliases, first,
 * features }), without which EndpointInfo is unimplemented.
 */
export async function startGrpcServer(methods, { infoPath, info, key, tls, port = 0 }) {
  const server = tls ? createSecureServer(tls) : createServer();
  const sessions = new Set();
  const calls = [];
  let connections = 0;
  server.on('connection', () => connections++);
  server.on('session', (session) => {
    sessions.add(session);
    session.on('close', () => sessions.delete(session));
  });
  server.on('stream', async (stream, headers) => {
    stream.on('error', () => {});
    const chunks = stream.iterator({ destroyOnReturn: false });
    const body = await buffer(chunks).catch(() => undefined);
    if (!body) return;
    const call = callOn(stream, headers, body.subarray(5));
    if (call.path !== infoPath) calls.push(call);
    const given = headers['x-api-key'] ?? headers.authorization?.replace(/^Bearer /, '');
    if (key && given !== key) call.end(STATUS.unauthenticated, `unknown key ${given}`);
    else if (!/gzip/.test(headers['grpc-accept-encoding']) || headers['grpc-encoding']) call.httpError(400);
    else if (call.path === infoPath && info)
      await call.send({ 1: info.name, 2: info.aliases, 3: info.first, 10: info.features });
    else if (methods[call.path]) await methods[call.path](call);
    else call.end(STATUS.unimplemented, `unknown method ${call.path}`);
    call.end();
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const bound = server.address().port;
  return {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${bound}`,
    port: bound,
    calls,
    sessions,
    connections: () => connections,
    close() {
      for (const session of sessions) session.destroy();
      return new Promise((resolve) => server.close(resolve));
    },
  };
}

/**
 * The usual course of a stream: the blocks from `start` to below `stop`, then a wait if the chain has no more.
 * `script(call, attempt)` replaces it, and has `call.play(from, to)` for the blocks and `call.start`.
 */
export function serveBlocks(call, { start, stop, blocks, script, attempt, batch = 1, emit }) {
  const blockAt = typeof blocks === 'function' ? blocks : (number) => blocks[number - blocks[0].number];
  call.start = start;
  call.emit = async (...list) => {
    await emit(list);
    call.last = list.at(-1).number;
  };
  call.play = async (from = start, to = stop) => {
    for (let number = from; number < to && call.open; ) {
      const list = [];
      while (list.length < batch && number < to && blockAt(number)) list.push(blockAt(number++));
      if (list.length === 0) return call.closed;
      await call.emit(...list);
    }
  };
  return script ? script(call, attempt) : call.play();
}
