import * as z from 'zod';
import type { Chain } from '../chain/chains.js';
import { hasCode, UnreachableError } from '../chain/errors.js';
import { type Address, type Hash, toQuantity } from '../chain/hex.js';
import type { Progress } from '../chain/progress.js';
import { addressSchema, bytesSchema, hashSchema } from '../chain/schemas.js';
import { Outage } from '../net/gate/retry.js';
import { openRpc } from '../net/rpc/client.js';
import { TIMEOUT } from '../net/rpc/replies.js';
import {
  assertNodeChain,
  claimedHashOf,
  isUnoffered,
  isUnseen,
  LAG_PATIENCE_MS,
  parseReply,
  RpcError,
  readFinalized,
  requestBlockPatiently,
  requestPatiently,
  smallQuantitySchema,
} from '../net/rpc/rpc.js';
import { openPortal } from '../sources/portal/client.js';
import { assertChain } from '../sources/portal/dataset.js';
import type { Range } from '../sources/portal/query.js';
import { scanPortal } from '../sources/portal/scan.js';
import type { Log } from './discover-event.js';

export interface LogQuery {
  factory: Address;
  topic: Hash;
  /** The endpoint is refused if it shows itself to be of another. */
  chain?: Chain;
  signal: AbortSignal;
  progress: Progress;
  /** May be called again for the same log. */
  onLog(log: Log, block: number): void;
}

export interface LogSource {
  /** The finalized blocks that it has. */
  available: Range;
  /** The most blocks to read at once. */
  windowBlocks: number;
  /** From this block on, each is to be read by itself. */
  singlyFrom: number;
  /** Hands over every log of the window, or returns false if it must be split, which one block never must. */
  read(window: Range): Promise<boolean>;
}

const WINDOW_BLOCKS = { rpc: 100_000, portal: 1_000_000 };
/** Well above how far apart the backends of one provider are. */
const LAG_BLOCKS = 128;
/** A provider that cuts its answer short does so at a round number of logs. */
const ROUND_COUNT = 1000;

const logSchema = z.object({ address: addressSchema, topics: z.array(hashSchema).max(4), data: bytesSchema });
const nodeLogsSchema = z.array(logSchema.extend({ blockNumber: smallQuantitySchema }));

function take(query: LogQuery, log: z.output<typeof logSchema>, block: number): void {
  if (log.address === query.factory && log.topics[0] === query.topic) query.onLog(log, block);
}

export async function portalLogs(url: string, query: LogQuery): Promise<LogSource> {
  const { factory, topic, chain, signal, progress } = query;
  const portal = openPortal(url, { signal, progress });
  const { names, firstBlock } = await portal.metadata();
  if (chain) assertChain(chain, portal.origin, names);
  await portal.finalizedHead();
  const scan = {
    list: 'logs' as const,
    filter: { address: [factory], topic0: [topic] },
    fields: { log: { address: true, topics: true, data: true } },
    item: logSchema,
  };
  return {
    available: { start: firstBlock, stop: portal.head + 1 },
    windowBlocks: WINDOW_BLOCKS.portal,
    singlyFrom: Number.POSITIVE_INFINITY,
    async read(window) {
      await scanPortal(portal, scan, window, (number, logs) => {
        for (const log of logs) take(query, log, number);
      });
      return true;
    },
  };
}

/** Providers word their limits in too many ways to list, so any refusal may be one. */
function mayBeTooLarge(error: unknown): boolean {
  if (error instanceof RpcError) return !isUnoffered(error);
  if (error instanceof Outage) return TIMEOUT.text.test(`${error.code} ${error.message}`);
  return hasCode(error, ['reply_too_large', 'bad_reply']);
}

export async function nodeLogs(url: string, query: LogQuery): Promise<LogSource> {
  const { factory, topic, chain, signal, progress } = query;
  const rpc = openRpc(url, { signal, progress });
  await assertNodeChain(rpc, chain?.id, '--chain says', 'Correct one of them.');
  const stop = (await readFinalized(rpc, { signal })).number + 1;
  const singlyFrom = stop - LAG_BLOCKS;
  const patience = { patienceMs: LAG_PATIENCE_MS, signal };

  /** A lagging backend answers for a range with what it has, but must refuse a hash that it does not know. */
  async function blocksOf({ start, stop }: Range): Promise<object> {
    if (start < singlyFrom) return { fromBlock: toQuantity(start), toBlock: toQuantity(stop - 1) };
    const block = await requestBlockPatiently(rpc, start, patience);
    return { blockHash: claimedHashOf(block, `block ${start}`) };
  }

  return {
    available: { start: 0, stop },
    windowBlocks: WINDOW_BLOCKS.rpc,
    singlyFrom,
    async read(window) {
      const isSingle = window.stop - window.start === 1;
      let reply: unknown;
      try {
        const filter = { address: factory, topics: [topic], ...(await blocksOf(window)) };
        reply = await requestPatiently(rpc, 'eth_getLogs', [filter], patience);
      } catch (cause) {
        if (!isSingle && mayBeTooLarge(cause) && !isUnseen(cause)) return false;
        if (!(cause instanceof RpcError)) throw cause;
        throw new UnreachableError(
          'logs_refused',
          `The node will not give the logs of block ${window.start} ("${cause.text}"). Use --source portal or another node, or a later --start-block.`,
          { cause },
        );
      }
      const logs = parseReply(nodeLogsSchema, reply, 'list of logs');
      if (!isSingle && logs.length > 0 && logs.length % ROUND_COUNT === 0) return false;
      for (const { blockNumber, ...log } of logs) {
        if (blockNumber >= window.start && blockNumber < window.stop) take(query, log, blockNumber);
      }
      return true;
    },
  };
}
