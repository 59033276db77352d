import { once } from 'node:events';
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { unescape as percentDecode } from 'node:querystring';
import { addAbortSignal, pipeline, type Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { InputError, messageOf, UnreachableError } from '../../chain/errors.js';
import { taskScope } from '../../chain/scope.js';
import { describeEndpoint, keepSecret } from '../../chain/secrets.js';
import { httpUrl, isOnThisMachine } from '../../chain/urls.js';
import { nodeText } from '../rpc/rpc.js';
import { Setback } from './retry.js';

/** Begins the codes of errors, as in `rpc_timeout`. */
export type Protocol = 'rpc' | 'portal';

export interface HttpRequest {
  /** Added to the URL's path, as in `/finalized-head`. */
  path?: string;
  /** Sent as JSON in a POST. Without it the request is a GET. */
  body?: unknown;
  headers?: Record<string, string>;
  /** The longest wait for the headers, and then for each chunk. Time that the reader takes does not count. */
  timeoutMs: number;
  signal: AbortSignal;
}

export interface HttpReply {
  status: number;
  headers: IncomingHttpHeaders;
  /** 0 without a Retry-After header. */
  retryAfterMs: number;
  /** Decompressed. Throws a Setback if it breaks or stalls. Read it or break out of it, or else call `close`. */
  body: AsyncIterable<Uint8Array>;
  close(): void;
}

const NAMES = { rpc: 'JSON-RPC', portal: 'Portal' };
const ADVICE = 'Check the URL and that the endpoint is running.';

export const silence = (protocol: Protocol, origin: string, timeoutMs: number): Setback =>
  new Setback(`${protocol}_timeout`, `${origin} did not answer within ${timeoutMs / 1000} s. ${ADVICE}`);

export const unreachable = (protocol: Protocol, origin: string, cause: unknown): Setback =>
  new Setback(`${protocol}_unreachable`, `Cannot reach ${origin}: ${networkReason(cause)}. ${ADVICE}`);

export const replyTooLarge = (origin: string, maxBytes: number): UnreachableError =>
  new UnreachableError(
    'reply_too_large',
    `${origin} sent a reply above the limit of ${maxBytes} bytes. Use another endpoint or source.`,
  );

/**
 * The one place from which requests leave for an HTTP endpoint. `origin` is all of its URL that may be shown. It follows no
 * redirect, which would carry the request to a host that the user never named. `fetch` would cost a head a fifth more CPU.
 */
export function openHttp(urlText: string, protocol: Protocol) {
  const url = httpUrl(urlText);
  if (!url) {
    // The text is not repeated, since it may hold a key.
    const message = `The ${NAMES[protocol]} endpoint is not a valid URL that starts with http:// or https://.`;
    throw new InputError(`bad_${protocol}_url`, message);
  }
  const origin = describeEndpoint(url);
  // Compressing a block's trace takes a node longer than sending it to a neighbour does.
  const encoding = isOnThisMachine(url) ? 'identity' : 'gzip';
  const common = {
    'content-type': 'application/json',
    'accept-encoding': encoding,
    'user-agent': 'evm-state',
    accept: '*/*',
    ...takeCredentials(url),
  };
  const open = url.protocol === 'https:' ? httpsRequest : httpRequest;

  /** Resolves with a reply of any status, or rejects with a Setback. The caller holds a pass from the gate. */
  const send = async ({ path, body, headers, timeoutMs, signal }: HttpRequest): Promise<HttpReply> => {
    const exchange = taskScope(signal);
    const close = exchange.end;

    async function inTime<T>(step: Promise<T>): Promise<T> {
      const timer = setTimeout(close, timeoutMs);
      try {
        return await step;
      } catch (error) {
        const silent = exchange.signal.aborted;
        close();
        signal.throwIfAborted();
        throw silent ? silence(protocol, origin, timeoutMs) : unreachable(protocol, origin, error);
      } finally {
        clearTimeout(timer);
      }
    }

    async function* chunksOf(content: Readable): AsyncIterable<Uint8Array> {
      const chunks = content[Symbol.asyncIterator]();
      let isWhole = false;
      try {
        for (let next = await inTime(chunks.next()); !next.done; next = await inTime(chunks.next())) yield next.value;
        isWhole = true;
      } finally {
        if (isWhole) exchange.release();
        else close();
      }
    }

    const target = new URL(url);
    if (path) target.pathname = target.pathname.replace(/\/+$/, '') + path;
    const method = body === undefined ? 'GET' : 'POST';
    const request = open(target, { method, headers: { ...common, ...headers }, signal: exchange.signal });
    // A failure after the headers reaches the reader through the body.
    request.on('error', () => {}).end(JSON.stringify(body));
    const [response] = (await inTime(once(request, 'response', { signal: exchange.signal }))) as [IncomingMessage];
    return {
      status: response.statusCode ?? 0,
      headers: response.headers,
      retryAfterMs: parseRetryAfter(response.headers['retry-after'] ?? ''),
      body: chunksOf(addAbortSignal(exchange.signal, unpacked(response))),
      close,
    };
  };
  return { origin, send };
}

const unpacked = (response: IncomingMessage): Readable =>
  response.headers['content-encoding'] === 'gzip' ? pipeline(response, createGunzip(), () => {}) : response;

/** A whole body. One above `maxBytes` is refused. */
export async function readText(reply: HttpReply, origin: string, maxBytes: number): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of reply.body) {
    bytes += chunk.length;
    if (bytes > maxBytes) throw replyTooLarge(origin, maxBytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** Moves a user and password out of the URL, into a header. */
export function takeCredentials(url: URL): Record<string, string> {
  if (!url.username && !url.password) return {};
  const token = Buffer.from(`${percentDecode(url.username)}:${percentDecode(url.password)}`).toString('base64');
  keepSecret(token);
  url.username = '';
  url.password = '';
  return { authorization: `Basic ${token}` };
}

/** Seconds, or an HTTP date. */
function parseRetryAfter(text: string): number {
  const ms = Number.isNaN(Number(text)) ? Date.parse(text) - Date.now() : Number(text) * 1000;
  return Math.max(ms || 0, 0);
}

/** A host with several addresses fails with one error for each. */
const networkReason = (error: unknown): string =>
  nodeText(messageOf(error instanceof AggregateError ? error.errors[0] : error));
