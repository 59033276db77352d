import type { Command } from 'commander';
import { listPins } from '../../catalog/pin.js';
import { action } from '../action.js';

export function define(command: Command): void {
  action(command, { example: 'pins', run: async ({ checkpoints }) => ({ pins: await listPins(await checkpoints()) }) });
}
