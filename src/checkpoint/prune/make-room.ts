import { listOutlines, type Outline } from '../../catalog/entries.js';
import { COUNT_PACKS } from '../../catalog/packs.js';
import { endLeases, listPins } from '../../catalog/pin.js';
import { freeRoom } from '../../store/budget.js';
import { type Capacity, measureCapacity } from '../../store/capacity.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import { forgetWantedRoom, readWantedRoom } from '../../store/wanted-room.js';
import { hasRoom, leasesToEnd, type Room, type Sizes } from './lease-policy.js';
import type { RetentionPlan } from './retention.js';

/** What a prune did about a full budget. */
export interface RoomMade {
  /** The checkpoints whose leases it ended early, oldest first. */
  ended_leases?: string[];
  /** After a refused write: whether there is now the room that it wanted. */
  made_room?: boolean;
}

interface Pruner {
  /** What would stay if only these checkpoints were pinned. */
  plan(checkpoints: readonly Outline[], pinned: ReadonlySet<string>): RetentionPlan;
  prune(): Promise<unknown>;
}

/** Follows a prune. While the budget is full, it ends the leases that lease-policy.ts chooses, and prunes again. */
export async function makeRoom(store: Store, pruner: Pruner): Promise<RoomMade> {
  const wanted = await readWantedRoom(store.home);
  const ended = new Set<string>();
  for (;;) {
    const capacity = await measureCapacity(store);
    const room = roomOf(capacity, wanted ?? (ended.size > 0 ? 0 : undefined));
    const chosen = hasRoom(room) ? [] : await choose(store, pruner, room, capacity, ended);
    if (chosen.length === 0) {
      await forgetWantedRoom(store.home);
      return {
        ...(ended.size > 0 && { ended_leases: [...ended] }),
        ...(room.wanted !== undefined && { made_room: hasRoom(room) }),
      };
    }
    await endLeases(store, chosen);
    for (const id of chosen) ended.add(id);
    await pruner.prune();
  }
}

/** Whether no write has been refused since the last prune, and the budget has a margin left. */
export async function isRoomy(store: Store): Promise<boolean> {
  return (await readWantedRoom(store.home)) === undefined && hasRoom(roomOf(await measureCapacity(store), 0));
}

function roomOf(capacity: Capacity, wanted: number | undefined): Room {
  const free = freeRoom(capacity);
  const blocks = capacity.tables.filter(({ table }) => table === 'state_blocks');
  const history = blocks.reduce((sum, { bytes }) => sum + bytes, 0);
  return { free, limit: capacity.used_bytes + capacity.merge_headroom_bytes + free, wanted, history };
}

/** A checkpoint that is still there after its leases have `ended` was leased anew just in time, and stays for this prune. */
async function choose(store: Store, pruner: Pruner, room: Room, capacity: Capacity, ended: ReadonlySet<string>) {
  const [kept, pins] = await Promise.all([listOutlines(store), listPins(store)]);
  const lasting = pins.filter(({ expires_at }) => expires_at === null).map(({ snapshot_id }) => snapshot_id);
  const { remove } = pruner.plan(kept, new Set([...lasting, ...ended]));
  const leased = new Set(remove.map(({ snapshot_id }) => snapshot_id));
  return leased.size === 0 ? [] : leasesToEnd(room, kept, leased, await estimateSizes(store, kept, capacity));
}

/** Takes each row to be as large as the average of its table. */
async function estimateSizes(store: Store, kept: readonly Outline[], { tables }: Capacity): Promise<Sizes> {
  const own = tables.filter(({ database }) => database === store.database);
  const perRow = new Map(own.map(({ table, bytes, rows }) => [table, bytes / Math.max(rows, 1)]));
  const query = `${statement('checkpoint/layer-rows')} UNION ALL SELECT 'packs', layer, rows FROM (${COUNT_PACKS})`;
  const params = { layers: [...new Set(kept.flatMap(({ layers }) => layers))] };
  const layers = new Map<string, number>();
  for (const { name, id, rows } of await store.rows<{ name: string; id: string; rows: number }>(query, params)) {
    layers.set(id, (layers.get(id) ?? 0) + rows * (perRow.get(name) ?? 0));
  }
  return { layers, row: perRow.get('checkpoints') ?? 0 };
}
