// eth_getLogs, and logs as JSON-RPC spells them.

import { codeOf, InputError } from '../../chain/errors.js';
import { type Hash, toQuantity } from '../../chain/hex.js';
import type { LogSource } from '../../chain/logs.js';
import { assertOrdered, type BlockLog, type BlockRange, type LogFilter, sizeOf, type Tip } from '../../chain/logs.js';
import type { StateProvider } from '../../state/provider.js';
import type { BlockChoice, LogParams } from './params.js';
import type { RequestScope } from './scope.js';

const MAX_LOG_BYTES = 32 * 2 ** 20;

export function logReply(log: BlockLog, removed = false): object {
  return {
    address: log.address,
    topics: log.topics,
    data: log.data,
    blockNumber: toQuantity(log.blockNumber),
    transactionHash: log.transactionHash,
    transactionIndex: toQuantity(log.transactionIndex),
    blockHash: log.blockHash,
    blockTimestamp: toQuantity(log.blockTimestamp),
    logIndex: toQuantity(log.logIndex),
    removed,
  };
}

export function filterOf({ address, topics }: LogParams): LogFilter {
  if (address && address.length > 0) return { addresses: address, topics: topics ?? [] };
  throw new InputError('uncovered_logs', 'Only the logs of tracked accounts are here. Name those in "address".');
}

function sourceOf({ logs }: StateProvider): LogSource {
  if (logs) return logs;
  throw new InputError('uncovered_logs', 'This state has no logs. Open a database that `sync --logs` keeps.');
}

async function blockByHash(scope: RequestScope, source: LogSource, hash: Hash): Promise<[Tip, BlockRange]> {
  const number = (await source.numberOf(hash)) ?? (await scope.view({ block: hash })).header.number;
  return [
    { chainId: scope.provider.chainId, header: { number, hash } },
    { from: number, to: number },
  ];
}

async function blocksInRange(scope: RequestScope, { fromBlock, toBlock }: LogParams): Promise<[Tip, BlockRange]> {
  const numberOf = async (choice?: BlockChoice | null): Promise<number> =>
    typeof choice === 'object' && typeof choice?.block === 'number'
      ? choice.block
      : (await scope.view(choice)).header.number;
  const [from, to, latest] = [await numberOf(fromBlock), await numberOf(toBlock), await scope.view()];
  const top = Math.max(from, to);
  const beyond = (error: unknown): never => {
    if (codeOf(error) !== 'unknown_block') throw error;
    const message = `Block ${top} is above the latest, which is block ${latest.header.number}. Ask for blocks up to that.`;
    throw new InputError('uncovered_logs', message);
  };
  // A head waits for a block that is about to come.
  const tip = top > latest.header.number ? await scope.view({ block: top }).catch(beyond) : latest;
  assertOrdered(from, to);
  return [tip, { from, to }];
}

function tooManyLogs(from: number, lastFitting: number): InputError {
  const fitting = `[${toQuantity(from)}, ${toQuantity(lastFitting)}]`;
  const advice = lastFitting >= from ? `Try the block range ${fitting}` : 'Ask for fewer addresses or topics';
  return new InputError('too_many_logs', `The logs are above the 32 MiB of one reply. ${advice}.`);
}

export async function getLogs(scope: RequestScope, params: LogParams): Promise<object[]> {
  const [source, filter] = [sourceOf(scope.provider), filterOf(params)];
  const { blockHash } = params;
  const [tip, range] = await (blockHash ? blockByHash(scope, source, blockHash) : blocksInRange(scope, params));
  const logs: object[] = [];
  let bytes = 0;
  for await (const batch of source.read(tip, filter, range, scope.signal())) {
    for (const log of batch) {
      bytes += sizeOf(log);
      if (bytes > MAX_LOG_BYTES) throw tooManyLogs(range.from, log.blockNumber - 1);
      logs.push(logReply(log));
    }
  }
  return logs;
}
