import { type Command, Option } from 'commander';
import { resolveChain } from '../chain/chains.js';
import type { IngestOptions } from '../runner/ingest.js';
import { openSource } from '../sources/open.js';
import { SOURCE_NAMES, type SourceName } from '../sources/source.js';
import type { Context } from './action.js';
import { accountsOption, numberOr, readAccounts, rpcOption, rpcUrl, wholeNumber } from './values.js';

export interface RunFlags {
  accounts: string;
  startBlock: number;
  stopBlock?: number;
  source: SourceName;
  endpoint?: string;
  rpc?: string;
  chain: string;
  cancunTime?: number | 'never';
  stateDir?: string;
  package?: string;
  partitionBlocks?: number;
  adopt?: boolean;
}

/** The flags of a guarded run. */
export function addRunFlags(command: Command): Command {
  return command
    .addOption(accountsOption())
    .requiredOption('--start-block <n>', "the first block, at or before each account's first write", wholeNumber())
    .option('--stop-block <n>', 'the block to stop before (default: follow the chain)', wholeNumber())
    .addOption(new Option('--source <name>', 'where blocks come from').choices(SOURCE_NAMES).default('substreams'))
    .option('--endpoint <endpoint>', "the source's host:port, URL or folder")
    .addOption(rpcOption())
    .option('--chain <chain>', 'bsc, bsc-testnet, ethereum or a chain id', 'bsc')
    .option(
      '--cancun-time <seconds>',
      'when Cancun began on a chain that is not built in, or "never"',
      numberOr('never'),
    )
    .option('--state-dir <dir>', "the run's directory (default: runs/<database> in EVM_STATE_HOME)")
    .option('--package <spkg>', 'the mapper package (default: the shipped one, frozen at the start)')
    .option(
      '--partition-blocks <n>',
      'blocks in each droppable piece of history (default: 100000)',
      wholeNumber(1, 1e6),
    )
    .option('--adopt', 'move a stopped run to this state directory and host');
}

export async function ingestOptions({
  options,
  progress,
  store,
  stopSignal,
}: Context<RunFlags>): Promise<IngestOptions> {
  const { startBlock, stopBlock, stateDir, partitionBlocks, adopt } = options;
  const chain = resolveChain(options.chain, options.cancunTime);
  return {
    ...{ startBlock, stopBlock, stateDir, partitionBlocks, adopt, progress },
    accounts: await readAccounts(options.accounts),
    chain,
    source: await openSource({ name: options.source, endpoint: options.endpoint, rpc: rpcUrl(options.rpc) }, chain),
    packagePath: options.package,
    checkpointDatabase: (await store()).connection.settings.checkpointDatabase,
    signal: stopSignal(),
  };
}
