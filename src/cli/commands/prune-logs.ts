import { pruneLogs } from '../../events/stored/retention.js';
import { action } from '../action.js';
import { wholeNumber } from '../options/values.js';

export const define = action<{ keepBlocks: number }>({
  flags: (command) =>
    command.requiredOption('--keep-blocks <n>', 'the recent blocks whose logs stay; 0 removes all', wholeNumber()),
  example: 'prune-logs --keep-blocks 1000000',
  run: async ({ options, checkpoints }) => pruneLogs(await checkpoints(), options.keepBlocks),
});
