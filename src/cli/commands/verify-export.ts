import type { VerifyExportOptions } from '../../export/read-export.js';
import { verifyExport } from '../../export/verify-export.js';
import { action } from '../action.js';
import { expectedChecksumOption, expectedHashOption } from '../options/proofs.js';

export const define = action<VerifyExportOptions>({
  flags: (command) =>
    command.argument('<dir>', 'a portable export').addOption(expectedHashOption()).addOption(expectedChecksumOption()),
  example: 'verify-export state-export',
  run: ({ args: [directory = ''], options, progress }) => verifyExport(directory, { ...options, progress }),
});
