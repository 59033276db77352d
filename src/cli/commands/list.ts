import { eachCheckpoint } from '../../catalog/catalog.js';
import { type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { action } from '../action.js';
import { checkpointRow } from '../brief.js';

export const define = action<object, { checkpoints: CheckpointSummary[] }>({
  example: 'list',
  async run({ checkpoints }) {
    const summaries: CheckpointSummary[] = [];
    for await (const checkpoint of eachCheckpoint(await checkpoints())) summaries.push(summarize(checkpoint));
    return { checkpoints: summaries };
  },
  brief: (result) => ({ checkpoints: result.checkpoints.map(checkpointRow) }),
});
