// A refetch of a large account can take hours, during which a server answers from its last checkpoint. This says so in time.
import ms from 'ms';
import { addressesOf, findAccount, listAddresses } from '../../chain/accounts.js';
import { getOrAdd } from '../../chain/collections.js';
import { figure } from '../../chain/figures.js';
import type { Address } from '../../chain/hex.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import type { StateView } from '../../state/state-view.js';
import { LARGEST_CRAWL_SLOTS } from '../choose-method.js';
import { type CrawlContext, refetchAdvice } from './crawler.js';

/** A refetch that keeps a publication waiting for longer counts as trouble. */
const BLOCKED_MS = 30_000;
const EXAMPLE_SLOTS = 1000;
/** On one core, as bench/crawl.mjs measures it. */
const HASHES_PER_MS = 4400;

const told = new WeakMap<CrawlContext, Set<Address>>();

/** Gives the cost once for each large account that has changed, and reports a long wait until the timer is cleared. */
export function watchRefetch(
  context: CrawlContext,
  accounts: readonly Address[],
  base: Pick<StateView, 'accounts' | 'header'>,
  bundle: Pick<ProofBundle, 'accounts'>,
): NodeJS.Timeout | undefined {
  const large = accounts
    .flatMap((address) => findAccount(base.accounts, address) ?? [])
    .filter(({ slot_count }) => slot_count > LARGEST_CRAWL_SLOTS)
    .filter(({ address, storage_root }) => findAccount(bundle.accounts, address)?.storageRoot !== storage_root);
  if (large.length === 0) return undefined;
  const [addresses, slots] = [addressesOf(large), Math.max(...large.map(({ slot_count }) => slot_count))];
  // Of all pairs of an old key and a new one the closest sets the cost, and its leaves lie one nibble below what they share.
  const hashes = 16 * slots * EXAMPLE_SLOTS;
  const message = [
    `No traces cover the changes to ${listAddresses(addresses)} since block ${base.header.number}, so each new slot must be searched for.`,
    `Among ${figure(slots)} slots, ${figure(EXAMPLE_SLOTS)} new ones take about ${figure(hashes, 2)} hashes, or ${ms(hashes / HASHES_PER_MS, { long: true })} of one core.`,
    `All accounts stay at block ${base.header.number} meanwhile. To spare the search, give ${refetchAdvice(context, addresses)}.`,
  ].join(' ');
  const known = getOrAdd(told, context, () => new Set());
  if (addresses.some((address) => !known.has(address))) context.progress.note(message);
  for (const address of addresses) known.add(address);
  return setInterval(() => context.progress.blocked?.(message), BLOCKED_MS).unref();
}
