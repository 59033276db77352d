import type { Command } from 'commander';
import { type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { importExport } from '../../export/import-export.js';
import type { VerifyExportOptions } from '../../export/verify-export.js';
import { action } from '../action.js';
import { briefCheckpoint } from '../brief.js';
import { expectedChecksumOption, expectedHashOption } from '../options/proofs.js';

export function define(command: Command): void {
  command.argument('<dir>', 'a portable export').addOption(expectedHashOption()).addOption(expectedChecksumOption());
  action<VerifyExportOptions, CheckpointSummary>(command, {
    example: 'import-export state-export',
    brief: briefCheckpoint,
    run: async ({ args: [directory = ''], options, checkpoints, progress }) =>
      summarize(await importExport(await checkpoints(), directory, { ...options, progress })),
  });
}
