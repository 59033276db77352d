import type { Command } from 'commander';
import { pruneSource } from '../../checkpoint/prune/prune-source.js';
import { action } from '../action.js';
import { addCoverFlags } from '../options/retention.js';

export function define(command: Command): void {
  action<{ keepBlocks: number }>(addCoverFlags(command), {
    example: 'prune-source latest --keep-blocks 50000',
    run: async ({ args: [id = ''], options, store }) => pruneSource(await store(), id, options.keepBlocks),
  });
}
