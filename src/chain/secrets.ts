import { unescape as percentDecode } from 'node:querystring';

/** Patterns of what to hide, by the text that each finds. */
const secrets = new Map<string, string>();
const hosts = new Set<string>();
let finder: RegExp | undefined;

/** A shorter secret may be part of an ordinary word or number, so it is hidden only where it stands alone. */
const SHORTEST_INSIDE_WORDS = 8;
const WORD_START = String.raw`(?<![a-z\d](?<!%\w\w|\\[nrt]))`;
const WORD_END = String.raw`(?![a-z\d])`;
const CREDENTIAL_NAME = '(?:key|token|secret|pass|password|pwd|auth|user)';
const NAMES_CREDENTIAL = new RegExp(`${CREDENTIAL_NAME}$`, 'i');
/** What URLs hold besides keys: `ethereum`, `binance-mainnet`, `v2`, a chain id, an address. */
const ORDINARY = /^(?:(?:[A-Z]?[a-z]{1,11}|[A-Z]{1,3}|v\d\d?|\d{1,8})(?:[-_.]|$)){1,3}$|^0x[0-9a-fA-F]{40}$/;

/** Passwords of examples. Messages use these words, so stars in their place would only give the password away. */
const PLACEHOLDER = /^(postgres|password)$/i;

const literal = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

function hide(key: string, pattern: string): void {
  if (!secrets.has(key)) finder = undefined;
  secrets.set(key, pattern);
}

/** Registers a key, token or password, so that `redact` removes it even from text that a server echoes back. */
export function keepSecret(secret: string | undefined): void {
  if (!secret?.trim() || PLACEHOLDER.test(secret)) return;
  const inUrl = new URLSearchParams({ '': secret }).toString().slice(1);
  for (const form of [secret, JSON.stringify(secret).slice(1, -1), inUrl]) {
    // Digits within an IP address or a grouped number are not alone either.
    const alone = /^\d+$/.test(form) ? String.raw`(?<!\d[.,]|\.\d+:)${form}(?![.,]\d)` : literal(form);
    hide(form, form.length < SHORTEST_INSIDE_WORDS ? WORD_START + alone + WORD_END : literal(form));
  }
}

/** A part of a URL, after the given name. One that reads as a word is hidden only where a text calls it a key. */
function keepUrlPart(name: string, part: string): void {
  for (const form of new Set([part, percentDecode(part)])) {
    if (NAMES_CREDENTIAL.test(name) || !ORDINARY.test(form)) keepSecret(form);
    else hide(`key ${form}`, String.raw`(?<=${CREDENTIAL_NAME}\W{1,4})${literal(form)}${WORD_END}`);
  }
}

/** `URL.origin` is "null" for any scheme but the web's. */
export const originOf = (url: URL): string => `${url.protocol}//${url.host}`;

/** An endpoint as it may be shown or stored: its origin alone. `redact` then hides the rest of the URL. */
export function describeEndpoint(url: URL): string {
  if (url.hostname && !hosts.has(url.hostname)) finder = undefined;
  if (url.hostname) hosts.add(url.hostname);
  keepUrlPart('', url.username);
  keepUrlPart('password', url.password);
  const segments = url.pathname.split('/');
  for (const [at, segment] of segments.entries()) keepUrlPart(segments[at - 1] ?? '', segment);
  for (const pair of url.search.slice(1).split('&')) {
    const at = pair.indexOf('=');
    // The user's name is judged as in the URL's user part, since it is often the database's name too.
    keepUrlPart(pair.slice(0, Math.max(at, 0)).replace(/^user$/, ''), pair.slice(at + 1));
  }
  // Servers echo the request's target, but a file's path may end in the same word.
  const path = url.pathname.replace(/\/+$/, '');
  if (path) hide(path, String.raw`(?<![\w./-])${literal(path)}${WORD_END}`);
  if (url.search) keepSecret(url.search);
  return originOf(url);
}

function buildFinder(): RegExp {
  const longestFirst = [...secrets].sort(([a], [b]) => b.length - a.length).map(([, pattern]) => pattern);
  const host = [...hosts].map(literal).join('|') || '(?!)';
  return new RegExp(
    [
      // A URL that was taken for a path has lost one of its slashes.
      String.raw`(?<scheme>://?)(?<login>[^\s/]*@)?(?<host>(?:${host})(?::\d+)?)(?![\w-])(?<rest>[/?#][^\s"]*[^\s"'.,:;)])?`,
      String.raw`(?<=authorization\W{1,8}Basic )[\w+/=]+`,
      ...longestFirst,
      '0x(?<digits>[0-9a-f]{40,})',
    ].join('|'),
    'gi',
  );
}

/** A text without registered secrets, and with only the origins of endpoints. Addresses and hashes stay whole. */
export function hideSecrets(text: string): string {
  finder ??= buildFinder();
  return text.replace(finder, (found, ...more) => {
    const { scheme, login, host, rest, digits } = more.at(-1) as Record<string, string | undefined>;
    if (host) return `${scheme}${login ? '***@' : ''}${host}${rest ? '/***' : ''}`;
    return digits && !secrets.has(digits) ? found : '***';
  });
}

/** Makes outside text fit for a message: no secret, and nothing that a terminal acts on but the line feed. */
export function redact(text: string): string {
  return hideSecrets(text).replace(/[^\P{Cc}\n]|\p{Bidi_Control}/gu, ' ');
}
