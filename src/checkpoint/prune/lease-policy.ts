// Which leases end early at a full budget. It reads no clock, disk or database.
import type { Outline } from '../../catalog/entries.js';

/** In bytes. */
export interface Room {
  /** What may still be written. Negative when the budget is overdrawn. */
  free: number;
  /** All that the home may take: its budget, or less on a small disk. */
  limit: number;
  /** What a refused write wanted free, if there was one. */
  wanted: number | undefined;
  /** The block history, of which leased checkpoints may be keeping some. */
  history: number;
}

/** Estimates, in bytes. */
export interface Sizes {
  /** Of each layer and pack. */
  layers: ReadonlyMap<string, number>;
  /** Of a checkpoint's own row. */
  row: number;
}

const MARGIN_SHARE = 0.05;
/** Sizes are averages, and a byte that is freed may also free one of the headroom for merges. */
const ESTIMATE_SLACK = 4;

/** Large enough that leases do not end at every block, and that a build of unknown size soon gets what it needs. */
const marginOf = ({ limit, wanted = 0 }: Room): number => Math.max(MARGIN_SHARE * limit, wanted / 2);

/** After a refusal, half the margin will do, so that an estimate which falls a little short needs no second round. */
export function hasRoom(room: Room): boolean {
  return room.free >= (room.wanted === undefined ? 0 : room.wanted + marginOf(room) / 2);
}

/**
 * The oldest of the `leased` checkpoints whose removal frees what is wanted, and a margin. None, if the room is there or
 * if ending them all could not make it. `kept` are all checkpoints, newest first, and `leased` those that only leases keep.
 */
export function leasesToEnd(room: Room, kept: readonly Outline[], leased: ReadonlySet<string>, sizes: Sizes): string[] {
  if (hasRoom(room)) return [];
  // A layer goes with the last checkpoint that names it, so it counts for the newest, unless one that stays names it.
  const counted = new Set(kept.flatMap(({ snapshot_id, layers }) => (leased.has(snapshot_id) ? [] : layers)));
  const oldestFirst = kept
    .filter(({ snapshot_id }) => leased.has(snapshot_id))
    .map(({ snapshot_id, layers }) => {
      const own = layers.filter((layer) => !counted.has(layer) && counted.add(layer));
      return { snapshot_id, bytes: own.reduce((sum, layer) => sum + (sizes.layers.get(layer) ?? 0), sizes.row) };
    })
    .reverse();
  const lacking = (room.wanted ?? 0) - room.free;
  const all = oldestFirst.reduce((sum, { bytes }) => sum + bytes, 0);
  if (ESTIMATE_SLACK * all + room.history < lacking) return [];
  const ending: string[] = [];
  let freed = 0;
  for (const { snapshot_id, bytes } of oldestFirst) {
    if (freed >= lacking + marginOf(room)) break;
    ending.push(snapshot_id);
    freed += bytes;
  }
  return ending;
}
