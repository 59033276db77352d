const secrets = new Set<string>();

/** Shorter strings are too likely to be ordinary words or numbers of a message. */
const SHORTEST_SECRET = 6;

/** Registers a key, token or password, so that `redact` removes it even from text that a server echoes back. */
export function keepSecret(secret: string | undefined): void {
  if (secret && secret.length >= SHORTEST_SECRET) secrets.add(secret);
}

/** An endpoint as it may be shown or stored: its origin alone. Every other part of the URL becomes a secret. */
export function describeEndpoint(url: URL): string {
  const parts = [url.username, url.password, ...url.pathname.split('/'), ...url.searchParams.values()];
  for (const part of [...parts, url.search.slice(1)]) {
    keepSecret(part);
    keepSecret(new URLSearchParams(`part=${part}`).get('part') ?? undefined);
  }
  return url.origin;
}

/** Makes outside text fit for a message: no registered secret, and no control character but the line feed. */
export function redact(text: string): string {
  const longestFirst = [...secrets].sort((a, b) => b.length - a.length);
  return longestFirst.reduce((rest, secret) => rest.replaceAll(secret, '***'), text).replace(/[^\P{Cc}\n]/gu, ' ');
}
