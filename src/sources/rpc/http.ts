import { unescape as percentDecode } from 'node:querystring';
import { InputError, messageOf, UnreachableError } from '../../chain/errors.js';
import { describeEndpoint, keepSecret } from '../../chain/secrets.js';
import { nodeText } from '../../proofs/rpc.js';

export interface HttpReply {
  status: number;
  text: string;
  /** From a Retry-After header in seconds; 0 without one. */
  retryAfterMs: number;
}

export interface HttpEndpoint {
  /** All of the URL that may be shown. */
  origin: string;
  /** Resolves with a reply of any status. Rejects with code `rpc_timeout` or `rpc_unreachable` if none arrives whole. */
  post(body: unknown, timeoutMs: number): Promise<HttpReply>;
}

const MAX_REPLY_BYTES = 256 * 2 ** 20;

function parseUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'http:' || url?.protocol === 'https:') return url;
  // The text is not repeated, since it may hold a key.
  throw new InputError('bad_rpc_url', 'The JSON-RPC endpoint is not a valid URL that starts with http:// or https://.');
}

/** The one place from which JSON-RPC requests leave the process. */
export function openHttp(urlText: string, signal: AbortSignal): HttpEndpoint {
  const url = parseUrl(urlText);
  const origin = describeEndpoint(url);
  const headers: Record<string, string> = { 'content-type': 'application/json', accept: 'application/json' };
  if (url.username || url.password) {
    const token = Buffer.from(`${percentDecode(url.username)}:${percentDecode(url.password)}`).toString('base64');
    keepSecret(token);
    headers.authorization = `Basic ${token}`;
    url.username = '';
    url.password = '';
  }

  async function post(body: unknown, timeoutMs: number): Promise<HttpReply> {
    signal.throwIfAborted();
    const attempt = new AbortController();
    const abort = () => attempt.abort();
    const timer = setTimeout(abort, timeoutMs);
    signal.addEventListener('abort', abort);
    try {
      // A redirect is not followed: it would carry the request to a host that the user never named.
      const options = { method: 'POST', headers, redirect: 'manual', signal: attempt.signal } as const;
      const response = await fetch(url, { ...options, body: JSON.stringify(body) });
      const retryAfterMs = (Number(response.headers.get('retry-after')) || 0) * 1000;
      return { status: response.status, text: await readText(response, origin), retryAfterMs };
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof UnreachableError) throw error;
      const advice = 'Check the URL and that the node is running.';
      if (attempt.signal.aborted) {
        throw new UnreachableError('rpc_timeout', `${origin} did not answer within ${timeoutMs / 1000} s. ${advice}`);
      }
      throw new UnreachableError('rpc_unreachable', `Cannot reach ${origin}: ${networkReason(error)}. ${advice}`);
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', abort);
    }
  }
  return { origin, post };
}

async function readText(response: Response, origin: string): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of response.body ?? []) {
    bytes += chunk.length;
    if (bytes > MAX_REPLY_BYTES) {
      throw new UnreachableError(
        'reply_too_large',
        `${origin} sent a reply above the limit of ${MAX_REPLY_BYTES} bytes. Use another endpoint or source.`,
      );
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

/** fetch itself says only "fetch failed"; a host with several addresses fails with one error for each. */
function networkReason(error: unknown): string {
  const cause = (error instanceof Error && error.cause) || error;
  return nodeText(messageOf(cause instanceof AggregateError ? cause.errors[0] : cause));
}
