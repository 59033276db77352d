import { rewind } from '../../runner/rewind.js';
import { action } from '../action.js';
import { wholeNumber } from '../options/values.js';

export const define = action<{ toBlock: number }>({
  flags: (command) => command.requiredOption('--to-block <n>', 'the last block to keep', wholeNumber()),
  example: 'rewind --to-block 120653739',
  run: async ({ options, store }) => rewind(await store(), options.toBlock),
});
