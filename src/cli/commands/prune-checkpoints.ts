import type { Command } from 'commander';
import { pruneCheckpoints } from '../../checkpoint/prune/prune.js';
import { action } from '../action.js';
import { keepLatestOption } from '../options/retention.js';

export function define(command: Command): void {
  action<{ keepLatest: number }>(command.addOption(keepLatestOption()), {
    example: 'prune-checkpoints --keep-latest 5',
    run: async ({ options, checkpoints }) => pruneCheckpoints(await checkpoints(), options.keepLatest),
  });
}
