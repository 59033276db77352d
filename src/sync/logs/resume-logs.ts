import type { SyncContext } from '../context.js';
import type { SyncOptions } from '../options.js';
import type { SyncMemory } from '../sync-record.js';
import type { LogKeeper } from './log-keeper.js';

/** The keeper that the options or the database ask for, if any. Nodes prune receipts, so a forgotten flag must leave no gap. */
export async function resumeLogs(
  context: SyncContext,
  memory: SyncMemory,
  { logs, keepLogs, startBlock, rpc }: SyncOptions,
  follows: boolean,
): Promise<LogKeeper | undefined> {
  const remembered = memory.record.logs;
  if (!(logs ?? remembered)) return void (remembered && (await memory.update(() => ({ logs: undefined }))));
  // Without the flag, a start block is meant for a replay.
  const given = logs ? { keepLogs, startBlock } : { keepLogs: remembered?.keep_blocks };
  const keeper = await (await import('./log-keeper.js')).LogKeeper.open(context, { ...given, rpc, follows });
  if (logs) await memory.update(() => ({ logs: { keep_blocks: keepLogs } }));
  else context.progress.note('Logs are stored too, as an earlier --logs asked. To stop that, give --no-logs.');
  return keeper;
}
