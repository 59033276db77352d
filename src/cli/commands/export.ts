import { type Command, Option } from 'commander';
import { writeExport } from '../../export/write-export.js';
import { action } from '../action.js';

export function define(command: Command): void {
  command
    .argument('<id>', 'a snapshot id, a unique prefix of one, or "latest"')
    .requiredOption('--output <path>', 'what to write; it must not exist')
    .addOption(new Option('--format <format>', 'the kind of export').choices(['portable']).default('portable'));
  action<{ output: string }>(command, {
    example: 'export latest --output state-export',
    run: async ({ args: [id = ''], options, checkpoints, progress }) =>
      writeExport(await checkpoints(), id, options.output, progress),
  });
}
