import { compactBootstrap } from '../../checkpoint/build/bootstrap.js';
import { action } from '../action.js';
import { wholeNumber } from '../options/values.js';

export const define = action<{ toBlock?: number }>({
  flags: (command) =>
    command.option('--to-block <n>', "the last block to fold, at most the proofs' block (default: all)", wholeNumber()),
  example: 'compact-bootstrap --to-block 120140122',
  isBulk: true,
  run: async ({ options, store }) => compactBootstrap(await store(), options.toBlock),
});
