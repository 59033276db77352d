import type { Manifest } from '../../catalog/manifest.js';
import { RefusedError } from '../../chain/errors.js';
import { type HeaderTrust, isWeaker } from '../../proofs/trust.js';

/**
 * Refuses to follow a checkpoint that two providers confirmed with one that has a single provider's word.
 * An expected hash vouches for one block only, so it sets no standard for the next. `remedy` says how to keep the trust.
 */
export function assertTrustKept(base: Manifest | undefined, next: HeaderTrust, remedy: string): void {
  if (base?.header_trust !== 'two-providers' || !isWeaker(next, 'two-providers')) return;
  throw new RefusedError(
    'weaker_trust',
    `Two providers confirmed the checkpoint ${base.snapshot_id}, but the next would rest on one. ${remedy}, or give --trust-provider to go on with one.`,
  );
}
