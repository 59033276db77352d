import { type Command, Option } from 'commander';
import { InputError } from '../../chain/errors.js';
import { DEFAULT_KEEP_LATEST } from '../../checkpoint/prune/retention.js';
import { openRpc } from '../../net/rpc/client.js';
import { readChainId } from '../../net/rpc/rpc.js';
import { METHODS } from '../../onboard/storage-fetcher.js';
import type { Every } from '../../sync/follow-policy.js';
import type { FollowOptions } from '../../sync/follower.js';
import { accountsOption, readAccounts } from './accounts.js';
import { noExtrasOption, trustedHashOption, trustProviderOption } from './proofs.js';
import { ListOption } from './repeats.js';
import { keepBlocksOption } from './retention.js';
import { confirmRpcOption, type RpcFlags, requiredRpcUrl } from './rpc.js';
import { addSourceFlags, partitionBlocksOption, sourceOption } from './run.js';
import { addServeFlags, duration, type ServeFlags } from './serve.js';
import { wholeNumber } from './values.js';

export interface SyncFlags extends Omit<FollowOptions, 'accounts' | 'rpc'>, RpcFlags, ServeFlags {
  accounts?: string[];
  peer?: string[];
  follow?: boolean;
  serve?: boolean;
  learn?: boolean;
  head?: boolean;
  metricsPort?: number;
}

const every = (text: string): Every =>
  /\d\s*$/.test(text) ? { blocks: wholeNumber(1)(text) } : { milliseconds: duration(text) };

/** The flags that `sync` and `track` share. */
export function addNodeFlags(command: Command): Command {
  command
    .optionsGroup('Node:')
    .option('--chain <chain>', "bsc, bsc-testnet, ethereum or a chain id (default: the node's)")
    .addOption(trustedHashOption())
    .addOption(confirmRpcOption())
    .addOption(trustProviderOption())
    .addOption(noExtrasOption())
    .addOption(sourceOption());
  return addSourceFlags(command)
    .optionsGroup('Onboarding:')
    .addOption(new ListOption('--peer <enode>', "download large accounts from this node's p2p port"))
    .addOption(
      new Option('--bootstrap <method>', 'onboard by this method (default: the cheapest that works)').choices(METHODS),
    )
    .option('--require-slots', 'publish only accounts of which every raw slot is known')
    .option('--start-block <n>', 'where a replay starts (default: the creation block)', wholeNumber())
    .option('--chunk-blocks <n>', 'blocks that a replay fetches before each fold', wholeNumber(1));
}

/** The flags of one chain's sync, on the command line or in a config file. */
export function addSyncFlags(command: Command): Command {
  command
    .optionsGroup('Accounts (default: what the database tracks):')
    .addOption(accountsOption().makeOptionMandatory(false))
    .option('--drop-unlisted', 'stop tracking the accounts that --accounts leaves out');
  addNodeFlags(command)
    .optionsGroup('Logs:')
    .option('--logs', "also store the accounts' proven logs, from --start-block or from now on")
    .option('--no-logs', 'stop storing them, which later syncs otherwise go on doing')
    .option('--keep-logs <blocks>', 'keep only the logs of so many recent blocks (default: all)', wholeNumber(1))
    .optionsGroup('Following:')
    .option('--follow', 'keep publishing and pruning')
    .option('--every <interval>', 'publish every so many blocks, or so often, as in 30s or 5m (default: 1m)', every)
    .option(
      '--keep-latest <n>',
      `prune all but so many checkpoints, whoever made them (default: ${DEFAULT_KEEP_LATEST}, and only a follower's go)`,
      wholeNumber(),
    )
    .addOption(keepBlocksOption())
    .addOption(partitionBlocksOption())
    .optionsGroup('Serving:')
    .addOption(new Option('--serve', 'follow, and run the JSON-RPC server in this process').implies({ follow: true }))
    .option('--head', 'serve every block as it arrives, before it is final')
    .option('--learn', "answer what a checkpoint lacks from the node's proofs, and track it from then on");
  return addServeFlags(command);
}

export function assertEndpointHasSource({ endpoint, source }: Pick<SyncFlags, 'endpoint' | 'source'>): void {
  if (endpoint === undefined || source !== undefined) return;
  throw new InputError('bad_usage', '--endpoint belongs to a source. Add --source, or give the node as --rpc.');
}

export async function syncOptions(flags: SyncFlags): Promise<SyncFlags & FollowOptions> {
  assertEndpointHasSource(flags);
  if (flags.learn && !flags.serve) throw new InputError('bad_usage', '--learn needs --serve.');
  if (flags.head && !flags.serve) throw new InputError('bad_usage', '--head needs --serve.');
  if (flags.keepLogs !== undefined && !flags.logs) throw new InputError('bad_usage', '--keep-logs needs --logs.');
  if (flags.dropUnlisted && !flags.accounts)
    throw new InputError('bad_usage', '--drop-unlisted needs --accounts. To drop one account, use `untrack`.');
  if (flags.every !== undefined && !flags.follow) throw new InputError('bad_usage', '--every needs --follow.');
  // A chain that is named must be the node's anyway, so only the node is asked.
  const accounts =
    flags.accounts && (await readAccounts(flags.accounts, () => readChainId(openRpc(requiredRpcUrl(flags)))));
  return { ...flags, accounts, peers: flags.peer, rpc: requiredRpcUrl(flags) };
}
