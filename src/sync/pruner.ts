import { followersCheckpoints } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import { pruneCheckpoints } from '../checkpoint/prune/prune.js';
import { pruneSource } from '../checkpoint/prune/prune-source.js';
import { DEFAULT_KEEP_LATEST } from '../checkpoint/prune/retention.js';
import type { ChainSync } from './chain-sync.js';

export interface KeepOptions {
  /** Prunes all but so many checkpoints, whoever published them. Without it, only those of followers go, but for 2. */
  keepLatest?: number;
  keepBlocks?: number;
}

/** Removes a follower's old blocks and checkpoints. */
export class Pruner {
  #removable: Set<string> | undefined;

  constructor(
    private readonly chainSync: ChainSync,
    private readonly options: KeepOptions,
  ) {}

  onCheckpoint({ by_follower, snapshot_id }: Checkpoint): void {
    if (by_follower) this.#removable?.add(snapshot_id);
  }

  /** Says whether the room that a refused write wanted is free now. */
  async prune(): Promise<boolean> {
    const { context, advancer, latest } = this.chainSync;
    const { keepLatest = DEFAULT_KEEP_LATEST, keepBlocks } = this.options;
    // Checkpoints that the user made one by one go only if the user has asked for a limit.
    if (this.options.keepLatest === undefined) this.#removable ??= await followersCheckpoints(context.destination);
    // A follower never goes back to an old checkpoint that a pin or a dropped account keeps, so that holds no history.
    if (latest && advancer.hasRun) await pruneSource(context.store, latest.snapshot_id, keepBlocks, keepLatest);
    // Last, so that no lease ends for room that the history has just given up.
    const pruned = await pruneCheckpoints(context.destination, keepLatest, this.#removable, { inBatches: true });
    for (const id of pruned.removed) this.#removable?.delete(id);
    if (pruned.ended_leases) {
      context.progress.note(
        `The disk budget is full, so the leases of the ${pruned.ended_leases.length} oldest checkpoints have ended early. To keep them longer, raise --budget-bytes.`,
      );
    }
    return pruned.made_room === true;
  }
}
