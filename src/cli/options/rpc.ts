import { type Command, InvalidArgumentError, Option } from 'commander';
import { InputError } from '../../chain/errors.js';
import { variable } from '../../disk/environment.js';
import { setRateLimit } from '../../net/gate/gate.js';
import { urlOption, wholeNumber } from './values.js';

export interface RpcFlags {
  rpc?: string;
  confirmations?: number;
}

/** The limit holds for the whole process, so it is set as soon as it is read. */
function applyRateLimit(text: string): number {
  const perSecond = /^\d*\.?\d+$/.test(text.trim()) ? Number(text) : 0;
  if (perSecond === 0) throw new InvalidArgumentError('Expected a number above 0.');
  setRateLimit(perSecond);
  return perSecond;
}

export const rpcOption = (): Option => urlOption('--rpc', 'a JSON-RPC endpoint (default: RPC_URL)');

export const confirmRpcOption = (): Option =>
  urlOption('--confirm-rpc', 'a second provider, which must give the same block hash');

export const rateLimitOption = (): Option =>
  new Option('--rate-limit <n>', 'the most requests a second to each endpoint').argParser(applyRateLimit);

export function addRpcFlags(command: Command): Command {
  return command
    .addOption(rpcOption())
    .option(
      '--confirmations <n>',
      'on a chain without "finalized", stay this many blocks behind the head',
      wholeNumber(0, 1e6),
    )
    .addOption(rateLimitOption());
}

export const rpcUrl = (flags: Pick<RpcFlags, 'rpc'>): string | undefined => flags.rpc ?? variable('RPC_URL');

export function requiredRpcUrl(flags: RpcFlags): string {
  const url = rpcUrl(flags);
  if (url === undefined)
    throw new InputError('no_endpoint', 'This command needs a JSON-RPC endpoint. Give --rpc or set RPC_URL.');
  return url;
}
