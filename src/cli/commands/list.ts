import type { Command } from 'commander';
import { eachCheckpoint } from '../../catalog/catalog.js';
import { type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { action } from '../action.js';
import { checkpointRow } from '../brief.js';

export function define(command: Command): void {
  action<object, { checkpoints: CheckpointSummary[] }>(command, {
    example: 'list',
    async run({ checkpoints }) {
      const summaries: CheckpointSummary[] = [];
      for await (const checkpoint of eachCheckpoint(await checkpoints())) summaries.push(summarize(checkpoint));
      return { checkpoints: summaries };
    },
    brief: (result) => ({ checkpoints: result.checkpoints.map(checkpointRow) }),
  });
}
