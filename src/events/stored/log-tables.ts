// Reads the stored logs, their blocks and their coverage. What is complete is for the caller to know.

import { RefusedError } from '../../chain/errors.js';
import type { Address, Hash, Hex } from '../../chain/hex.js';
import type { BlockLog, BlockRange, LogFilter } from '../../chain/logs.js';
import { readLines } from '../../net/lines.js';
import { statement } from '../../store/statement.js';
import type { Store } from '../../store/store.js';
import type { Coverage, Covered } from './coverage.js';

export const COVERAGE_RECORD = 'logs';
const PAGE_ROWS = 20_000;
const COUNTS = '(branch = length({ends:Array(Int64)}) OR block_number <= {ends:Array(Int64)}[branch + 1])';

/** Nothing, if the database has never stored logs. */
export async function readCoverage(store: Store): Promise<Coverage | undefined> {
  const coverage = await store.readRecord<Coverage>(COVERAGE_RECORD);
  if (!coverage || coverage.version <= 1) return coverage;
  throw new RefusedError('newer_format', `A newer evm-state stored the logs of ${store.database}. Upgrade evm-state.`);
}

export async function storedHashes(store: Store, coverage: Coverage, range: BlockRange): Promise<Map<number, Hash>> {
  const query = `SELECT block_number AS number, concat('0x', lower(hex(block_hash))) AS hash FROM log_blocks
    WHERE block_number BETWEEN {from:Int64} AND {to:Int64} AND ${COUNTS}`;
  const params = { from: range.from, to: range.to, ends: coverage.branch_ends };
  const rows = await store.rows<{ number: number; hash: Hash }>(query, params);
  return new Map(rows.map(({ number, hash }) => [number, hash]));
}

export const storedHash = async (store: Store, coverage: Coverage, number: number): Promise<Hash | undefined> =>
  (await storedHashes(store, coverage, { from: number, to: number })).get(number);

export async function storedNumber(store: Store, coverage: Coverage, hash: Hash): Promise<number | undefined> {
  const query = `SELECT block_number AS number FROM log_blocks
    WHERE block_hash = toFixedString(unhex({hash:String}), 32) AND ${COUNTS} LIMIT 1`;
  return (await store.rows<{ number: number }>(query, { hash: hash.slice(2), ends: coverage.branch_ends }))[0]?.number;
}

/** Whether the tables still have each block's row, and as many logs as those rows say. ClickHouse sets a damaged part aside unasked. */
export async function hasAllRows(store: Store, coverage: Coverage, { accounts, from, to }: Covered): Promise<boolean> {
  const params = { addresses: accounts, from, to, ends: coverage.branch_ends };
  const options = { long: true, settings: { optimize_aggregation_in_order: 1 } } as const;
  const rows = await store.rows<{ kind: string; total: number }>(statement('events/count-logs'), params, options);
  const { blocks, found, stored } = Object.fromEntries(rows.map(({ kind, total }) => [kind, total]));
  return blocks === to - from + 1 && found === stored;
}

function parseLog(line: string): BlockLog {
  const [number, hash, time, position, transaction, index, address, topics, data] = line.split('\t');
  return {
    blockNumber: Number(number),
    blockHash: hash as Hash,
    blockTimestamp: Number(time),
    transactionIndex: Number(position),
    transactionHash: transaction as Hash,
    logIndex: Number(index),
    address: address as Address,
    topics: topics ? (topics.split(',') as Hash[]) : [],
    data: data as Hex,
  };
}

/** In the chain's order, some at a time. A log may have megabytes of data, so not even a page is held whole. */
export async function* scanLogs(
  store: Store,
  coverage: Coverage,
  { addresses, topics = [] }: LogFilter,
  { from, to }: BlockRange,
): AsyncGenerator<BlockLog[]> {
  const [topic0 = [], topic1 = [], topic2 = [], topic3 = []] = topics;
  const filter = { addresses, topic0, topic1, topic2, topic3, depth: topics.length, ends: coverage.branch_ends };
  const request = { query: statement('events/read-logs'), database: store.database, signal: store.handle.signal };
  let next = { from, index: 0 };
  const isNew = ({ blockNumber, logIndex }: BlockLog): boolean => {
    if (blockNumber === next.from && logIndex < next.index) return false;
    next = { from: blockNumber, index: logIndex + 1 };
    return true;
  };
  for (let rows = PAGE_ROWS; rows === PAGE_ROWS && from <= to; ) {
    rows = 0;
    const params = { ...filter, ...next, to, limit: PAGE_ROWS };
    const reply = store.connection.stream({ ...request, params, long: true });
    for await (const lines of readLines(reply, store.connection.name)) {
      rows += lines.length;
      yield lines.map(parseLog).filter(isNew);
    }
  }
}

/** Whatever is stored of these accounts up to a block, gaps or not. It serves as hints, such as a mapping's keys. */
export async function* anyStoredLogs(
  store: Store,
  addresses: readonly Address[],
  to: number,
): AsyncGenerator<BlockLog> {
  const coverage = await readCoverage(store);
  if (!coverage) return;
  for await (const logs of scanLogs(store, coverage, { addresses }, { from: 0, to })) yield* logs;
}
