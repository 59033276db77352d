import { RefusedError } from '../chain/errors.js';

/**
 * Why a header is taken to be the chain's, weakest first: an export, one node or two said so, the user gave its hash, or
 * the validators' votes were verified.
 */
export const HEADER_TRUSTS = ['export', 'provider', 'two-providers', 'expected-hash', 'consensus'] as const;
export type HeaderTrust = (typeof HEADER_TRUSTS)[number];

const isWeaker = (trust: HeaderTrust, than: HeaderTrust): boolean =>
  HEADER_TRUSTS.indexOf(trust) < HEADER_TRUSTS.indexOf(than);

/** The kinds of trust that set a standard for the next checkpoint. Votes do so by a record in the database. */
const STANDARDS: Partial<Record<HeaderTrust, string>> = {
  'two-providers': 'Two providers confirmed',
  'expected-hash': 'An expected hash confirmed',
};

/** Refuses to follow a checkpoint that something independent confirmed with one on a single party's word. `remedy` says how to go on. */
export function assertTrustKept(
  base: { snapshot_id: string; header_trust: HeaderTrust } | undefined,
  next: HeaderTrust,
  remedy: string,
): void {
  const standard = base && STANDARDS[base.header_trust];
  if (!standard || !isWeaker(next, 'two-providers')) return;
  throw new RefusedError(
    'weaker_trust',
    `${standard} the checkpoint ${base.snapshot_id}, but the next would rest on one ${next}'s word. ${remedy}.`,
  );
}
