import type { Address } from '../../chain/hex.js';
import type { Store } from '../../store/store.js';
import { type Fold, foldBlocks, layerShares } from '../layers/layer.js';
import type { Observed, StagedAccount } from './build.js';
import { observedAfter, readObservations, type Stream, wasDeleted } from './observations.js';

export interface Folded {
  accounts: (Omit<StagedAccount, 'suspects'> & { observed: Observed })[];
  streams: Stream[];
}

/** Folds an interval of blocks into a layer. `before` gives an account's fields at the start, if it has a state there. */
export async function foldInterval(
  store: Store,
  layer: string,
  fold: Fold,
  before: (address: Address) => Observed | undefined,
): Promise<Folded> {
  await foldBlocks(store, layer, fold);
  const [observations, shares] = await Promise.all([
    readObservations(store.sibling(fold.source), fold.first, fold.last),
    layerShares(store, layer),
  ]);
  const accounts = fold.accounts.map((address) => ({
    address,
    inherits: fold.inherits && !wasDeleted(observations, address),
    layer: shares.get(address),
    observed: observedAfter(observations, address, before(address)),
  }));
  return { accounts, streams: observations.streams };
}
