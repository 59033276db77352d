import type { Command } from 'commander';
import type { Hash } from '../../chain/hex.js';
import { verifyExport } from '../../export/verify-export.js';
import { action } from '../action.js';
import { expectedChecksumOption, expectedHashOption } from '../options/proofs.js';

export function define(command: Command): void {
  command.argument('<dir>', 'a portable export').addOption(expectedHashOption()).addOption(expectedChecksumOption());
  action<{ expectedHash?: Hash; expectedChecksum?: Hash }>(command, {
    example: 'verify-export state-export',
    run: ({ args: [directory = ''], options, progress }) => verifyExport(directory, { ...options, progress }),
  });
}
