import { pruneCheckpoints } from '../../checkpoint/prune/prune.js';
import { action } from '../action.js';
import { keepLatestOption } from '../options/retention.js';

export const define = action<{ keepLatest: number }>({
  flags: (command) => command.addOption(keepLatestOption()),
  example: 'prune-checkpoints --keep-latest 5',
  run: async ({ options, checkpoints }) => pruneCheckpoints(await checkpoints(), options.keepLatest),
});
