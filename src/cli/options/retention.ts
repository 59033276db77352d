import { type Command, Option } from 'commander';
import { DEFAULT_KEEP_BLOCKS } from '../../checkpoint/prune/prune-source.js';
import { DEFAULT_KEEP_LATEST } from '../../checkpoint/prune/retention.js';
import { wholeNumber } from './values.js';

export const addKeepFlags = (command: Command): Command =>
  command.option(
    '--keep-latest <n>',
    "checkpoints to keep besides pinned ones and each account's newest",
    wholeNumber(),
    DEFAULT_KEEP_LATEST,
  );

export const keepBlocksOption = (): Option =>
  new Option('--keep-blocks <n>', 'recent blocks to keep in any case')
    .argParser(wholeNumber())
    .default(DEFAULT_KEEP_BLOCKS);

export function addCoverFlags(command: Command): Command {
  return command.argument('<id>', "a checkpoint that holds all of the run's accounts").addOption(keepBlocksOption());
}
