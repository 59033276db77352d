import type { Address } from '../../chain/hex.js';
import { withLock } from '../../store/lock.js';
import { hasSchema } from '../../store/schema.js';
import type { Store } from '../../store/store.js';
import { type Coverage, type Covered, extentOf } from './coverage.js';
import { readCoverage } from './log-tables.js';
import { LogWriter } from './log-writer.js';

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
