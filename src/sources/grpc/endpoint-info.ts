import { type Chain, describeChain } from '../../chain/chains.js';
import { InputError, RefusedError } from '../../chain/errors.js';
import type { InfoResponse } from '../../mapper/gen/sf/firehose/v2/firehose_pb.js';
import { providerText } from './failure.js';

/** What providers call each chain. EndpointInfo has no chain id. */
const CHAIN_NAMES: Record<number, string[]> = {
  1: ['mainnet', 'eth', 'ethereum', 'eth-mainnet', 'ethereum-mainnet'],
  10: ['optimism', 'op-mainnet'],
  56: ['bsc', 'bnb', 'bsc-mainnet', 'bnb-mainnet'],
  97: ['chapel', 'bsc-testnet', 'bnb-testnet', 'bnb-chapel'],
  137: ['matic', 'polygon'],
  8453: ['base', 'base-mainnet'],
  17000: ['holesky'],
  42161: ['arbitrum-one', 'arbitrum'],
  560048: ['hoodi'],
  11155111: ['sepolia'],
};

function chainIdOf(name: string): number | undefined {
  const id =
    /^(?:evm-|eip155:)(\d+)$/.exec(name)?.[1] ??
    Object.entries(CHAIN_NAMES).find(([, names]) => names.includes(name))?.[0];
  return id === undefined ? undefined : Number(id);
}

/** Refuses an endpoint whose own description rules the run out. Returns a caution if its chain is not recognized. */
export function checkEndpoint(info: InfoResponse, origin: string, chain: Chain, start: number): string | undefined {
  const name = providerText(info.chainName);
  const ids = [info.chainName, ...info.chainNameAliases].flatMap((alias) => chainIdOf(alias.toLowerCase()) ?? []);
  if (ids.length > 0 && !ids.includes(chain.id)) {
    throw new RefusedError(
      'wrong_chain',
      `${origin} serves ${name}, but the run is for chain ${describeChain(chain.id)}. Check --endpoint and --chain.`,
    );
  }
  if (info.blockFeatures.includes('base')) {
    throw new InputError(
      'not_extended_block',
      `${origin} serves Base blocks, which have no state changes. Use a provider of Extended blocks, or another source.`,
    );
  }
  if (info.firstStreamableBlockNum > start) {
    throw new InputError(
      'history_missing',
      `${origin} has no block before ${info.firstStreamableBlockNum}, and the run needs block ${start}. Use another endpoint or source up to there.`,
    );
  }
  if (ids.length > 0 || name === '') return undefined;
  return `${origin} calls its chain ${name}, which is taken to be chain ${describeChain(chain.id)}.`;
}
