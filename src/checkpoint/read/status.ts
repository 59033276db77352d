import { latestCheckpoint } from '../../catalog/catalog.js';
import { countCheckpoints } from '../../catalog/entries.js';
import { type CheckpointSummary, summarize } from '../../catalog/manifest.js';
import { listPins } from '../../catalog/pin.js';
import { type LogRange, logRanges } from '../../events/stored/retention.js';
import { type Activity, readActivity } from '../../runner/activity.js';
import { highestBlock, positionFields, runPosition } from '../../runner/history.js';
import { readPrunedHistory } from '../../runner/pruned-history.js';
import { findRun, type RunRecord } from '../../runner/run.js';
import { hasSchema } from '../../store/schema.js';
import type { Store } from '../../store/store.js';

export interface Status {
  database: string;
  /** False if evm-state has never written to a database of this name. */
  database_exists: boolean;
  run: (Omit<RunRecord, 'chain'> & { chain: { id: number; name: string; cancun_time: number | null } }) | null;
  /** As the writer last recorded it; `updated_at` tells whether it is still running. */
  activity: Activity | null;
  /** The top of the unbroken chain. */
  last_block: number | null;
  last_hash: string | null;
  /** Above `last_block` only when there is a gap. */
  highest_block: number | null;
  /** The last block whose history was pruned or compacted. */
  floor: number | null;
  checkpoint_database: string;
  checkpoint_count: number;
  latest: CheckpointSummary | null;
  pin_count: number;
  /** The blocks and accounts whose logs are stored and complete. */
  logs: LogRange[];
}

/** The run in one database, and the checkpoints in another or the same. */
export async function readStatus(store: Store, published: Store): Promise<Status> {
  const run = await findRun(store);
  const [position, highest, floor, count, latest, pins, logs] = await Promise.all([
    run && runPosition(store, run),
    run && highestBlock(store),
    run && readPrunedHistory(store),
    countCheckpoints(published),
    latestCheckpoint(published),
    listPins(published),
    logRanges(published),
  ]);
  return {
    database: store.database,
    database_exists: await hasSchema(store),
    activity: (run && (await readActivity(store))) ?? null,
    run: run ? { ...run, chain: { id: run.chain.id, name: run.chain.name, cancun_time: run.chain.cancunTime } } : null,
    ...positionFields(position),
    highest_block: highest?.number ?? null,
    floor: floor?.number ?? null,
    checkpoint_database: published.database,
    checkpoint_count: count,
    latest: latest ? summarize(latest) : null,
    pin_count: pins.length,
    logs,
  };
}
