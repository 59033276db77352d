import type { Command } from 'commander';
import { measureCapacity } from '../../store/capacity.js';
import { action } from '../action.js';

export function define(command: Command): void {
  action(command, {
    example: 'capacity-report --budget-bytes 50GB',
    run: async ({ store }) => measureCapacity(await store()),
  });
}
