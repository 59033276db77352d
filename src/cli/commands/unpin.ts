import type { Command } from 'commander';
import { unpin } from '../../catalog/pin.js';
import { action } from '../action.js';

export function define(command: Command): void {
  command.argument('<pin>', 'a pin id');
  action(command, {
    example: 'unpin 5f0c4e0b9d7a4c21a3e8b6d2f1907c55',
    run: async ({ args: [id = ''], checkpoints }) => ({ ...(await unpin(await checkpoints(), id)), released: true }),
  });
}
