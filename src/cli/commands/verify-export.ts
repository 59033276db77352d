import type { VerifyExportOptions } from '../../export/read-export.js';
import { verifyExport } from '../../export/verify-export.js';
import { action } from '../action.js';
import { addExportFlags } from '../options/proofs.js';

export const define = action<VerifyExportOptions>({
  flags: addExportFlags,
  example: 'verify-export state-export',
  isBulk: true,
  run: ({ args: [directory = ''], options, progress }) => verifyExport(directory, { ...options, progress }),
});
