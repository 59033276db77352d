// From a block that is trusted down its chain. Each header is proven by the parent hash in the one above it.

import { pMapIterable } from 'p-map';
import { VerificationError } from '../../chain/errors.js';
import type { Header } from '../../chain/header.js';
import type { BlockLog, BlockRef } from '../../chain/logs.js';
import { headerFromBlock } from '../../net/rpc/block-header.js';
import { blockCall, type Rpc } from '../../net/rpc/rpc.js';
import { requestPart } from './block-logs.js';

const HEADERS_AT_ONCE = 128;
const RECEIPTS_AT_ONCE = 16;

export interface BlockLogs {
  header: Header;
  logs: BlockLog[];
}

/** `known` spares a request. What it gives is checked like any other header. */
export async function* headersDown(
  rpc: Rpc,
  top: BlockRef,
  lowest: number,
  known?: (number: number) => Header | undefined,
): AsyncGenerator<Header> {
  const request = async (number: number, call: [string, unknown[]]): Promise<Header> =>
    headerFromBlock(await requestPart(rpc, 'header', number, ...call));
  function* numbers(): Generator<number> {
    for (let number = top.number; number >= lowest; number--) yield number;
  }
  const byNumber = (number: number) => known?.(number) ?? request(number, blockCall(number));
  let { number, hash } = top;
  for await (const offered of pMapIterable(numbers(), byNumber, { concurrency: HEADERS_AT_ONCE })) {
    // The node may have another branch at this height by now.
    const header = offered.hash === hash ? offered : await request(number, ['eth_getBlockByHash', [hash, false]]);
    if (header.hash !== hash)
      throw new VerificationError('wrong_block', `The node's block ${number} is not ${hash}. Use another node.`);
    yield header;
    [number, hash] = [number - 1, header.parentHash];
  }
}

/** In the order of the headers. */
export function withLogs(
  headers: AsyncIterable<Header> | Iterable<Header>,
  logsOf: (header: Header) => BlockLog[] | Promise<BlockLog[]>,
): AsyncIterable<BlockLogs> {
  const prove = async (header: Header): Promise<BlockLogs> => ({ header, logs: await logsOf(header) });
  return pMapIterable(headers, prove, { concurrency: RECEIPTS_AT_ONCE, backpressure: HEADERS_AT_ONCE });
}
