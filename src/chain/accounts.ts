import * as z from 'zod';
import { InputError, messageOf } from './errors.js';
import { type Address, parseAddress } from './hex.js';

export const MAX_ACCOUNTS = 10_000;

/** Sorted and without repeats, so that the order of a list never matters. */
export function normalizeAccounts(addresses: readonly string[]): Address[] {
  const accounts = [...new Set(addresses.map(parseAddress))].sort();
  if (accounts.length === 0)
    throw new InputError('no_accounts', 'The account list is empty. Give at least one address.');
  if (accounts.length > MAX_ACCOUNTS) {
    throw new InputError(
      'too_many_accounts',
      `The list has more than the limit of ${MAX_ACCOUNTS} accounts. Split it.`,
    );
  }
  return accounts;
}

/** Text that is trying to be an address, however badly. A line with some is never taken for a heading. */
const ADDRESS_LIKE = /0x|[0-9a-f]{20}|\d[.,]\d+e\+\d/i;

function accountsOfObject(text: string, what: string): Address[] {
  try {
    return normalizeAccounts(z.object({ accounts: z.array(z.string()) }).parse(JSON.parse(text)).accounts);
  } catch (cause) {
    if (cause instanceof InputError) throw new InputError(cause.code, `${what}: ${cause.message}`, { cause });
    const message = `${what} is not a JSON object with an "accounts" array of addresses. Give one, or a plain list.`;
    throw new InputError('bad_accounts', message, { cause });
  }
}

/**
 * Reads addresses separated by commas, semicolons, spaces or lines, each bare or in quotes, as in a JSON array or a
 * spreadsheet's column. `#` begins a comment, and lines of words above the first address are a heading.
 * A JSON object, such as a command's piped result, gives its `accounts`.
 */
export function parseAccountList(text: string, what: string): Address[] {
  if (text.trimStart().startsWith('{')) return accountsOfObject(text.trim(), what);
  const found = new Set<Address>();
  const lines = text.split(/\r\n|[\r\n]/);
  for (const [index, line] of lines.entries()) {
    const content = line.replace(/#.*/, '');
    const isHeading = lines.length > 1 && found.size === 0 && !ADDRESS_LIKE.test(content);
    for (const word of isHeading ? [] : (content.match(/[^\s,;"'[\]]+/g) ?? [])) {
      try {
        found.add(parseAddress(word));
      } catch (cause) {
        const where = lines.length > 1 ? `${what}, line ${index + 1}` : what;
        throw new InputError('bad_accounts', `${where}: ${messageOf(cause)}`, { cause });
      }
      if (found.size > MAX_ACCOUNTS) return normalizeAccounts([...found]);
    }
  }
  if (found.size === 0)
    throw new InputError('no_accounts', `${what} holds no address. Give at least one, as 0x and 40 hex digits.`);
  return normalizeAccounts([...found]);
}
