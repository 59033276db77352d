import type { Command } from 'commander';
import { pinCheckpoint } from '../../checkpoint/read/hold.js';
import { action, ID_HELP } from '../action.js';

export function define(command: Command): void {
  command.argument('<id>', ID_HELP).option('--purpose <text>', 'a note that `pins` shows');
  action<{ purpose?: string }>(command, {
    example: 'pin latest --purpose "nightly simulation"',
    run: async ({ args: [id = ''], options, checkpoints }) => pinCheckpoint(await checkpoints(), id, options.purpose),
  });
}
