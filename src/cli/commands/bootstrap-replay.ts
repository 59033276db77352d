import { bootstrapReplay, DEFAULT_CHUNK_BLOCKS } from '../../checkpoint/build/bootstrap.js';
import { action } from '../action.js';
import { addRunFlags, ingestOptions, type RunFlags } from '../options/run.js';
import { wholeNumber } from '../options/values.js';

export const define = action<RunFlags & { chunkBlocks: number }>({
  flags: (command) =>
    addRunFlags(command).option(
      '--chunk-blocks <n>',
      'blocks to fetch before each fold',
      wholeNumber(1),
      DEFAULT_CHUNK_BLOCKS,
    ),
  example: 'bootstrap-replay --accounts @accounts.txt --start-block 149268 --stop-block 120140123',
  run: async (context) =>
    bootstrapReplay(await context.store(), {
      ...(await ingestOptions(context)),
      chunkBlocks: context.options.chunkBlocks,
    }),
});
