import type { Command } from 'commander';
import { addressesOf } from '../../chain/accounts.js';
import { InputError } from '../../chain/errors.js';
import { figure } from '../../chain/figures.js';
import type { Address } from '../../chain/hex.js';
import type { Progress } from '../../chain/progress.js';
import type { KeyBook } from '../../layout/keys.js';
import type { Place } from '../../layout/layout.js';
import type { LayoutFile } from '../../layout/layout-file.js';
import type { StateView } from '../../state/state-view.js';
import type { Store } from '../../store/store.js';
import { ListOption } from './repeats.js';

export interface LayoutFlags {
  layout?: string;
  contract?: string;
  keys?: string[];
}

export const addLayoutFlags = (command: Command): Command =>
  command
    .option('--layout <file>', "solc's storage layout, alone or in a Foundry or Hardhat artifact")
    .option('--contract <name>', 'which contract, if that file has several')
    .addOption(new ListOption('--keys <file>', 'keys to try in mappings: one on each line, CSV or JSON'));

export async function layoutOfFlags({ layout, contract }: LayoutFlags): Promise<LayoutFile | undefined> {
  if (layout !== undefined) return (await import('../../layout/layout-file.js')).readLayout(layout, contract);
  if (contract !== undefined) throw new InputError('bad_usage', '--contract chooses from a file. Give it as --layout.');
  return undefined;
}

/** Right values would get wrong names. */
export async function warnOfOtherCode({ hasCode }: LayoutFile, view: StateView, address: Address, progress: Progress) {
  if (hasCode?.((await view.account(address)).code) !== false) return;
  progress.note(`The layout comes with other code than ${address} has. Unless that is a proxy, names may be wrong.`);
}

interface KeySources {
  options: LayoutFlags;
  view: StateView;
  /** The database with the logs. An export has none. */
  store?: Store;
  progress: Progress;
}

/** The keys to try for one account: those of `--keys`, the tracked addresses, and the words of its stored logs. */
export async function gatherKeys({ type }: Place, address: Address, sources: KeySources): Promise<KeyBook> {
  const { options, view, store, progress } = sources;
  const { KeyBook, MAX_KEYS } = await import('../../layout/keys.js');
  const book = new KeyBook(type, addressesOf(view.accounts));
  for (const path of options.keys ?? []) await (await import('../../layout/keys-file.js')).readKeys(path, book);
  if (!store || book.types.length === 0) return book;
  const { anyStoredLogs } = await import('../../events/stored/log-tables.js');
  let done = 0;
  for await (const log of anyStoredLogs(store, [address], view.header.number)) {
    book.addLog(log);
    if (++done % 10_000 === 0) progress.step({ task: 'Finding keys', unit: 'logs', done });
    if (!book.isFull) continue;
    progress.note(
      `The limit of ${figure(MAX_KEYS)} keys is reached, so logs after block ${log.blockNumber} give none.`,
    );
    break;
  }
  return book;
}
