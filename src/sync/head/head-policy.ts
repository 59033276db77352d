// How the head stands, and what follows from that. It reads no clock, node or database.

/** Times are milliseconds on any one clock. */
export interface Standing {
  /** The newest block that is served, that the node has told of, and that is known to be final anywhere. */
  served: number;
  announced: number;
  final: number;
  /** The memory of the overlays on the newest anchor, and whether the blocks that cannot go fill the budget. */
  anchorBytes: number;
  isFull: boolean;
  failure?: { since: number; message: string };
}

/** Further behind than a usual node's window, a checkpoint is the only way to catch up, and anyway the quicker one. */
const MOST_FINAL_BEHIND = 120;
/** The most blocks up to the node's newest that are made one by one. */
export const LONGEST_PATH = 2048;
/** A failure that lasts this long is more than a reorganization between two requests. */
const PASSING_MS = 2000;
/**
 * Blocks stay on one anchor for so long, or until their overlays take so much. Each anchor keeps a checkpoint on disk while
 * any of its blocks is leased, so there should be few. Each overlay slows a read that misses the cache.
 */
const ANCHOR = { ms: 900_000, bytes: 16 * 2 ** 20 };

/** Why the head must not try its next block. */
export function obstacle({ served, announced, final, isFull }: Standing): string | undefined {
  if (final - served > MOST_FINAL_BEHIND || announced - served > LONGEST_PATH)
    return `The head is ${announced - served} blocks behind the node, and waits for a checkpoint to go on from.`;
  if (isFull) return `The blocks above the last final one fill the head's memory, so it waits at block ${served}.`;
  return undefined;
}

/** Why the head is not keeping up. Checkpoints then do without it, and come as often as they can. */
export function troubleOf(standing: Standing, now: number): string | undefined {
  const { failure } = standing;
  return obstacle(standing) ?? (failure && now - failure.since > PASSING_MS ? failure.message : undefined);
}

export const wantsCheckpoint = (standing: Standing, now: number): boolean =>
  troubleOf(standing, now) !== undefined || standing.anchorBytes > 2 * ANCHOR.bytes;

/** Whether blocks may stay on an anchor of this age, when a checkpoint of the same accounts is published on their line. */
export const mayKeepAnchor = (standing: Standing, ageMs: number): boolean =>
  !standing.failure && !standing.isFull && standing.anchorBytes <= ANCHOR.bytes && ageMs <= ANCHOR.ms;

export const retryPause = (failingMs: number): number => Math.min(Math.max(failingMs / 2, 25), 1000);
