// What the light client believes, and how that begins at the user's block.
import { wrongChain } from '../../../chain/chains.js';
import { RefusedError, UnreachableError } from '../../../chain/errors.js';
import type { Header } from '../../../chain/header.js';
import type { Hash, Hex } from '../../../chain/hex.js';
import type { Progress } from '../../../chain/progress.js';
import { readExtraData, unknownRules, type ValidatorSet } from './extra-data.js';
import type { NodeHeaders } from './node-headers.js';
import { nextEpoch, nextSwitch } from './rules.js';
import { sealedFor } from './seal.js';

/** Stake unbonds in 7 days, and governance may shorten that to 3. Validators who have left can sign anything for free. */
const TRUSTING_DAYS = 3;
/** Several times the candidates who take turns in mainnet's sets. */
const MOST_KNOWN_KEYS = 128;
/** Twice the longest epoch. */
const LONGEST_WALK = 2000;

/** This is stored, so its fields stay. */
export interface TrustedSet {
  set: ValidatorSet;
  /** The set signs the votes that finalize this block and later ones, up to its switch. */
  floor: number;
  /** The time of the newest header that is trusted or proven. */
  time: number;
  /** The keys of this set and of earlier proven ones, newest first. */
  known: Hex[];
}

export function withSet(earlier: Pick<TrustedSet, 'known' | 'time'>, set: ValidatorSet, floor: number): TrustedSet {
  const known = [...new Set([...set.keys, ...earlier.known])].slice(0, MOST_KNOWN_KEYS);
  return { set, floor, time: Math.max(earlier.time, set.timestamp), known };
}

export function assertRecent(time: number, what: string): void {
  if (Date.now() / 1000 - time <= TRUSTING_DAYS * 86_400) return;
  throw new RefusedError(
    'trust_expired',
    `${what} is from ${new Date(time * 1000).toISOString()}, and its validators are trusted for only ${TRUSTING_DAYS} days. Give --trusted-hash with a recent block, from a source that you trust.`,
  );
}

/**
 * Follows parent hashes from the trusted block back to its epoch's first header. When that set began to sign depends on
 * the set before, so the walk goes on to that one too, unless the `wanted` block lies in a later epoch.
 */
export async function trustFrom(
  { chainId, trustedHash, progress }: { chainId: number; trustedHash: Hash; progress: Progress },
  node: NodeHeaders,
  wanted: number,
): Promise<TrustedSet> {
  const trusted = await node.withHash(trustedHash);
  if (!trusted) {
    throw new UnreachableError(
      'missing_block',
      `The node does not have the trusted block ${trustedHash}. Give --trusted-hash with the hash of a recent block of the node's chain.`,
    );
  }
  const sealed = sealedFor(trusted) ?? chainId;
  if (sealed !== chainId)
    throw wrongChain('The node claims', chainId, 'the trusted block is of chain', sealed, 'Use another node.');
  assertRecent(trusted.timestamp, `The trusted block ${trusted.number}`);

  const ancestors = node.before(trusted);
  const nearestSet = async (start?: Header): Promise<ValidatorSet> => {
    for (let header = start; ; header = undefined) {
      header ??= (await ancestors.next()).value as Header | undefined;
      const done = trusted.number - (header?.number ?? 0);
      if (!header || done > LONGEST_WALK) throw unknownRules(trusted.number, 'no header before it names validators');
      progress.step({ task: 'Reading the trusted validators', unit: 'headers', done });
      const { set } = readExtraData(chainId, header);
      if (set) return set;
    }
  };
  const start = { known: [], time: trusted.timestamp };
  const set = await nearestSet(trusted);
  const next = nextEpoch(chainId, set);
  if (next <= trusted.number) throw unknownRules(next, 'it begins an epoch, but names no validators');
  if (set.number === 0) return withSet(start, set, trusted.number);
  if (wanted >= next) return withSet(start, set, next - 1);
  const before = withSet(start, await nearestSet(), trusted.number);
  if (nextEpoch(chainId, before.set) !== set.number) throw unknownRules(set.number, 'its epoch begins out of turn');
  return trusted.number + 1 < nextSwitch(chainId, before.set) ? before : withSet(before, set, trusted.number);
}
