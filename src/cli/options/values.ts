import { existsSync } from 'node:fs';
import { InvalidArgumentError, Option } from 'commander';
import { normalizeAccounts } from '../chain/accounts.js';
import { InputError } from '../chain/errors.js';
import { type Address, parseHash, quote } from '../chain/hex.js';
import type { TokenList } from '../disk/account-list/account-list.js';
import { COMMENT } from '../disk/account-list/comments.js';
import { readTextFile } from '../disk/input-file.js';
import { ListOption } from './repeats.js';

/** A parser of whole numbers from `least` to `most`. */
export function wholeNumber(least = 0, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  return (text) => {
    const value = /^(\d+|0x[0-9a-f]+)$/i.test(text.trim()) ? Number(text) : Number.NaN;
    if (value >= least && value <= most) return value;
    const range = most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;
    throw new InvalidArgumentError(`Expected a whole number ${range}.`);
  };
}

/** A parser of whole numbers that also takes one word. */
export function numberOr<Word extends string>(word: Word): (text: string) => number | Word {
  return (text) => {
    if (text.trim() === word) return word;
    if (/^(\d|0x)/i.test(text.trim())) return wholeNumber()(text);
    throw new InvalidArgumentError(`Expected a whole number or "${word}".`);
  };
}

/** A parser of a flag's URL. Commander's own message would show the text, which may hold a key. */
export function httpUrl(flag: string): (text: string) => string {
  return (text) => {
    if (/^https?:$/.test(URL.parse(text)?.protocol ?? '')) return text;
    const problem = text.trim() === '' ? 'is empty' : 'is not a valid URL';
    throw new InputError('bad_rpc_url', `${flag} ${problem}. Give a URL that starts with http:// or https://.`);
  };
}

export const accountsOption = (): Option =>
  new ListOption('--accounts <list>', 'addresses separated by commas, or @FILE').makeOptionMandatory();

export const expectedHashOption = (): Option =>
  new Option('--expected-hash <hash>', 'the block hash, from a source that you trust').argParser(parseHash);

function unknownChain(): never {
  throw new InputError(
    'bad_accounts',
    'A token list is read for one chain, and none is known here. List the addresses.',
  );
}

/** Joins the values of `--accounts`. `chainId` gives the run's chain, and is called only for a token list. */
export async function readAccounts(
  values: readonly string[],
  chainId: () => number | Promise<number> = unknownChain,
): Promise<Address[]> {
  const lists: Address[][] = [];
  for (const value of new Set(values)) {
    const list = await readList(value);
    lists.push(Array.isArray(list) ? list : list(await chainId()));
  }
  return normalizeAccounts(lists.flat());
}

async function readList(value: string): Promise<Address[] | TokenList> {
  // Most commands that load this file read no list.
  const { parseAccountList } = await import('../disk/account-list/account-list.js');
  if (value.startsWith('@')) {
    const path = value.slice(1);
    return parseAccountList(await readTextFile(path, 'account list', 8 << 20), path);
  }
  if (!/^0x[0-9a-f]{40}$/i.test(value) && existsSync(value))
    throw new InputError('bad_accounts', `--accounts takes addresses. To read that file, give ${quote(`@${value}`)}.`);
  // On one line, a comment would swallow the addresses after it.
  if (value.match(COMMENT))
    throw new InputError('bad_accounts', '--accounts holds a comment. Put the list in a file, and give @FILE.');
  return parseAccountList(value.replace(/[\r\n]/g, ' '), '--accounts');
}

export const expectedChecksumOption = (): Option =>
  new Option('--expected-checksum <hash>', 'the state checksum, which also fixes the list of accounts').argParser(
    parseHash,
  );
