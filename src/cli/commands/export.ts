import { Option } from 'commander';
import { writeStateFile } from '../../export/state-file.js';
import { STATE_FORMATS, type StateFormatName } from '../../export/state-file-formats.js';
import { writeExport } from '../../export/write-export.js';
import { action, ID_HELP } from '../action.js';

export const define = action<{ output: string; format: 'portable' | StateFormatName }>({
  flags: (command) =>
    command
      .argument('<id>', ID_HELP)
      .requiredOption('--output <path>', 'what to write; it must not exist')
      .addOption(
        new Option('--format <format>', 'a verifiable directory, or a JSON file for geth, anvil or eth_call')
          .choices(['portable', ...Object.keys(STATE_FORMATS)])
          .default('portable'),
      ),
  example: 'export latest --output state-export',
  isBulk: true,
  run: async ({ args: [id = ''], options: { output, format }, checkpoints, progress }) =>
    format === 'portable'
      ? writeExport(await checkpoints(), id, output, progress)
      : writeStateFile(await checkpoints(), id, output, format, progress),
});
