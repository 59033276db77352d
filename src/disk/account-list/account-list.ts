import * as z from 'zod';
import { MAX_ACCOUNTS, normalizeAccounts } from '../../chain/accounts.js';
import { InputError, messageOf } from '../../chain/errors.js';
import { type Address, parseAddress } from '../../chain/hex.js';
import { parseJsonText } from '../json.js';
import { ERROR_CELL, withoutComments } from './comments.js';
import { addressCells, NAMES_ACCOUNT, type Refuse, type Row } from './rows.js';

/** A list of several chains' tokens, which gives those of one. */
export type TokenList = (chainId: number) => Address[];

const SHAPES =
  'JSON is read as an array of addresses, an object with such an array in "accounts", ' +
  'or a token list, whose "tokens" each have a "chainId" and an "address".';

// The addresses are left to `normalizeAccounts`, which stops at the first bad one. Another chain's need not be hex.
const accountsSchema = z.object({ accounts: z.array(z.unknown()) });
const tokensSchema = z.object({ tokens: z.array(z.unknown()) });
const tokenSchema = z.object({ chainId: z.int(), address: z.string() });

function accountsOf(entries: unknown[], what: string): Address[] {
  try {
    return normalizeAccounts(entries.map((entry) => (typeof entry === 'string' ? entry : JSON.stringify(entry))));
  } catch (cause) {
    const shapes = entries.every((entry) => typeof entry === 'string') ? '' : ` ${SHAPES}`;
    throw new InputError((cause as InputError).code, `${what}: ${messageOf(cause)}${shapes}`, { cause });
  }
}

function tokenList(entries: unknown[], what: string): TokenList {
  const tokens = entries.map((entry, at) => {
    const token = tokenSchema.safeParse(entry).data;
    if (!token) throw new InputError('bad_accounts', `${what}: token ${at + 1} cannot be read. ${SHAPES}`);
    return token;
  });
  return (chainId) => {
    const own = tokens.filter((token) => token.chainId === chainId).map(({ address }) => address);
    if (own.length > 0) return accountsOf(own, what);
    const others = [...new Set(tokens.map((token) => token.chainId))].slice(0, 20).join(', ') || 'none';
    throw new InputError(
      'no_accounts',
      `${what} has no token of chain ${chainId}. Its chains are: ${others}. Use another list, or another chain.`,
    );
  };
}

function fromJson(text: string, what: string): Address[] | TokenList {
  const json = parseJsonText(text, what);
  const accounts = accountsSchema.safeParse(json).data?.accounts;
  if (accounts) return accountsOf(accounts, what);
  const tokens = tokensSchema.safeParse(json).data?.tokens;
  if (tokens) return tokenList(tokens, what);
  throw new InputError('bad_accounts', `${what} is not an account list. ${SHAPES}`);
}

/** The usual form of a long list, which a CSV parser takes ten times as long over. Longer text has repeats, or too many. */
const isOnePerLine = (text: string): boolean => text.length <= 50 * MAX_ACCOUNTS && !/^(?!0x\w{40}$|$)/m.test(text);

function adviceFor(word: string, { cells }: Row): string {
  if (word.startsWith('/*')) return ' The comment is never closed.';
  if (ERROR_CELL.test(word)) return " It is a spreadsheet's error, so mend that cell.";
  if (word.startsWith('#')) return ' Remove the "#" from this row, or put a space after it if the line is a note.';
  if (NAMES_ACCOUNT.test(word)) return '';
  if (NAMES_ACCOUNT.test(cells.join())) return ' Keep only the column of addresses, or save a CSV file with a heading.';
  return ' Give its address, or begin the line with "# " if it is a note.';
}

/**
 * Reads the accounts of a JSON document, or of text: addresses between commas, semicolons, spaces or lines, or one
 * column of a CSV table. Comments, titles and a heading are skipped. Any other row without an address is refused.
 */
export function parseAccountList(written: string, what: string): Address[] | TokenList {
  const text = withoutComments(written.replace(/\r\n?/g, '\n'));
  const isArray = /^\s*\[/.test(text);
  if (/^\s*\{/.test(text) || (isArray && text.includes('{'))) return fromJson(written, what);
  const refuse: Refuse = (line, problem, cause) => {
    const where = text.includes('\n') ? `${what}, line ${line}` : what;
    throw new InputError('bad_accounts', `${where}: ${problem}`, { cause });
  };
  // An array may have the comments of any list, which JSON does not allow.
  const rows =
    isArray || isOnePerLine(text)
      ? text.split('\n').flatMap((cell, at) => (cell === '' ? [] : { line: at + 1, cells: [cell] }))
      : addressCells(text, refuse);
  const found = new Set<Address>();
  const seen = new Set<string>();
  for (const row of rows) {
    for (const word of row.cells.join().match(/[^\s,;"'[\]]+/g) ?? []) {
      if (seen.has(word)) continue;
      seen.add(word);
      try {
        found.add(parseAddress(word));
      } catch (cause) {
        refuse(
          row.line,
          messageOf(cause) + (isArray && !word.startsWith('/*') ? ` ${SHAPES}` : adviceFor(word, row)),
          cause,
        );
      }
      if (found.size > MAX_ACCOUNTS) return normalizeAccounts([...found]);
    }
  }
  const opened = text.lastIndexOf('[');
  if (isArray && opened > text.lastIndexOf(']')) {
    refuse(text.slice(0, opened).split('\n').length, 'the "[" is never closed, so the list may have been cut short.');
  }
  if (found.size === 0)
    throw new InputError('no_accounts', `${what} holds no address. Give at least one, as 0x and 40 hex digits.`);
  return [...found].sort();
}
