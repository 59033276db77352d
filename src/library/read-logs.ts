import { findCheckpoint } from '../catalog/catalog.js';
import { normalizeAccounts } from '../chain/accounts.js';
import type { BlockLog } from '../chain/logs.js';
import { countSchema, parseInput } from '../chain/schemas.js';
import { type LogsQuery, openCheckpointLogs } from '../events/stored/stored-logs.js';
import type { Store } from '../store/store.js';

export interface LogsOptions extends Omit<LogsQuery, 'addresses'> {
  /** Default: all accounts of the checkpoint. */
  addresses?: readonly string[];
}

/**
 * The stored logs up to a checkpoint, in the chain's order. What is not covered throws `uncovered_logs`.
 * @example for await (const log of readLogs(store, 'latest', { addresses: [token] })) console.log(log.topics);
 */
export async function* readLogs(store: Store, id: string, options: LogsOptions = {}): AsyncGenerator<BlockLog> {
  const block = (name: 'fromBlock' | 'toBlock') => parseInput(countSchema.optional(), options[name], name);
  const addresses = options.addresses && normalizeAccounts(options.addresses);
  const query = { addresses, fromBlock: block('fromBlock'), toBlock: block('toBlock') };
  const { batches } = await openCheckpointLogs(store, await findCheckpoint(store, id), query);
  for await (const logs of batches) yield* logs;
}
