import type { Outline } from '../../catalog/entries.js';
import type { Address } from '../../chain/hex.js';

export const DEFAULT_KEEP_LATEST = 2;
/** Layers of a bootstrap begin with this. They belong to their run, and no checkpoint ever names one. */
export const PRIVATE_PREFIX = 'private-';

export interface RetentionPlan {
  keep: { snapshot_id: string; block: number; reasons: string[] }[];
  remove: { snapshot_id: string; block: number }[];
  /** Layers that no kept checkpoint names, those of failed builds among them. */
  remove_layers: string[];
}

/**
 * How many of so many checkpoints are worth a prune. It rewrites every part that holds a row of theirs, and the parts grow
 * with the catalog. So the cost for each checkpoint stays level only if the batch grows too.
 */
export const batchSize = (checkpoints: number): number => Math.floor(checkpoints / 16);

/** The stored layers or packs that none of the checkpoints needs. */
export function unneededLayers(stored: readonly string[], kept: readonly Outline[]): string[] {
  const unneeded = new Set(stored);
  for (const { layers } of kept) for (const layer of layers) unneeded.delete(layer);
  return [...unneeded].filter((layer) => !layer.startsWith(PRIVATE_PREFIX)).sort();
}

/** Decides what a prune keeps. `checkpoints` come newest first. With `removable`, no other checkpoint goes. */
export function planRetention(
  checkpoints: readonly Outline[],
  pinned: ReadonlySet<string>,
  storedLayers: readonly string[],
  keepLatest: number,
  removable?: ReadonlySet<string>,
): RetentionPlan {
  const plan: RetentionPlan = { keep: [], remove: [], remove_layers: [] };
  const kept: Outline[] = [];
  const seen = new Set<Address>();
  const seenLists = new Set<string>();
  let rank = 0;
  for (const checkpoint of checkpoints) {
    const { snapshot_id, number: block, list, accounts, orphaned } = checkpoint;
    const reasons = pinned.has(snapshot_id) ? ['pinned'] : [];
    if (removable && !removable.has(snapshot_id)) reasons.push("not a follower's");
    if (!orphaned) {
      // The newest may have only partial accounts, which nothing else would keep it for.
      if (rank++ < Math.max(keepLatest, accounts.length === 0 ? 1 : 0)) reasons.push('latest');
      const unseen = seenLists.has(list) ? [] : accounts.filter((address) => !seen.has(address));
      if (unseen.length > 0) reasons.push('newest of an account');
      for (const address of unseen) seen.add(address);
      if (accounts.length > 0) seenLists.add(list);
    }
    if (reasons.length === 0) {
      plan.remove.push({ snapshot_id, block });
    } else {
      plan.keep.push({ snapshot_id, block, reasons });
      kept.push(checkpoint);
    }
  }
  return { ...plan, remove_layers: unneededLayers(storedLayers, kept) };
}
