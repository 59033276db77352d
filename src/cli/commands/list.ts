import type { Command } from 'commander';
import { listCheckpoints } from '../../checkpoint/catalog.js';
import { summarize } from '../../checkpoint/manifest.js';
import { action } from '../action.js';
import { checkpointRow } from '../brief.js';

export function define(command: Command): void {
  action(command, {
    example: 'list',
    run: async ({ checkpoints }) => ({ checkpoints: (await listCheckpoints(await checkpoints())).map(summarize) }),
    brief: (result) => ({ checkpoints: result.checkpoints.map(checkpointRow) }),
  });
}
