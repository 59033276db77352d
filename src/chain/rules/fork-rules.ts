import { type Header, type HeaderFields, headerFields } from '../header.js';
import { type Address, type Hex, toWord } from '../hex.js';
import {
  type ChainDescription,
  DESCRIPTIONS,
  MARKER_CODE,
  type NativeCode,
  type Quirks,
  type Upgrade,
} from './descriptions.js';
import {
  BLS12_ADDRESS,
  EARLY_P256,
  FORKS,
  type Fork,
  isFork,
  P256_ADDRESS,
  type Precompiles,
  reaches,
  standardPrecompiles,
} from './forks.js';
import {
  descriptionOf,
  evmAfter,
  LAST_KNOWN_FORK_TIME,
  type NodeFork,
  nodeForkAt,
  ownerOfUpgrade,
  parseFork,
  upgradesAt,
} from './schedule.js';

/** All that a block's rules are worked out from. Only the header is proven. */
export interface RuleSources {
  readonly chainId: number;
  readonly header: Header;
  /** Null where the chain has no Cancun, and undefined where that is not known. */
  readonly cancunTime: number | null | undefined;
  /** What the user gave as `--fork`. */
  readonly fork?: string;
  /** What the node's eth_config said when the proofs were captured. */
  readonly nodeForks?: readonly NodeFork[];
}

/** One way in which a block may execute, as plain data. */
export interface Rules {
  chainId: number;
  header: HeaderFields;
  /** The value of `--fork` that chooses these rules. */
  name: string;
  fork: Fork;
  precompiles: Precompiles;
  native: NativeCode[];
  /** Precompiles of which nothing is known but that the node lists them. They are warm, and may have code. */
  listedPrecompiles: Address[];
  /** Whether the chain may have more precompiles among the low addresses, and whether one may be P256VERIFY. */
  unlisted: { low: boolean; p256: boolean };
  quirks: Quirks;
  blobFraction: bigint | undefined;
}

/** The oldest rules that a block may have, and the others. A result counts only if all of them give it. */
export interface BlockRules extends Rules {
  alternatives: Rules[];
  /** False before Byzantium, and where the header and the rules disagree on Amsterdam. `fork` is then only the nearest. */
  exact: boolean;
  /** When a fork began that the node has and this release does not know, unless `--fork` stands in for it. */
  newerForkTime?: number;
}

/** Each history is the upgrades that may be in force, and the list goes from the oldest to the newest. */
type Histories = Upgrade[][];

function precompilesAfter(history: readonly Upgrade[]): Precompiles {
  const own = history.map((upgrade) => upgrade.precompiles);
  return Object.assign({}, ...own, standardPrecompiles(evmAfter(history) ?? 'byzantium'));
}

const addressesIn = (precompiles: Precompiles) => Object.keys(precompiles) as Address[];

/** A devnet may borrow a chain's id without its latest forks. A node that lacks their precompiles shows it. */
function scheduledHistories(upgrades: readonly Upgrade[], { header, nodeForks, fork }: RuleSources): Histories {
  const all = upgrades.map((_, last) => upgrades.slice(0, last + 1)).filter(evmAfter);
  if (fork !== undefined && !isFork(fork)) return all.filter((history) => history.at(-1)?.name === fork);

  const scheduled = upgradesAt(upgrades, header);
  const node = nodeForkAt(nodeForks, header.timestamp);
  const offSchedule = node !== undefined && node.activation_time !== scheduled.at(-1)?.time;
  const isListed = (history: Upgrade[]) =>
    addressesIn(precompilesAfter(history)).every((address) => node?.precompiles.includes(address));
  const listed = offSchedule ? all.slice(0, scheduled.length).findLast(isListed) : undefined;
  const possible = listed && listed.length < scheduled.length ? [listed, scheduled] : [scheduled];
  if (fork === undefined) return possible;

  // A name that all chains share leaves the chain's own later upgrades in force.
  const onFork = (history: Upgrade[]) => evmAfter(history) === fork;
  return possible.some(onFork) ? possible.filter(onFork) : all.filter(onFork).slice(-1);
}

/** The oldest and the newest fork that a header allows. Some chains take up forks without their header fields. */
function forksOfHeader(header: HeaderFields, cancunTime: RuleSources['cancunTime']): [Fork, Fork] {
  if (header.blockAccessListHash) return ['amsterdam', 'amsterdam'];
  if (header.requestsHash) return ['prague', 'osaka'];
  if (header.excessBlobGas !== undefined) return ['cancun', 'cancun'];
  if (Number(header.timestamp) >= (cancunTime ?? Infinity)) return ['cancun', 'osaka'];
  if (header.withdrawalsRoot) return ['shanghai', 'shanghai'];
  const newest = cancunTime === undefined ? 'osaka' : 'shanghai';
  if (!header.baseFeePerGas) return ['berlin', newest];
  return [header.difficulty === '0x0' ? 'paris' : 'london', newest];
}

/** Rollups had P256VERIFY long before Osaka, so it tells only beside Ethereum's blobs and no other precompile. */
function looksLikeOsaka(node: NodeFork | undefined): boolean {
  const osaka = standardPrecompiles('osaka');
  return (
    node?.blob_fraction !== undefined &&
    node.precompiles.includes(P256_ADDRESS) &&
    node.precompiles.every((address) => address in osaka)
  );
}

function inferredForks(header: HeaderFields, sources: RuleSources, described: boolean): Fork[] {
  const { fork, nodeForks, cancunTime } = sources;
  if (fork !== undefined && isFork(fork)) return [fork];
  const node = nodeForkAt(nodeForks, sources.header.timestamp);
  if (header.requestsHash && !header.blockAccessListHash && !described && looksLikeOsaka(node)) return ['osaka'];

  const [oldest, newest] = forksOfHeader(header, cancunTime);
  // What the head lacks, an earlier block lacked too.
  const lacks = (address: Address) => (node ?? nodeForks?.[0])?.precompiles.includes(address) === false;
  const limit = lacks(BLS12_ADDRESS) ? 'cancun' : lacks(P256_ADDRESS) ? 'prague' : 'osaka';
  // Paris changed only opcode 0x44, of which the header's difficulty tells.
  const later = FORKS.filter((name) => !reaches(oldest, name) && name !== 'paris');
  return [oldest, ...later.filter((name) => reaches(newest, name) && reaches(limit, name))];
}

function inferredHistories(forks: Fork[], node: NodeFork | undefined): Histories {
  const precompiles = node?.precompiles.includes(P256_ADDRESS) ? EARLY_P256 : undefined;
  const blobFraction = node?.blob_fraction === undefined ? undefined : BigInt(node.blob_fraction);
  return forks.map((evm) => [{ name: evm, evm, precompiles, blobFraction }]);
}

/** A chain that is not built in may be a devnet of one that is, by the fork it is given, or run a client that is known. */
function chainOf(header: HeaderFields, { chainId, fork }: RuleSources): ChainDescription | undefined {
  const own = descriptionOf(chainId);
  if (own?.upgrades) return own;
  const marked = ({ headerMarks }: ChainDescription) =>
    headerMarks && Object.entries(headerMarks).every(([name, value]) => header[name as keyof HeaderFields] === value);
  const like = own ?? DESCRIPTIONS.find(marked);
  const owner = fork === undefined ? undefined : ownerOfUpgrade(fork);
  return owner ? { ...like, ...owner } : like;
}

export function rulesOf(sources: RuleSources): BlockRules {
  const { chainId, nodeForks, fork } = sources;
  if (fork !== undefined) parseFork(fork, chainId);
  const header = headerFields(sources.header.rlp);
  const chain = chainOf(header, sources);
  const builtIn = descriptionOf(chainId)?.upgrades !== undefined;
  const node = nodeForkAt(nodeForks, sources.header.timestamp);
  // Without a schedule, nothing says since when the head has had its precompiles.
  const listed = (node ?? (builtIn ? undefined : nodeForks?.[0]))?.precompiles ?? [];

  const rulesAfter = (history: Upgrade[]): Rules => {
    const precompiles = precompilesAfter(history);
    return {
      chainId,
      header,
      name: history.at(-1)?.name ?? 'byzantium',
      fork: evmAfter(history) ?? 'byzantium',
      precompiles,
      native: [...history.flatMap(({ native = [] }) => native), ...(chain?.native ?? []), MARKER_CODE],
      listedPrecompiles: listed.filter((address) => !(address in precompiles)),
      unlisted: { low: !builtIn, p256: !builtIn && !nodeForks },
      quirks: chain?.quirks ?? {},
      blobFraction: history.findLast((upgrade) => upgrade.blobFraction)?.blobFraction,
    };
  };
  const [oldest = [], ...others] = chain?.upgrades
    ? scheduledHistories(chain.upgrades, sources)
    : inferredHistories(inferredForks(header, sources, chain !== undefined), node);
  const newest = others.at(-1) ?? oldest;
  // Amsterdam's fields rule out the earlier forks, even one that `--fork` names: it may date from before them.
  const fitsHeader =
    evmAfter(newest) === 'amsterdam'
      ? fork !== undefined || header.slotNumber !== undefined
      : header.blockAccessListHash === undefined;
  const knownUntil = builtIn ? (newest.at(-1)?.time ?? 0) : LAST_KNOWN_FORK_TIME;
  return {
    ...rulesAfter(oldest),
    alternatives: others.map(rulesAfter),
    exact: evmAfter(newest) !== undefined && fitsHeader,
    newerForkTime: fork === undefined && node && node.activation_time > knownUntil ? node.activation_time : undefined,
  };
}

/** What NUMBER gives. */
export function blockNumberOf({ header, quirks }: Rules): bigint {
  return quirks.parentChainBlocks ? BigInt.asUintN(64, BigInt(header.mixHash) >> 128n) : BigInt(header.number);
}

/** What opcode 0x44 gives. BSC never merged: there it is still the difficulty, and mixHash holds milliseconds. */
export function randomnessOf({ difficulty, mixHash }: HeaderFields): Hex {
  return difficulty === '0x0' ? mixHash : toWord(BigInt(difficulty));
}

/** BEP-706: the time of a BSC block in milliseconds. */
export const millisecondsOf = ({ timestamp, mixHash }: HeaderFields): bigint =>
  BigInt.asUintN(256, BigInt(timestamp) * 1000n + BigInt(mixHash));

/** EIP-1559: the base fee of a block's child, by Ethereum's parameters. */
export function baseFeeAfter({ baseFeePerGas, gasLimit, gasUsed }: HeaderFields): bigint {
  const [fee, target] = [BigInt(baseFeePerGas ?? 0), BigInt(gasLimit) / 2n];
  const excess = BigInt(gasUsed) - target;
  const change = target === 0n ? 0n : (fee * excess) / target / 8n;
  return fee + (excess > 0n && change === 0n ? 1n : change);
}

/** The fee is e to the power of excess over fraction, which past this exponent does not fit in a word. */
const MAX_BLOB_EXPONENT = 177n;

/** EIP-4844's price of blob gas. Undefined where it depends on a fraction that is not known, or cannot be right. */
export function blobBaseFee({ header, blobFraction, quirks }: Rules): bigint | undefined {
  if (quirks.parentChainBlocks) return undefined;
  const excess = BigInt(header.excessBlobGas ?? 0);
  if (excess === 0n) return 1n;
  if (blobFraction === undefined || excess > MAX_BLOB_EXPONENT * blobFraction) return undefined;
  let sum = 0n;
  for (let step = 1n, term = blobFraction; term > 0n; term = (term * excess) / (blobFraction * step++)) sum += term;
  return sum / blobFraction;
}
