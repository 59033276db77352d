import type { Command } from 'commander';
import { verifyCheckpoint } from '../../checkpoint/read/verify.js';
import { action, ID_HELP } from '../action.js';

export function define(command: Command): void {
  command.argument('<id>', ID_HELP);
  action(command, {
    example: 'verify latest',
    run: async ({ args: [id = ''], checkpoints, progress }) => verifyCheckpoint(await checkpoints(), id, progress),
  });
}
