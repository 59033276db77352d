import type { Chain } from '../../chain/chains.js';
import { InputError } from '../../chain/errors.js';
import { describeEndpoint, keepSecret } from '../../chain/secrets.js';
import { httpUrl } from '../../chain/urls.js';
import { variable } from '../../disk/environment.js';

type GrpcSourceName = 'substreams' | 'firehose';

/** How long a stream waits. Time spent waiting for the consumer never counts. */
interface Patience {
  /** For an endpoint's first sign of life. */
  answerMs: number;
  /** For any message. */
  silenceMs: number;
  /** For a new block, while other messages arrive. */
  stallMs: number;
  /** For an outage to end, unless the stream has delivered a block and has no stop block. */
  outageMs: number;
}

export interface GrpcOptions {
  /** The origin: `https://host:port`, or `http://host:port` for plain text. */
  url: string;
  /** Sent as `x-api-key`. */
  apiKey?: string;
  /** Sent as a bearer token, if there is no key. */
  token?: string;
  patience?: Partial<Patience>;
}

/** Pinax's host names begin with these. */
const DEFAULT_HOSTS: Record<number, string> = { 56: 'bsc', 97: 'chapel', 1: 'eth' };

/** The endpoint and credentials of a gRPC source, checked without connecting. */
export function resolveGrpcOptions(name: GrpcSourceName, chain: Chain, endpoint?: string): GrpcOptions {
  const url = parseEndpoint(name, endpoint ?? defaultEndpoint(name, chain));
  const apiKey = readCredential('SUBSTREAMS_API_KEY');
  const token = readCredential('SUBSTREAMS_API_TOKEN');
  if (url.protocol === 'https:' && !apiKey && !token) {
    throw new InputError(
      'no_api_key',
      [
        `The ${name} source needs a key for ${url.host}. There are two ways forward:`,
        "  - set SUBSTREAMS_API_KEY (or SUBSTREAMS_API_TOKEN) to your provider's key, or",
        '  - use the SQD Portal, which needs none: --source portal, or SOURCE=portal with make.',
      ].join('\n'),
    );
  }
  return { url: url.origin, apiKey, token };
}

function defaultEndpoint(name: GrpcSourceName, chain: Chain): string {
  const host = DEFAULT_HOSTS[chain.id];
  if (host) return `${host}.${name}.pinax.network:443`;
  throw new InputError('no_endpoint', `Chain ${chain.name} has no default ${name} endpoint. Add --endpoint HOST:PORT.`);
}

function parseEndpoint(name: GrpcSourceName, endpoint: string): URL {
  const text = endpoint.includes('://') ? endpoint : `https://${endpoint}`;
  const url = httpUrl(text);
  if (url && url.href === `${describeEndpoint(url)}/`) return url;
  // The text is not repeated, since it may hold a key.
  throw new InputError(
    'bad_endpoint',
    `The ${name} endpoint must be HOST:PORT for TLS or http://HOST:PORT for plain text, with no path, user or query. A key goes in SUBSTREAMS_API_KEY.`,
  );
}

function readCredential(name: string): string | undefined {
  const value = variable(name);
  if (!value) return undefined;
  keepSecret(value);
  if (/^[!-~]+$/.test(value)) return value;
  throw new InputError('bad_api_key', `${name} holds a space or a character outside ASCII. Copy the value again.`);
}
