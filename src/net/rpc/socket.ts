import { EventEmitter } from 'node:events';
import type { Socket } from 'node:net';
import type WebSocket from 'ws';
import * as z from 'zod';
import { getOrAdd } from '../../chain/collections.js';
import { codeOf } from '../../chain/errors.js';
import { describeEndpoint } from '../../chain/secrets.js';
import { replyTooLarge, silence, takeCredentials, unreachable } from '../gate/http.js';
import { MAX_REPLY_BYTES, type Reply } from './replies.js';

const HANDSHAKE_MS = 8000;
/** A provider counts open connections, so one that nobody uses is closed. */
const IDLE_MS = 30_000;

const notificationSchema = z.object({ params: z.object({ subscription: z.string(), result: z.unknown() }) });

type Settle = (outcome: Reply | Error) => void;

const sockets = new Map<string, RpcSocket>();

/**
 * The process's one connection to a WebSocket endpoint. It is opened by the first call, and again by the first after a
 * loss. It emits `notification` with a subscription's id and result, and `lost` when its subscriptions have ended.
 */
export class RpcSocket extends EventEmitter {
  readonly origin: string;
  readonly #headers: Record<string, string>;
  readonly #waiting = new Map<unknown, Settle>();
  #connection: Promise<WebSocket> | undefined;
  #stream: Socket | undefined;
  #heardAt = 0;
  readonly #idle = setTimeout(() => this.#waiting.size === 0 && this.#drop(new Error('idle')), IDLE_MS).unref();

  static of(url: URL): RpcSocket {
    return getOrAdd(sockets, url.href, () => new RpcSocket(new URL(url)));
  }

  private constructor(private readonly url: URL) {
    super();
    this.origin = describeEndpoint(url);
    this.#headers = takeCredentials(url);
  }

  /** Resolves with the reply to one call, or with the status of a refused handshake. No answer is a Setback. */
  send(body: { id: number }, timeoutMs: number, signal: AbortSignal): Promise<Reply> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const sentAt = performance.now();
      const settle: Settle = (outcome) => {
        clearTimeout(timer);
        signal.removeEventListener('abort', abort);
        this.#waiting.delete(body.id);
        if (this.#waiting.size === 0) this.#stream?.unref();
        if ('status' in outcome && !signal.aborted) resolve(outcome);
        else reject(signal.aborted ? signal.reason : outcome);
      };
      const abort = (): void => settle(new Error('aborted'));
      const timer = setTimeout(() => {
        const error = silence('rpc', this.origin, timeoutMs);
        // A connection that has died without a word looks the same as a slow call, but for other replies.
        if (this.#heardAt < sentAt) this.#drop(error);
        else settle(error);
      }, timeoutMs);
      signal.addEventListener('abort', abort);
      this.#waiting.set(body.id, settle);
      this.#stream?.ref();
      this.#connection ??= this.#connect();
      void this.#connection.then((socket) => this.#waiting.has(body.id) && this.#write(socket, body));
    });
  }

  /** The calls of one turn share a packet. */
  #write(socket: WebSocket, body: object): void {
    const stream = this.#stream;
    stream?.cork();
    socket.send(JSON.stringify(body));
    process.nextTick(() => stream?.uncork());
  }

  /** It waits for no reply, since the subscriber is leaving. */
  unsubscribe(subscription: unknown): void {
    const body = { jsonrpc: '2.0', id: 0, method: 'eth_unsubscribe', params: [subscription] };
    void this.#connection?.then((socket) => socket.send(JSON.stringify(body)));
  }

  /** Never rejects: a failure goes to the waiting calls. */
  async #connect(): Promise<WebSocket> {
    const { default: WebSocket } = await import('ws');
    const options = { headers: this.#headers, handshakeTimeout: HANDSHAKE_MS, maxPayload: MAX_REPLY_BYTES };
    const socket = new WebSocket(this.url, options);
    const lose = (outcome: Reply | Error): void => this.#drop(outcome);
    this.once('lost', () => {
      socket.removeAllListeners().on('error', () => {});
      socket.terminate();
    });
    socket.on('upgrade', (response) => {
      this.#stream = response.socket;
      if (this.#waiting.size === 0) this.#stream.unref();
    });
    socket.on('unexpected-response', (_, { statusCode: status = 0 }) =>
      lose({ status: status === 200 ? 426 : status, text: 'no WebSocket here', retryAfterMs: 0 }),
    );
    socket.on('error', (error) => {
      const isTooLarge = String(codeOf(error)) === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH';
      lose(isTooLarge ? replyTooLarge(this.origin, MAX_REPLY_BYTES) : unreachable('rpc', this.origin, error));
    });
    socket.on('close', () => lose(unreachable('rpc', this.origin, 'it closed the connection')));
    socket.on('message', (data) => this.#receive(data.toString()));
    return new Promise((resolve) => socket.on('open', () => resolve(socket)));
  }

  #receive(text: string): void {
    this.#heardAt = performance.now();
    this.#idle.refresh();
    let json: { id?: unknown } | null = null;
    try {
      json = JSON.parse(text);
    } catch {}
    const reply = { status: 200, text, json, retryAfterMs: 0 };
    const params = json?.id == null ? notificationSchema.safeParse(json).data?.params : undefined;
    if (json?.id != null) this.#waiting.get(json.id)?.(reply);
    else if (params) this.emit('notification', params.subscription, params.result);
    // An error without an id, such as a rate limit, may be meant for any call.
    else for (const settle of this.#waiting.values()) settle(reply);
  }

  #drop(outcome: Reply | Error): void {
    this.#connection = undefined;
    this.#stream = undefined;
    for (const settle of this.#waiting.values()) settle(outcome);
    this.emit('lost');
  }
}
