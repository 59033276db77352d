import { findAccount, without } from '../chain/accounts.js';
import type { Address } from '../chain/hex.js';
import type { Staged } from '../checkpoint/build/build.js';
import type { StateView } from '../state/state-view.js';
import { QUICK_CRAWL_SLOTS } from './choose-method.js';
import type { OnboardContext } from './context.js';
import { crawlFetcher } from './crawl/crawl-fetcher.js';
import { SnapFetcher } from './snap/snap-fetcher.js';
import { MethodFailed, type StorageFetcher } from './storage-fetcher.js';

/**
 * Advances a checkpoint's accounts by the trie nodes that changed. Peers give a node by its path, so they heal the large
 * accounts. The node's proofs do for the small ones, whose raw slots they can guess, and for all if the peers fail.
 */
export function refetcher(context: OnboardContext, accounts: Address[], base: StateView): StorageFetcher {
  const { peers, requireSlots } = context;
  const isLarge = (address: Address) => (findAccount(base.accounts, address)?.slot_count ?? 0) > QUICK_CRAWL_SLOTS;
  const large = peers && !requireSlots ? accounts.filter(isLarge) : [];
  if (!peers || large.length === 0) return crawlFetcher(context, accounts, base);
  const small = without(accounts, large);
  let parts: StorageFetcher[] = [new SnapFetcher(context, peers, large, base)];
  if (small.length > 0) parts.push(crawlFetcher(context, small, base));

  const fetcher: StorageFetcher = {
    async reach(bundle) {
      try {
        for (const part of parts) await part.reach(bundle);
      } catch (error) {
        if (!(error instanceof MethodFailed)) throw error;
        peers.tell(`The changed trie nodes are fetched from --rpc instead of a peer: ${error.message}.`);
        await fetcher.close(false);
        parts = [crawlFetcher(context, accounts, base)];
        await fetcher.reach(bundle);
      }
    },
    async stage(build) {
      const staged: Staged[] = [];
      for (const part of parts) staged.push(...(await part.stage(build)));
      return staged;
    },
    async close(published) {
      for (const part of parts) await part.close(published);
    },
  };
  return fetcher;
}
