import { retentionPlan } from '../../checkpoint/prune/prune.js';
import { action } from '../action.js';
import { addKeepFlags } from '../options/retention.js';

export const define = action<{ keepLatest: number }>({
  flags: addKeepFlags,
  example: 'retention-plan --keep-latest 5',
  run: async ({ options, checkpoints }) => retentionPlan(await checkpoints(), options.keepLatest),
});
