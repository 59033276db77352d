import type { BlockRef } from '../chain/block-state.js';
import { VerificationError } from '../chain/errors.js';
import type { Hash } from '../chain/hex.js';
import { statement } from '../store/statement.js';
import type { Store } from '../store/store.js';
import { readPrunedHistory } from './pruned-history.js';
import type { RunRecord } from './run.js';

export interface StoredBlock extends BlockRef {
  parentHash: Hash;
}

const BLOCKS = `number, concat('0x', lower(hex(b.hash))) AS hash, concat('0x', lower(hex(parent_hash))) AS parentHash
  FROM state_blocks AS b WHERE number BETWEEN {first:UInt64} AND {last:UInt64}`;

export function storedBlocks(store: Store, first: number, last: number): Promise<StoredBlock[]> {
  return store.rows<StoredBlock>(`SELECT DISTINCT ${BLOCKS} ORDER BY number`, { first, last });
}

/** The highest stored block, of all or of those in a range. */
export async function highestBlock(
  store: Store,
  first = 0,
  last = Number.MAX_SAFE_INTEGER,
): Promise<StoredBlock | undefined> {
  return (await store.rows<StoredBlock>(`SELECT ${BLOCKS} ORDER BY number DESC LIMIT 1`, { first, last }))[0];
}

interface ChainEnd extends StoredBlock {
  role: 'lowest' | 'break' | 'highest';
  previous_number: number;
  previous_hash: Hash;
}

/** Blocks checked by one query, which bounds its time and memory. */
const WINDOW_BLOCKS = 2_000_000;

/**
 * Follows the stored chain from `first` to at most `last`, and returns its top: the block before the first gap.
 * `parent` is the hash that `first` must link to, where that is known. A fork throws.
 */
export async function unbrokenTop(
  store: Store,
  first: number,
  last: number,
  parent?: Hash,
): Promise<BlockRef | undefined> {
  for (let from = first; from <= last; from += WINDOW_BLOCKS) {
    const range = { first: from, last: Math.min(from + WINDOW_BLOCKS, last) };
    const ends = await store.rows<ChainEnd>(statement('runner/chain-ends'), range);
    const [opening, found, top] = ['lowest', 'break', 'highest'].map((role) => ends.find((end) => end.role === role));
    if (opening?.number !== from || !top) break;
    if (from === first && parent !== undefined && opening.parentHash !== parent) {
      throw forkError(
        store,
        first - 1,
        `block ${first} has the parent ${opening.parentHash}, but must follow ${parent}`,
      );
    }
    if (found) return blockBeforeGap(store, found);
    if (top.number < range.last || range.last === last) return { number: top.number, hash: top.hash };
  }
  return undefined;
}

function blockBeforeGap(store: Store, found: ChainEnd): BlockRef {
  const previous = { number: found.previous_number, hash: found.previous_hash };
  if (found.number > previous.number + 1) return previous;
  const detail =
    found.number === previous.number
      ? `block ${found.number} is stored as both ${previous.hash} and ${found.hash}`
      : `block ${found.number} has the parent ${found.parentHash}, but block ${previous.number} is ${previous.hash}`;
  throw forkError(store, previous.number, detail);
}

export function forkError(store: Store, suspect: number, detail: string): VerificationError {
  return new VerificationError(
    'fork',
    `The chain in the database ${store.database} forks: ${detail}. Find which is right, then drop the wrong blocks with \`rewind --to-block ${Math.max(suspect - 1, 0)}\` or lower.`,
  );
}

/** Checks that blocks which were stored a moment ago still are, or lie below the floor. */
export async function assertStored(store: Store, first: number, last: number): Promise<void> {
  const query =
    'SELECT uniqExact(number) AS count FROM state_blocks WHERE number BETWEEN {from:UInt64} AND {last:UInt64}';
  const holds = async (from: number): Promise<boolean> =>
    from > last || (await store.rows<{ count: number }>(query, { from, last }))[0]?.count === last + 1 - from;
  if (await holds(first)) return;
  const floor = await readPrunedHistory(store);
  if (floor && (await holds(Math.max(first, floor.number + 1)))) return;
  throw new VerificationError(
    'lost_blocks',
    `The database ${store.database} has lost some of the blocks ${first} to ${last}, as it does when an older copy is restored. Repeat the run's command to fetch them again.`,
  );
}

/** Where a run stands: the top of its unbroken chain, or nothing before its first block. */
export async function runPosition(store: Store, run: RunRecord): Promise<BlockRef | undefined> {
  return positionAbove(store, run, await readPrunedHistory(store));
}

/** As `runPosition`, for a caller that has read the floor. */
export async function positionAbove(store: Store, run: RunRecord, floor?: BlockRef): Promise<BlockRef | undefined> {
  const first = floor ? floor.number + 1 : run.start_block;
  const top = await unbrokenTop(store, first, Number.MAX_SAFE_INTEGER, floor?.hash);
  return top ?? (floor && { number: floor.number, hash: floor.hash });
}

/** A run's position, as results spell it. */
export const positionFields = (top: BlockRef | undefined) => ({
  last_block: top?.number ?? null,
  last_hash: top?.hash ?? null,
});
