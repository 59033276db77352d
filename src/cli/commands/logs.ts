import { findCheckpoint } from '../../catalog/catalog.js';
import { listAddresses, normalizeAccounts } from '../../chain/accounts.js';
import type { BlockLog } from '../../chain/logs.js';
import { logRangeOf } from '../../events/stored/retention.js';
import { type LogsQuery, openCheckpointLogs } from '../../events/stored/stored-logs.js';
import type { AbiCatalog } from '../../evm/abi/catalog.js';
import { action, ID_HELP } from '../action.js';
import { type FormatFlags, formatOption, listFormat, printListing } from '../listing.js';
import { ListOption } from '../options/repeats.js';
import { wholeNumber } from '../options/values.js';

interface Flags extends FormatFlags, Omit<LogsQuery, 'addresses'> {
  address?: string[];
  abi?: string[];
}

const COLUMNS = {
  block_number: 'integer',
  block_hash: 'text',
  block_timestamp: 'integer',
  transaction_index: 'integer',
  transaction_hash: 'text',
  log_index: 'integer',
  address: 'text',
  topic0: 'text',
  topic1: 'text',
  topic2: 'text',
  topic3: 'text',
  data: 'text',
} as const;

async function readCatalog(paths: readonly string[]): Promise<AbiCatalog> {
  const [{ AbiCatalog }, { readEvents }] = await Promise.all([
    import('../../evm/abi/catalog.js'),
    import('../../evm/abi/file.js'),
  ]);
  return new AbiCatalog((await Promise.all(paths.map(readEvents))).flat());
}

const rowOf = (log: BlockLog, abi: AbiCatalog | undefined) => ({
  block_number: log.blockNumber,
  block_hash: log.blockHash,
  block_timestamp: log.blockTimestamp,
  transaction_index: log.transactionIndex,
  transaction_hash: log.transactionHash,
  log_index: log.logIndex,
  address: log.address,
  topics: log.topics,
  data: log.data,
  ...abi?.event(log),
});

function lineOf({ block_number, log_index, address, topics, data, event, args = {} }: ReturnType<typeof rowOf>) {
  const values = Object.entries(args).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  const content = event ? `${event}(${values.join(', ')})` : `topics [${topics.join(', ')}]  data ${data}`;
  return `${block_number}:${log_index}  ${address}  ${content}`;
}

export const define = action<Flags>({
  flags: (command) =>
    command
      .argument('<id>', ID_HELP)
      .addOption(new ListOption('--address <address>', "only this account's logs"))
      .option('--from-block <n>', "the first block (default: where each account's logs begin)", wholeNumber())
      .option('--to-block <n>', "the last block (default: the checkpoint's)", wholeNumber())
      .addOption(new ListOption('--abi <file>', 'decode the events of this ABI'))
      .addOption(formatOption()),
  example: 'logs latest --address 0x55d398326f99059ff775485246999027b3197955 --abi Token.json --format csv',
  async run(context) {
    const { args, options, progress } = context;
    const format = listFormat(context);
    const addresses = options.address && normalizeAccounts(options.address);
    const abi = options.abi && (await readCatalog(options.abi));
    const store = await context.checkpoints();
    const checkpoint = await findCheckpoint(store, args[0] ?? '');
    const { covered, batches } = await openCheckpointLogs(store, checkpoint, { ...options, addresses });
    if (format !== 'json' && options.fromBlock === undefined) {
      for (const { accounts, from, to } of covered)
        progress.note(`Listing blocks ${from} to ${to} of ${listAddresses(accounts)}.`);
    }
    let undecoded = 0;
    async function* rows() {
      for await (const logs of batches) {
        for (const log of logs) {
          const row = rowOf(log, abi);
          if (!row.event) undecoded++;
          yield row;
        }
      }
    }
    await printListing(format, store, {
      opening: { snapshot_id: checkpoint.snapshot_id, header: checkpoint.header, ranges: covered.map(logRangeOf) },
      name: 'logs',
      rows: rows(),
      closing: (count) => ({ log_count: count, undecoded_count: abi && undecoded }),
      columns: abi ? { ...COLUMNS, event: 'text', args: 'text' } : COLUMNS,
      flat: ({ topics: [topic0, topic1, topic2, topic3], ...row }) => ({ ...row, topic0, topic1, topic2, topic3 }),
      line: lineOf,
    });
    if (abi && undecoded > 0 && (format === 'csv' || format === 'parquet'))
      progress.note(`Logs that fit no event of the ABI, and are left raw: ${undecoded}.`);
    return undefined;
  },
});
