import { type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { importExport } from '../../export/import-export.js';
import type { VerifyExportOptions } from '../../export/read-export.js';
import { action } from '../action.js';
import { briefCheckpoint } from '../brief.js';
import { addExportFlags } from '../options/proofs.js';

export const define = action<VerifyExportOptions, CheckpointSummary>({
  flags: addExportFlags,
  example: 'import-export state-export',
  isBulk: true,
  brief: briefCheckpoint,
  run: async ({ args: [directory = ''], options, checkpoints, progress }) =>
    summarize(await importExport(await checkpoints(), directory, { ...options, progress })),
});
