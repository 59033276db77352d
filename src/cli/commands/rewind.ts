import type { Command } from 'commander';
import { rewind } from '../../runner/rewind.js';
import { action } from '../action.js';
import { wholeNumber } from '../options/values.js';

export function define(command: Command): void {
  command.requiredOption('--to-block <n>', 'the last block to keep', wholeNumber());
  action<{ toBlock: number }>(command, {
    example: 'rewind --to-block 120653739',
    run: async ({ options, store }) => rewind(await store(), options.toBlock),
  });
}
