import * as z from 'zod';
import { UnreachableError } from '../../chain/errors.js';
import { countSchema, hashSchema, parseOr } from '../../chain/schemas.js';
import { keepSecret } from '../../chain/secrets.js';
import { isConfidential } from '../../chain/urls.js';
import { variable } from '../../disk/environment.js';
import { openEndpoint } from '../../net/gate/endpoint.js';
import { type HttpReply, readText } from '../../net/gate/http.js';
import type { RetryOptions } from '../../net/gate/retry.js';
import { nodeText } from '../../net/rpc/rpc.js';
import { PUBLIC_PORTAL } from './dataset.js';
import { inTurn, type Quota } from './pace.js';

interface ClientOptions extends RetryOptions {
  /** The longest wait for a reply, and then for its next block. */
  timeoutMs?: number;
  /** By default the public Portal's for that host, and none for others. */
  quota?: Quota;
  onHead?(number: number): void;
}

export type PortalClient = ReturnType<typeof openPortal>;

const PORTAL_TIMEOUT_MS = 60_000;
const PUBLIC_QUOTA: Quota = { requests: 20, windowMs: 10_000 };
const SMALL_REPLY_BYTES = 2 ** 20;

const metadataSchema = z
  .object({
    dataset: z.string(),
    aliases: z.array(z.string()).nullish(),
    start_block: countSchema.nullish(),
  })
  .transform(({ dataset, aliases, start_block }) => ({
    names: [dataset, ...(aliases ?? [])],
    firstBlock: start_block ?? 0,
  }));
const headSchema = z.object({ number: countSchema, hash: hashSchema }).nullable();

export function parsePortalReply<T>(schema: z.ZodType<T>, text: string, what: string): T {
  const malformed = (issue: string) =>
    new UnreachableError(
      'bad_reply',
      `The Portal sent a malformed ${what} (${nodeText(issue)}). Check that --endpoint names an EVM dataset.`,
    );
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw malformed('not JSON');
  }
  return parseOr(schema, value, malformed);
}

function refusal(origin: string, status: number, said: string): UnreachableError {
  const answered = `${origin} answered with HTTP ${status} ("${nodeText(said)}").`;
  if (status === 401 || status === 403) {
    return new UnreachableError(
      'portal_denied',
      `${answered} Set SQD_PORTAL_API_KEY to a key that this Portal accepts, and give an https:// URL without a password.`,
    );
  }
  const advice = 'Check that --endpoint is the URL of a dataset with state diffs for these blocks.';
  return new UnreachableError(status === 404 ? 'unknown_dataset' : 'portal_refused', `${answered} ${advice}`);
}

/** The key never crosses a network in plain text. */
function keyHeader(origin: string): Record<string, string> {
  const key = variable('SQD_PORTAL_API_KEY');
  keepSecret(key);
  return key !== undefined && isConfidential(origin) ? { 'x-api-key': key } : {};
}

export function openPortal(url: string, options: ClientOptions) {
  const { signal, timeoutMs = PORTAL_TIMEOUT_MS } = options;
  const endpoint = openEndpoint(url, 'portal', options);
  const { origin, retrying } = endpoint;
  const quota = options.quota ?? (origin === PUBLIC_PORTAL ? PUBLIC_QUOTA : undefined);
  const headers = { 'accept-encoding': 'gzip', ...keyHeader(origin) };
  let head = -1;

  /** A lagging backend may name an older block, which takes nothing back. */
  function learnHead(number: number | undefined): void {
    if (number === undefined || number <= head) return;
    head = number;
    options.onHead?.(head);
  }

  async function send(path: string, body?: object): Promise<HttpReply> {
    const once = () => endpoint.send({ path, body, timeoutMs, headers });
    const reply = await (quota ? inTurn(origin, quota, signal, once) : once());
    if (reply.status !== 200 && reply.status !== 204) {
      throw refusal(origin, reply.status, await readText(reply, origin, SMALL_REPLY_BYTES).catch(() => ''));
    }
    learnHead(countSchema.safeParse(Number(reply.headers['x-sqd-finalized-head-number'] ?? -1)).data);
    return reply;
  }

  const get = <T>(path: string, schema: z.ZodType<T>, what: string): Promise<T> =>
    retrying(async () => parsePortalReply(schema, await readText(await send(path), origin, SMALL_REPLY_BYTES), what));

  return {
    origin,
    retrying,
    timeoutMs,
    /** The highest finalized block that any reply has named; -1 before one does. */
    get head() {
      return head;
    },
    metadata: () => get('/metadata', metadataSchema, 'description of the dataset'),
    async finalizedHead() {
      const block = await get('/finalized-head', headSchema, 'finalized head');
      learnHead(block?.number);
      return block;
    },
    /** One attempt. The reply's status is 200, or 204 where the Portal has no block yet. */
    stream: (query: object) => send('/finalized-stream', query),
  };
}
