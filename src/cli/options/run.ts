import { type Command, Option } from 'commander';
import { resolveChain } from '../../chain/chains.js';
import type { IngestOptions } from '../../runner/ingest.js';
import type { RunMetrics } from '../../runner/metrics.js';
import { openSource, type SourceOptions } from '../../sources/open.js';
import { SOURCE_NAMES, type SourceName } from '../../sources/source.js';
import type { Context } from '../action.js';
import { paceCollections } from '../v8-tuning.js';
import { accountsOption, readAccounts } from './accounts.js';
import { addRpcFlags, rpcUrl } from './rpc.js';
import { numberOr, wholeNumber } from './values.js';

export interface RunFlags extends Omit<IngestOptions, 'accounts' | 'chain' | 'source'>, Omit<SourceOptions, 'name'> {
  accounts: string[];
  chain: string;
  cancunTime?: number | 'never';
  source: SourceName;
  package?: string;
  metricsPort?: number;
}

export const sourceOption = (): Option => new Option('--source <name>', 'where blocks come from').choices(SOURCE_NAMES);

export const partitionBlocksOption = (): Option =>
  new Option('--partition-blocks <n>', 'blocks in each droppable piece of history (default: 100000)').argParser(
    wholeNumber(1, 1e6),
  );

/** The flags that tune a source, whichever command reads it. */
export function addSourceFlags(command: Command): Command {
  return addRpcFlags(command)
    .option('--endpoint <endpoint>', "the source's host:port, URL or folder")
    .option('--parallel-workers <n>', 'the most workers that a Substreams provider may use', wholeNumber(1, 1000))
    .option(
      '--reorg-lookback <n>',
      'with --confirmations, the deepest reorganization to follow (default: 64)',
      wholeNumber(1, 10_000),
    )
    .option(
      '--cancun-time <seconds>',
      'when Cancun began on a chain that is not built in, or "never"',
      numberOr('never'),
    )
    .option('--metrics-port <port>', 'serve Prometheus metrics on this loopback port', wholeNumber(1, 65_535));
}

export function addRunFlags(command: Command): Command {
  command
    .addOption(accountsOption())
    .requiredOption('--start-block <n>', "the first block, at or before each account's first write", wholeNumber())
    .option('--stop-block <n>', 'the block to stop before (default: follow the chain)', wholeNumber())
    .option('--chain <chain>', 'bsc, bsc-testnet, ethereum or a chain id', 'bsc')
    .addOption(sourceOption().default('substreams'));
  return addSourceFlags(command)
    .option('--state-dir <dir>', "the run's directory (default: runs/<database> in EVM_STATE_HOME)")
    .option('--package <spkg>', 'the mapper package (default: the shipped one, frozen at the start)')
    .addOption(partitionBlocksOption())
    .option('--adopt', 'move a stopped run to this state directory and host');
}

export async function openMetrics(port: number | undefined, until: AbortSignal): Promise<RunMetrics | undefined> {
  if (port === undefined) return undefined;
  const { runMetrics, serveMetrics } = await import('../../runner/metrics.js');
  const metrics = runMetrics();
  await serveMetrics(metrics.registry, port, until);
  return metrics;
}

export async function ingestOptions(context: Context<RunFlags>): Promise<IngestOptions> {
  const { options, progress, finished } = context;
  const { database, checkpointDatabase } = (await context.store()).connection.settings;
  const chain = resolveChain(options.chain, options.cancunTime);
  const accounts = await readAccounts(options.accounts, () => chain.id);
  if (options.source === 'substreams') paceCollections();
  const metrics = await openMetrics(options.metricsPort, finished);
  return {
    ...options,
    chain,
    accounts,
    checkpointDatabase,
    progress,
    source: await openSource({ ...options, name: options.source, rpc: rpcUrl(options) }, chain),
    packagePath: options.package,
    onBatch: (activity, blocks) => metrics?.observe(database, activity, blocks),
    signal: context.stopSignal(),
  };
}
