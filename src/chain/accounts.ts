import * as z from 'zod';
import { InputError, messageOf } from './errors.js';
import { type Address, parseAddress } from './hex.js';
import { parseJsonText } from './json.js';
import { adviceFor, firstRow, withoutComments } from './list-layout.js';
import { parseInput } from './schemas.js';

export const MAX_ACCOUNTS = 10_000;

/** Sorted and without repeats, so that the order of a list never matters. */
export function normalizeAccounts(addresses: readonly string[]): Address[] {
  const accounts = new Set<Address>();
  for (const text of new Set(addresses)) {
    if (accounts.add(parseAddress(text)).size <= MAX_ACCOUNTS) continue;
    throw new InputError(
      'too_many_accounts',
      `The list has more than the limit of ${MAX_ACCOUNTS} accounts. Split it.`,
    );
  }
  if (accounts.size === 0) throw new InputError('no_accounts', 'The account list is empty. Give at least one address.');
  return [...accounts].sort();
}

// The entries are left to `normalizeAccounts`, which stops at the first bad one.
const objectSchema = z.object({ accounts: z.array(z.unknown()) });

function accountsOfObject(text: string, what: string): Address[] {
  const { accounts } = parseInput(objectSchema, parseJsonText(text, what), what);
  try {
    return normalizeAccounts(accounts.map((entry) => (typeof entry === 'string' ? entry : JSON.stringify(entry))));
  } catch (cause) {
    throw new InputError((cause as InputError).code, `${what}: ${messageOf(cause)}`, { cause });
  }
}

/**
 * Reads addresses separated by commas, semicolons, spaces or lines, each bare or in quotes, as in a JSON array or a
 * spreadsheet's column. Comments, titles and a heading are skipped, and any other line must hold only addresses.
 * A JSON object, such as a command's piped result, gives its `accounts`.
 */
export function parseAccountList(text: string, what: string): Address[] {
  const bare = withoutComments(text);
  if (bare.trimStart().startsWith('{')) return accountsOfObject(text, what);
  const found = new Set<Address>();
  const seen = new Set<string>();
  const lines = bare.split('\n');
  const refuse = (index: number, problem: string, cause?: unknown): never => {
    const where = lines.length > 1 ? `${what}, line ${index + 1}` : what;
    throw new InputError('bad_accounts', `${where}: ${problem}`, { cause });
  };
  const written = text.split(/\r\n|[\r\n]/);
  const start = firstRow(lines, written);
  let openArray: number | undefined;
  for (const [index, content] of lines.entries()) {
    if (index < start) continue;
    if (content.trimStart().startsWith('[')) openArray = index;
    if (content.includes(']')) openArray = undefined;
    for (const [word] of content.matchAll(/[^\s,;"'[\]]+/g)) {
      if (seen.has(word)) continue;
      seen.add(word);
      try {
        found.add(parseAddress(word));
      } catch (cause) {
        refuse(index, messageOf(cause) + adviceFor(word, written[index] as string), cause);
      }
      if (found.size > MAX_ACCOUNTS) return normalizeAccounts([...found]);
    }
  }
  if (openArray !== undefined) refuse(openArray, 'the "[" is never closed, so the list may have been cut short.');
  if (found.size === 0)
    throw new InputError('no_accounts', `${what} holds no address. Give at least one, as 0x and 40 hex digits.`);
  return normalizeAccounts([...found]);
}
