import { RefusedError } from '../chain/errors.js';
/**
 * Why a header is taken to be the chain's, weakest first: an export, one node or two said so, the user gave its hash, or
 * the validators' votes were verified.
 */
export const HEADER_TRUSTS = ['export', 'provider', 'two-providers', 'expected-hash', 'consensus'] as const;
export type HeaderTrust = (typeof HEADER_TRUSTS)[number];

const isWeaker = (trust: HeaderTrust, than: HeaderTrust): boolean =>
  HEADER_TRUSTS.indexOf(trust) < HEADER_TRUSTS.indexOf(than);

/**
 * Refuses to follow a checkpoint that two providers confirmed with one that has a single provider's word.
 * An expected hash vouches for one block only, so it sets no standard for the next. `remedy` says how to keep the trust.
 */
export function assertTrustKept(
  base: { snapshot_id: string; header_trust: HeaderTrust } | undefined,
  next: HeaderTrust,
  remedy: string,
): void {
  if (base?.header_trust !== 'two-providers' || !isWeaker(next, 'two-providers')) return;
  throw new RefusedError(
    'weaker_trust',
    `Two providers confirmed the checkpoint ${base.snapshot_id}, but the next would rest on one. ${remedy}, or give --trust-provider to go on with one.`,
  );
}
