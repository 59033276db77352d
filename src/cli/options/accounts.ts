import { existsSync } from 'node:fs';
import type { Option } from 'commander';
import { normalizeAccounts } from '../../chain/accounts.js';
import { InputError } from '../../chain/errors.js';
import { type Address, quote } from '../../chain/hex.js';
import { parseAccountList, type TokenList } from '../../disk/account-list/account-list.js';
import { COMMENT } from '../../disk/account-list/comments.js';
import { readTextFile } from '../../disk/input-file.js';
import { ListOption } from './repeats.js';

export const accountsOption = (): Option =>
  new ListOption('--accounts <list>', 'addresses separated by commas, or @FILE').makeOptionMandatory();

/** Joins the values of `--accounts`. `chainId` gives the run's chain, and is called only for a token list. */
export async function readAccounts(
  values: readonly string[],
  chainId: () => number | Promise<number>,
): Promise<Address[]> {
  const lists: Address[][] = [];
  for (const value of new Set(values)) {
    const list = await readList(value);
    lists.push(Array.isArray(list) ? list : list(await chainId()));
  }
  return normalizeAccounts(lists.flat());
}

async function readList(value: string): Promise<Address[] | TokenList> {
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
