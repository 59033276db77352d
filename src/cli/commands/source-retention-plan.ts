import { sourceRetentionPlan } from '../../checkpoint/prune/prune-source.js';
import { action } from '../action.js';
import { addCoverFlags } from '../options/retention.js';

export const define = action<{ keepBlocks: number }>({
  flags: addCoverFlags,
  example: 'source-retention-plan latest --keep-blocks 50000',
  run: async ({ args: [id = ''], options, store }) => sourceRetentionPlan(await store(), id, options.keepBlocks),
});
