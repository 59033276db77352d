import { pruneCheckpoints } from '../../checkpoint/prune/prune.js';
import { action } from '../action.js';
import { addKeepFlags } from '../options/retention.js';

export const define = action<{ keepLatest: number }>({
  flags: addKeepFlags,
  example: 'prune-checkpoints --keep-latest 5',
  run: async ({ options, checkpoints }) => pruneCheckpoints(await checkpoints(), options.keepLatest),
});
