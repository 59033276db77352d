import { timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { InputError } from '../chain/errors.js';
import { quote, sha256 } from '../chain/hex.js';
import { keepSecret } from '../chain/secrets.js';
import { isLoopback } from '../chain/urls.js';
import { variable } from '../disk/environment.js';
import { SERVE_DEFAULTS } from './defaults.js';
import { HttpError } from './problem.js';

const digest = (text: string): Buffer => Buffer.from(sha256(text));

export interface Access {
  host: string;
  /** Names that the Host header may have, besides `host`, localhost and IP addresses. */
  allowHosts: readonly string[];
  /** If set, every request needs it. Default: EVM_STATE_TOKEN. */
  token?: string;
}

/** Fills in the defaults, and refuses a host that others could reach without a token. */
export function checkedAccess(options: Partial<Access>): Access {
  const { host = SERVE_DEFAULTS.host, allowHosts = [], token = variable('EVM_STATE_TOKEN') } = options;
  if (token || isLoopback(host)) return { host, allowHosts, token };
  throw new InputError(
    'token_needed',
    `Other machines could reach ${quote(host)}, so serving there needs a bearer token. Set EVM_STATE_TOKEN.`,
  );
}

export function accessCheck({ host, allowHosts, token }: Access): (request: IncomingMessage) => void {
  keepSecret(token);
  const expected = token ? digest(token) : undefined;
  const names = new Set(['localhost', host, ...allowHosts].map((name) => name.toLowerCase()));
  return ({ headers }) => {
    // A web page reaches a local server by rebinding a name of its own, which it cannot do with an IP address.
    const name = (headers.host ?? '').toLowerCase().replace(/:\d*$/, '');
    if (!names.has(name) && isIP(name.replace(/^\[(.*)\]$/, '$1')) === 0) {
      throw new HttpError(403, 'bad_host', `The host name ${quote(name)} is not allowed. Add it with --allow-host.`);
    }
    if (!expected) return;
    const given = /^Bearer +(.+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
    if (!timingSafeEqual(digest(given), expected)) {
      throw new HttpError(401, 'bad_token', 'Send the value of EVM_STATE_TOKEN as "Authorization: Bearer ...".');
    }
  };
}
