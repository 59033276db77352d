// What is kept of the logs, and how the oldest make room.

import type { Address } from '../../chain/hex.js';
import { measureCapacity } from '../../store/capacity.js';
import { withLock } from '../../store/lock.js';
import { hasSchema } from '../../store/schema.js';
import type { Store } from '../../store/store.js';
import { type Coverage, type Covered, extentOf } from './coverage.js';
import { readCoverage } from './log-tables.js';
import { LOG_TABLES, LogWriter } from './log-writer.js';

/** Blocks for which the logs of some accounts are complete. */
export interface LogRange {
  from_block: number;
  to_block: number;
  accounts: Address[];
}

export const logRangeOf = ({ from, to, accounts }: Covered): LogRange => ({ from_block: from, to_block: to, accounts });

const rangesOf = ({ groups }: Coverage): LogRange[] =>
  groups.flatMap(({ accounts, spans }) => spans.map((span) => logRangeOf({ ...span, accounts })));

export async function logRanges(store: Store): Promise<LogRange[]> {
  const coverage = (await hasSchema(store)) && (await readCoverage(store));
  return coverage ? rangesOf(coverage) : [];
}

/** Removes the logs below the last `keepBlocks` blocks that have any stored, and says what is left. */
export async function pruneLogs(store: Store, keepBlocks: number): Promise<{ logs: LogRange[] }> {
  const found = (await hasSchema(store)) && (await readCoverage(store));
  if (!found) return { logs: [] };
  return withLock(store, 'sync', async () => {
    const writer = await LogWriter.open(store, found.chain_id);
    const top = extentOf(writer.coverage)?.to;
    const first = top === undefined || keepBlocks === 0 ? undefined : Math.max(top + 1 - keepBlocks, 0);
    await writer.dropBelow(first, { exactly: true });
    return { logs: rangesOf(writer.coverage) };
  });
}

/**
 * The first block to keep, if about `bytes` are to be freed and the last `keepBlocks` must stay. Nothing, if the logs
 * that may go are too few to help.
 */
export async function firstToKeep({ store, coverage }: LogWriter, bytes: number, keepBlocks: number) {
  const extent = extentOf(coverage);
  if (!extent) return undefined;
  const blocks = extent.to + 1 - extent.from;
  const { tables } = await measureCapacity(store);
  const own = tables.filter(({ database, table }) => database === store.database && LOG_TABLES.includes(table));
  const needed = Math.ceil((blocks * bytes) / own.reduce((sum, table) => sum + table.bytes, 1));
  const spare = blocks - Math.max(keepBlocks, 1);
  return spare > 0 && 2 * spare >= needed ? extent.from + Math.min(Math.max(needed, 1), spare) : undefined;
}
