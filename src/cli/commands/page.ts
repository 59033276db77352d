import { parseAddress } from '../../chain/hex.js';
import { DEFAULT_PAGE_SLOTS, MAX_PAGE_SLOTS, type PageOptions, readPage } from '../../checkpoint/read/page.js';
import { action } from '../action.js';
import { wholeNumber } from '../options/values.js';

export const define = action<PageOptions>({
  flags: (command) =>
    command
      .argument('<pin>', 'a pin id, from `pin`')
      .requiredOption('--address <address>', 'the account', parseAddress)
      .option('--limit <n>', 'slots in the page', wholeNumber(1, MAX_PAGE_SLOTS), DEFAULT_PAGE_SLOTS)
      .option('--cursor <cursor>', "the previous page's next_cursor"),
  example: 'page 5f0c4e0b9d7a4c21a3e8b6d2f1907c55 --address 0xbb4CdB9CBd36B01bD1cBaEBF2De08d9173bc095c --limit 10000',
  run: async ({ args: [pin = ''], options, checkpoints }) => readPage(await checkpoints(), pin, options),
});
