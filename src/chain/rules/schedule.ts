// Questions about the chains' descriptions.

import { InputError } from '../errors.js';
import { type Address, quote } from '../hex.js';
import { type ChainDescription, DESCRIPTIONS, ETHEREUM, type SystemAccount, type Upgrade } from './descriptions.js';
import { FORKS, type Fork, isFork } from './forks.js';

export const descriptionOf = (chainId: number): ChainDescription | undefined =>
  DESCRIPTIONS.find(({ id }) => id === chainId);

/** The Unix time at which a chain that is built in took up one of the timed forks. */
export const forkTimeOf = (chainId: number, fork: Fork): number | undefined =>
  descriptionOf(chainId)?.upgrades?.find(({ evm }) => evm === fork)?.time;

export function upgradesAt(upgrades: readonly Upgrade[], at: { number: number; timestamp: number }): Upgrade[] {
  const begun = ({ block = Infinity, time = Infinity }: Upgrade) => block <= at.number || time <= at.timestamp;
  return upgrades.slice(0, upgrades.findLastIndex(begun) + 1);
}

/** The EVM after these upgrades, unless it is older than Byzantium. */
export const evmAfter = (upgrades: readonly Upgrade[]): Fork | undefined => upgrades.findLast(({ evm }) => evm)?.evm;

/** Of every fork, past or planned. A chain that is not built in is taken to make Ethereum's system calls. */
export function systemAccountsOf(chainId: number): SystemAccount[] {
  return (descriptionOf(chainId)?.upgrades ?? ETHEREUM.upgrades).flatMap((upgrade) => upgrade.systemAccounts ?? []);
}

const ALL_UPGRADES = DESCRIPTIONS.flatMap(({ upgrades = [] }) => upgrades);

/** The time of the last fork that this release has heard of, on any chain. */
export const LAST_KNOWN_FORK_TIME = Math.max(...ALL_UPGRADES.map(({ time = 0 }) => time));

/** The names that `--fork` takes on a chain. One that is not built in may be a devnet of any that is. */
function forkNames(chainId?: number): string[] {
  const own = chainId === undefined ? undefined : descriptionOf(chainId)?.upgrades;
  return [...new Set([...(own ? [] : FORKS), ...(own ?? ALL_UPGRADES).flatMap(({ name, evm = name }) => [evm, name])])];
}

/** Checks the name of a fork: against one chain's, once that is known. */
export function parseFork(text: string, chainId?: number): string {
  const [name, names] = [String(text).trim().toLowerCase(), forkNames(chainId)];
  if (names.includes(name)) return name;
  const where = chainId === undefined ? '' : ` on chain ${chainId}`;
  throw new InputError(
    'bad_fork',
    `Local calls know no fork ${quote(String(text))}${where}. Give --fork one of ${names.join(', ')}.`,
  );
}

/** The chain that has an upgrade of this name, unless it is a name that all chains share. */
export const ownerOfUpgrade = (name: string): ChainDescription | undefined =>
  isFork(name) ? undefined : DESCRIPTIONS.find(({ upgrades }) => upgrades?.some((upgrade) => upgrade.name === name));

/** A fork as a node's eth_config describes it. */
export interface NodeFork {
  /** 0 for a fork that the chain has had from its genesis. */
  activation_time: number;
  precompiles: Address[];
  blob_fraction?: number;
}

/** The one of a node's forks that a block belongs to. A block from before the head's fork has none. */
export const nodeForkAt = (forks: readonly NodeFork[] | undefined, timestamp: number): NodeFork | undefined =>
  forks?.findLast((fork) => fork.activation_time <= timestamp);
