import { type IncomingMessage, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import PQueue from 'p-queue';
import { type WebSocket, WebSocketServer } from 'ws';
import { quote, randomId } from '../chain/hex.js';
import { abortScope } from '../chain/scope.js';
import type { StateProvider } from '../state/provider.js';
import { answer, failureOf, type Observer } from './json-rpc.js';
import { RequestScope } from './methods/scope.js';
import { newHeads, Subscriptions } from './methods/subscriptions.js';
import { HttpError, problemOf } from './problem.js';
import { BODY_WEIGHT, MAX_BODY_BYTES } from './request-body.js';
import { busy, RequestMemory } from './request-memory.js';

export const MAX_SOCKETS = 128;
/** A connection's further requests wait in its socket. */
const REQUESTS_AT_ONCE = 16;
/** A client that has not answered one ping by the next is gone, or has stopped reading. */
const PING_MS = 30_000;
/** A client that has left more of its notifications unread is closed. */
const MAX_UNREAD_BYTES = 32 * 2 ** 20;
const TRY_AGAIN_LATER = 1013;

/** A browser lets any page open a WebSocket, and says which page that is. This server has no pages of its own. */
function assertNoPage({ headers: { origin, host } }: IncomingMessage): void {
  if (origin === undefined || URL.parse(origin)?.host === host?.toLowerCase()) return;
  const message = `A page of ${quote(origin)} may not use this server. Connect from a program that sends no Origin header.`;
  throw new HttpError(403, 'bad_origin', message);
}

/** JSON-RPC over WebSocket, with subscriptions. */
export function socketListener(provider: StateProvider, check: (request: IncomingMessage) => void, observe: Observer) {
  const server = new WebSocketServer({ noServer: true, maxPayload: MAX_BODY_BYTES, autoPong: false });
  const listeners = newHeads(provider);

  function serve(client: WebSocket, socket: Socket): void {
    const gone = abortScope();
    const end = (reason: string): void => {
      client.close(TRY_AGAIN_LATER, reason);
      client.terminate();
    };
    let unread = 0;
    // Notifications count until they are sent, as replies do.
    const send = (messages: string[]): void => {
      const memory = new RequestMemory(socket);
      const bytes = messages.reduce((sum, { length }) => sum + length, 0);
      unread += bytes;
      if (unread > MAX_UNREAD_BYTES || !memory.take(bytes)) {
        end(busy().message);
        return;
      }
      for (const message of messages.slice(0, -1)) client.send(message);
      client.send(messages.at(-1) as string, () => {
        unread -= bytes;
        memory.release();
      });
    };
    const subscriptions = new Subscriptions(listeners, provider.logs, { send, end });
    const requests = new PQueue({ concurrency: REQUESTS_AT_ONCE });
    let incoming = new RequestMemory(socket);
    /** A client cannot know this without reading, so it cannot stay by pongs that nobody has asked for. */
    let unanswered: string | undefined;
    const pings = setInterval(() => {
      if (unanswered) return client.terminate();
      unanswered = randomId();
      client.ping(unanswered);
    }, PING_MS);

    const reply = async (body: string, memory: RequestMemory): Promise<void> => {
      const scope = new RequestScope(provider, () => gone.signal, subscriptions);
      const pieces = await answer(scope, body, memory, observe).catch((error) => [
        JSON.stringify({ jsonrpc: '2.0', id: null, error: failureOf(error) }),
      ]);
      for (const piece of pieces.slice(0, -1)) client.send(piece, { binary: false, fin: false });
      const last = pieces.at(-1);
      if (last !== undefined) await new Promise((sent) => client.send(last, { binary: false }, sent));
    };
    // Each large message that waits listens for the end of the connection.
    socket.setMaxListeners(0);
    // A message is counted while it arrives, as a body is.
    socket.prependListener('data', (chunk: Buffer) => {
      if (!incoming.take(chunk.length * BODY_WEIGHT)) end(busy().message);
    });
    client.on('message', (data) => {
      const memory = incoming;
      incoming = new RequestMemory(socket);
      void requests.add(() => reply(data.toString(), memory).finally(memory.release));
      if (requests.size > 0) client.pause();
    });
    requests.on('empty', () => client.resume());
    client.on('ping', (data) => client.bufferedAmount < MAX_BODY_BYTES && client.pong(data));
    client.on('pong', (data) => {
      if (data.toString() === unanswered) unanswered = undefined;
    });
    client.on('error', () => {});
    client.on('close', () => {
      clearInterval(pings);
      requests.clear();
      subscriptions.close();
      gone.end();
    });
  }

  return {
    upgrade(request: IncomingMessage, socket: Socket, head: Buffer): void {
      try {
        check(request);
        assertNoPage(request);
        if (server.clients.size >= MAX_SOCKETS)
          throw new HttpError(429, 'too_many_streams', `${MAX_SOCKETS} WebSockets are open already. Close one first.`);
        server.handleUpgrade(request, socket, head, (client) => serve(client, socket));
      } catch (error) {
        const { status, body } = problemOf(error);
        const lines = [
          `HTTP/1.1 ${status} ${STATUS_CODES[status]}`,
          'content-type: application/json',
          'connection: close',
        ];
        socket
          .on('error', () => {})
          .end(`${lines.join('\r\n')}\r\n\r\n${JSON.stringify(body)}`, () => socket.destroy());
      }
    },
    close(): void {
      for (const client of server.clients) client.terminate();
    },
  };
}
