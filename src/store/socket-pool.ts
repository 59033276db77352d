import * as http from 'node:http';
import * as https from 'node:https';
import type { Duplex } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { urlToHttpOptions } from 'node:url';
import { parseError } from '@clickhouse/client';
import type { ServerSettings } from './settings.js';

const MOST_SOCKETS = 16;
/** Less than ClickHouse and common proxies keep an idle connection for. */
const REUSE_MS = 2500;
/** Room for the progress headers of a long statement. Node's default ends one after about 75. */
const HEADER_BYTES = 4 << 20;

export interface Post {
  /** Settings, parameters and whatever else goes into the URL. */
  fields: Record<string, string | number>;
  body: string | Uint8Array | AsyncIterable<Uint8Array | string>;
  /** Given if the body is a form. */
  boundary?: string;
  signal: AbortSignal;
}

/** After a progress header the status is 200, whatever follows. */
const hasFailed = ({ statusCode, headers }: http.IncomingMessage): boolean =>
  statusCode !== 200 || 'x-clickhouse-exception-code' in headers;

/**
 * Kept connections to ClickHouse's HTTP interface. The official client waits for a timer before each statement, which
 * takes about as long as a small read does.
 */
export class SocketPool {
  readonly #agent: http.Agent;
  readonly #options: http.RequestOptions;
  readonly #path: string;
  readonly #lastSent = new WeakMap<Duplex, number>();
  #isClosed = false;

  constructor({ url, username, password }: ServerSettings) {
    const { protocol, hostname, port, path } = urlToHttpOptions(new URL(url));
    this.#agent = new (protocol === 'https:' ? https : http).Agent({ keepAlive: true, maxSockets: MOST_SOCKETS });
    this.#path = `${path}?`;
    const auth = `${username}:${password}`;
    this.#options = { protocol, hostname, port, auth, method: 'POST', agent: this.#agent, maxHeaderSize: HEADER_BYTES };
  }

  /** The reply to a statement that has succeeded. Any other is thrown, as ClickHouse's own error if it is one. */
  async post(post: Post): Promise<http.IncomingMessage> {
    const reply = await this.#exchange(post);
    const { statusCode, headers } = reply;
    if (hasFailed(reply)) throw parseError((await text(reply)) || `HTTP status ${statusCode}`);
    // Node drops all headers after the 1,000th, and the last ones say whether the statement failed.
    if (headers['x-clickhouse-progress'] && !headers['x-clickhouse-summary']) {
      reply.destroy();
      throw new Error('the statement ran so long that its outcome was lost');
    }
    return reply;
  }

  close(): void {
    this.#isClosed = true;
    this.#agent.destroy();
  }

  #exchange({ fields, body, boundary, signal }: Post): Promise<http.IncomingMessage> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      this.#dropStale();
      const type = boundary ? `multipart/form-data; boundary=${boundary}` : 'text/plain';
      const headers = { 'user-agent': 'evm-state', 'content-type': type, 'transfer-encoding': 'chunked' };
      const request = http.request({
        ...this.#options,
        path: this.#path + new URLSearchParams(fields as Record<string, string>),
        headers,
      });
      let reply: http.IncomingMessage | undefined;
      // Destroying only the request would end a reply that has arrived as if it had been read.
      const abort = (): void => {
        (reply ?? request).destroy(signal.reason);
        reject(signal.reason);
      };
      signal.addEventListener('abort', abort);
      request.on('close', () => signal.removeEventListener('abort', abort));
      request.on('socket', (socket) => {
        this.#lastSent.set(socket, Date.now());
        if (this.#isClosed) request.destroy(new Error('the connection was closed'));
      });
      request.on('error', reject).on('response', (response) => {
        reply = response;
        // A refusal may come before the body has been sent, and the socket is then of no more use.
        if (hasFailed(reply)) reply.prependListener('end', () => request.destroy());
        resolve(reply);
      });
      if (typeof body === 'string' || body instanceof Uint8Array) request.end(body);
      else pipeline(body, request).catch(reject);
    });
  }

  /** A thread that has been busy has not seen the server close a connection, and a write cannot be sent again. */
  #dropStale(): void {
    const since = Date.now() - REUSE_MS;
    for (const socket of Object.values(this.#agent.freeSockets).flat())
      if (socket && (this.#lastSent.get(socket) ?? 0) < since) socket.destroy();
  }
}
