import pMap from 'p-map';
import { MAX_ACCOUNTS } from '../chain/accounts.js';
import { assertRange } from '../chain/block-range.js';
import { type Chain, knownChain, resolveChain } from '../chain/chains.js';
import { InputError } from '../chain/errors.js';
import { type Address, parseAddress } from '../chain/hex.js';
import { type Progress, SILENT } from '../chain/progress.js';
import { countSchema, parseInput } from '../chain/schemas.js';
import { abortScope } from '../chain/scope.js';
import { publicDatasetUrl } from '../sources/portal/dataset.js';
import type { Range } from '../sources/portal/query.js';
import { creationEvent } from './discover-event.js';
import { type LogQuery, type LogSource, nodeLogs, portalLogs } from './discover-logs.js';

export interface DiscoverOptions {
  factory: string;
  /** The creation event as Solidity declares it, with its `indexed` marks. */
  event: string;
  /** The name of the argument that holds the child, or its position from 0. */
  child: string;
  /** Default: `rpc` if there is an `rpc` and no `endpoint`, otherwise `portal`. */
  source?: 'portal' | 'rpc';
  /** The source's URL. Default: the public Portal's dataset for the chain, or `rpc`. */
  endpoint?: string;
  rpc?: string;
  /** A name or an id. Default: the endpoint's, or else `bsc`. */
  chain?: string | number;
  startBlock?: number;
  /** Exclusive. The scan never passes the finalized block. */
  stopBlock?: number;
  signal?: AbortSignal;
  progress?: Progress;
}

export interface Discovered {
  factory: Address;
  source: 'portal' | 'rpc';
  /** The blocks that were scanned. The stop is exclusive, so a later scan starts there. */
  start_block: number;
  stop_block: number;
  account_count: number;
  /** Sorted and without repeats. */
  accounts: Address[];
}

const WINDOWS_AT_ONCE = 8;
/** A limit on results bites only where logs are dense, so the window grows again after this many good ones. */
const GROW_AFTER = 32;

/** Lists the children that a factory's creation event has announced in finalized blocks. */
export async function discover(options: DiscoverOptions): Promise<Discovered> {
  const { startBlock, stopBlock = Number.POSITIVE_INFINITY, progress = SILENT } = options;
  const factory = parseAddress(options.factory);
  const event = creationEvent(options.event, options.child);
  parseInput(countSchema.optional(), startBlock, 'The start block');
  parseInput(countSchema.optional(), options.stopBlock, 'The stop block');
  assertRange({ startBlock, stopBlock });
  const name = options.source ?? (options.rpc !== undefined && options.endpoint === undefined ? 'rpc' : 'portal');
  const { signal, end } = abortScope(options.signal);
  const children = new Set<Address>();
  const onLog: LogQuery['onLog'] = (log, block) => children.add(event.childOf(log, block));
  try {
    const chain = options.chain === undefined ? undefined : chainNamed(options.chain);
    const source = await openLogs(name, options, { factory, topic: event.topic, chain, signal, progress, onLog });
    const range = rangeToScan(source.available, options, progress);
    let done = 0;
    await scan(source, range, (blocks) => {
      done += blocks;
      const detail = `${children.size} found`;
      progress.step({ task: 'Scanning logs', unit: 'blocks', done, total: range.stop - range.start, detail });
    });
    if (children.size === 0) {
      progress.note(`${factory} has no log with topic ${event.topic} in these blocks. Check --event and the chain.`);
    } else if (children.size > MAX_ACCOUNTS) {
      progress.note(`--accounts takes at most ${MAX_ACCOUNTS} accounts. Split the list, or scan fewer blocks.`);
    }
    const scanned = { start_block: range.start, stop_block: range.stop };
    return { factory, source: name, ...scanned, account_count: children.size, accounts: [...children].sort() };
  } finally {
    end();
  }
}

/** Logs read the same before and after Cancun, so an unknown id needs no time for it. */
function chainNamed(name: string | number): Chain {
  const id = Number(name);
  return resolveChain(name, Number.isNaN(id) || knownChain(id) ? undefined : 'never');
}

function openLogs(name: 'portal' | 'rpc', { endpoint, rpc }: DiscoverOptions, query: LogQuery): Promise<LogSource> {
  if (name === 'portal') return portalLogs(endpoint ?? publicDatasetUrl(query.chain ?? resolveChain('bsc')), query);
  const url = endpoint ?? rpc;
  if (url !== undefined) return nodeLogs(url, query);
  throw new InputError('no_endpoint', '--source rpc needs a JSON-RPC endpoint. Give --rpc or set RPC_URL.');
}

function rangeToScan(available: Range, { startBlock, stopBlock }: DiscoverOptions, progress: Progress): Range {
  const start = startBlock ?? 0;
  if (start < available.start) {
    throw new InputError(
      'block_unavailable',
      `The Portal dataset begins at block ${available.start}, so earlier children would be missed. Give --start-block ${available.start} or later, or use --source rpc.`,
    );
  }
  if ((stopBlock ?? start) > available.stop) {
    progress.note(`The source's last finalized block is ${available.stop - 1}, and the scan does not pass it.`);
  }
  return { start, stop: Math.max(Math.min(stopBlock ?? available.stop, available.stop), start) };
}

/** Reads a range in windows side by side, whose size follows what the provider accepts. */
async function scan(source: LogSource, range: Range, onRead: (blocks: number) => void): Promise<void> {
  let size = source.windowBlocks;
  let streak = 0;

  /** Lazy, so that each window takes the size of its moment. */
  function* windows({ start, stop }: Range): Iterable<Range> {
    for (let at = start; at < stop; ) {
      const window = { start: at, stop: Math.min(at + size, stop, Math.max(source.singlyFrom, at + 1)) };
      at = window.stop;
      yield window;
    }
  }

  async function read(window: Range): Promise<void> {
    const blocks = window.stop - window.start;
    if (await source.read(window)) {
      if (blocks === size && ++streak % GROW_AFTER === 0) size = Math.min(size * 2, source.windowBlocks);
      return onRead(blocks);
    }
    [size, streak] = [Math.min(size, Math.ceil(blocks / 2)), 0];
    for (const part of windows(window)) await read(part);
  }

  await pMap(windows(range), read, { concurrency: WINDOWS_AT_ONCE });
}
