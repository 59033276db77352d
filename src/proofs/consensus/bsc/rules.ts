// Parlia's rules of fast finality (BEP-126): who signs which votes, and what they prove.
import type { Hex } from '../../../chain/hex.js';
import { type Attestation, unknownRules, upgradesOf, type ValidatorSet } from './extra-data.js';

type Epoch = Pick<ValidatorSet, 'number' | 'timestamp'>;

/** Every epoch begins at a multiple of this. */
export const EPOCH_GRID = 100;

/** Any other attestation only justifies its target, which can still be replaced. */
export const finalizes = ({ source, target }: Attestation): boolean => target.number === source.number + 1;

export const quorumOf = ({ keys }: Pick<ValidatorSet, 'keys'>): number => Math.ceil((2 * keys.length) / 3);

/** Bits beyond the set do not count. */
export const votersOf = ({ voters }: Attestation, { keys }: Pick<ValidatorSet, 'keys'>): Hex[] =>
  keys.filter((_, at) => (voters >> BigInt(at)) & 1n);

/** The first block of the next epoch. A chain starts with the shortest length, and takes up a longer one at its first multiple. */
export function nextEpoch(chainId: number, epoch: Epoch): number {
  const { number } = epoch;
  const lengths = upgradesOf(chainId, epoch).flatMap(({ epochBlocks }) => epochBlocks ?? []);
  const current = number === 0 ? 0 : lengths.findLastIndex((length) => number % length === 0);
  if (current < 0) throw unknownRules(number, 'it names validators, but begins no epoch');
  return Math.min(...lengths.slice(current).map((length) => number - (number % length) + length));
}

/** The first target that the successors of `set` sign. Until then `set` goes on, into their epoch. */
export function nextSwitch(chainId: number, set: ValidatorSet): number {
  const next = nextEpoch(chainId, set);
  const delay = (Math.floor(set.keys.length / 2) + 1) * set.turnLength;
  if (next + delay > nextEpoch(chainId, { ...set, number: next }))
    throw unknownRules(set.number, 'its validators would stay for longer than the next epoch');
  return next + delay;
}

/**
 * Whether votes that are counted by an unproven set may stand for those of `trusted`. Each key must be one of `known`,
 * whose owners have proven to the chain that they hold its secret: a made-up key can cancel all others in the sum.
 */
export function speaksFor(trusted: ValidatorSet, voters: readonly Hex[], known: readonly Hex[]): boolean {
  const members = new Set(voters.filter((key) => trusted.keys.includes(key)));
  return members.size >= quorumOf(trusted) && voters.every((key) => known.includes(key));
}
