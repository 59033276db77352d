import { pruneSource } from '../../checkpoint/prune/prune-source.js';
import { action } from '../action.js';
import { addCoverFlags } from '../options/retention.js';

export const define = action<{ keepBlocks: number }>({
  flags: addCoverFlags,
  example: 'prune-source latest --keep-blocks 50000',
  run: async ({ args: [id = ''], options, store }) => pruneSource(await store(), id, options.keepBlocks),
});
