import type { Command } from 'commander';
import { retentionPlan } from '../../checkpoint/prune/prune.js';
import { action } from '../action.js';
import { keepLatestOption } from '../options/retention.js';

export function define(command: Command): void {
  action<{ keepLatest: number }>(command.addOption(keepLatestOption()), {
    example: 'retention-plan --keep-latest 5',
    run: async ({ options, checkpoints }) => retentionPlan(await checkpoints(), options.keepLatest),
  });
}
