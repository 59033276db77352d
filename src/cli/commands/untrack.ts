import { listAddresses } from '../../chain/accounts.js';
import { untrack } from '../../sync/track/track.js';
import { action } from '../action.js';

export const define = action({
  flags: (command) => command.argument('<address>', 'the account, or the contract of some calls'),
  example: 'untrack 0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c',
  async run({ args: [address = ''], store, progress }) {
    const untracked = await untrack(await store(), address, progress);
    const { needed_by, snapshot_id } = untracked;
    if (needed_by.length > 0) progress.note(`The account stays for the calls to ${listAddresses(needed_by)}.`);
    else if (snapshot_id === null) progress.note('The next sync leaves the account out.');
    return untracked;
  },
});
