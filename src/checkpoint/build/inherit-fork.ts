import type { Manifest } from '../../catalog/manifest.js';
import { descriptionOf, nodeForkAt, upgradesAt } from '../../chain/rules/schedule.js';
import type { ProofBundle } from '../../proofs/bundle.js';

/** The bundle, with the fork that its base was told, unless it has its own or the chain has forked since. */
export function inheritFork(bundle: ProofBundle, base: Manifest | undefined): ProofBundle {
  if (bundle.fork !== undefined || base?.fork === undefined) return bundle;
  const upgrades = descriptionOf(bundle.chainId)?.upgrades ?? [];
  const forked =
    upgradesAt(upgrades, bundle.header).length > upgradesAt(upgrades, base.header).length ||
    (nodeForkAt(bundle.nodeForks, bundle.header.timestamp)?.activation_time ?? 0) > base.header.timestamp;
  return forked ? bundle : { ...bundle, fork: base.fork };
}
