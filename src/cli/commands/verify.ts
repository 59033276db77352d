import type { Command } from 'commander';
import { verifyCheckpoint } from '../../checkpoint/verify.js';
import { action } from '../action.js';

export function define(command: Command): void {
  command.argument('<id>', 'a snapshot id, a unique prefix of one, or "latest"');
  action(command, {
    example: 'verify latest',
    run: async ({ args: [id = ''], checkpoints, progress }) => verifyCheckpoint(await checkpoints(), id, progress),
  });
}
