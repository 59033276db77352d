import type { Command } from 'commander';
import { InvalidArgumentError, Option } from 'commander';
import { InputError } from '../chain/errors.js';
import { variable } from '../disk/environment.js';
import { setRateLimit } from '../net/gate/gate.js';
import { httpUrl, wholeNumber } from './values.js';

export interface RpcFlags {
  rpc?: string;
  confirmations?: number;
  rateLimit?: number;
}

function perSecond(text: string): number {
  if (/^\d*\.?\d+$/.test(text.trim()) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('Expected a number above 0.');
}

export const rpcOption = (): Option =>
  new Option('--rpc <url>', 'a JSON-RPC endpoint (default: RPC_URL)').argParser(httpUrl('--rpc'));

export const confirmRpcOption = (): Option =>
  new Option('--confirm-rpc <url>', 'a second provider, which must give the same block hash').argParser(
    httpUrl('--confirm-rpc'),
  );

export const rateLimitOption = (): Option =>
  new Option('--rate-limit <n>', 'the most requests a second to each endpoint').argParser(perSecond);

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

export function applyRateLimit({ rateLimit }: RpcFlags): void {
  if (rateLimit !== undefined) setRateLimit(rateLimit);
}

export const rpcUrl = (flags: Pick<RpcFlags, 'rpc'>): string | undefined => flags.rpc ?? variable('RPC_URL');

export function requiredRpcUrl(flags: RpcFlags): string {
  const url = rpcUrl(flags);
  if (url === undefined)
    throw new InputError('no_endpoint', 'This command needs a JSON-RPC endpoint. Give --rpc or set RPC_URL.');
  return url;
}
