import type { CheckpointSummary } from '../catalog/manifest.js';

export function checkpointRow(checkpoint: CheckpointSummary): object {
  return {
    snapshot_id: checkpoint.snapshot_id,
    block: checkpoint.header.number,
    accounts: checkpoint.accounts.length,
    partial: checkpoint.partial_accounts.length,
    slots: checkpoint.slot_count,
    finality: checkpoint.orphaned ? 'orphaned' : checkpoint.finality,
    published_at: checkpoint.published_at,
  };
}

/** A checkpoint without the details of its sources, which only fit JSON. */
export function briefCheckpoint({ sources, ...checkpoint }: CheckpointSummary): object {
  return {
    ...checkpoint,
    sources: sources.map((source) =>
      source.kind === 'run' ? `${source.database}, blocks ${source.first_block} to ${source.last_block}` : source.kind,
    ),
  };
}
