import type { LayerRef } from '../../catalog/manifest.js';
import { type Address, randomId } from '../../chain/hex.js';
import { claimPrunedHistory, readPrunedHistory } from '../../runner/pruned-history.js';
import { measureCapacity } from '../../store/capacity.js';
import type { Lock } from '../../store/lock.js';
import type { Store } from '../../store/store.js';
import { LEAF_BYTES } from '../../trie/leaves.js';
import { countLayerRows } from '../layers/integrity.js';
import { dropLayers, storedLayers } from '../layers/layer.js';
import { mergeLayers } from '../layers/merge-layers.js';
import { layersToKeep, spentLayers, totalRows } from '../layers/merge-plan.js';
import { PRIVATE_PREFIX } from '../prune/retention.js';
import type { Observed } from './build.js';
import { foldInterval, type Stream } from './fold.js';

/** History that a bootstrap has folded. It is unverified, and nothing reads it but the build that proves it. */
export interface PrivateState {
  accounts: { address: Address; layers: LayerRef[]; observed: Observed }[];
  streams: Stream[];
}

const newPrivateLayer = (): string => PRIVATE_PREFIX + randomId();

/** Folds a run's blocks from `first` to `last` into a private layer on top of `before`. Its cost is that of those blocks. */
export async function foldPrivately(
  store: Store,
  accounts: readonly Address[],
  before: PrivateState | undefined,
  first: number,
  last: number,
): Promise<PrivateState> {
  const earlier = new Map(before?.accounts.map((account) => [account.address, account]));
  const fold = { source: store.database, accounts, first, last, inherits: before !== undefined };
  const folded = await foldInterval(store, newPrivateLayer(), fold, (address) => earlier.get(address)?.observed);
  const streams = new Map<string, Stream>();
  for (const { source, finality } of [...(before?.streams ?? []), ...folded.streams]) {
    streams.set(`${source} ${finality}`, { source, finality });
  }
  return {
    accounts: folded.accounts.map(({ address, inherits, layer, observed }) => {
      const beneath = inherits ? (earlier.get(address)?.layers ?? []) : [];
      return { address, layers: beneath.concat(layer ?? []), observed };
    }),
    streams: [...streams.values()],
  };
}

/** Merges the private layers that have piled up, by the same rule as published ones. Without room, that waits. */
export async function mergePrivately(store: Store, state: PrivateState): Promise<PrivateState> {
  const stacks = state.accounts.map(({ layers }) => layers);
  const spent = spentLayers(stacks, await countLayerRows(store, [...new Set(stacks.flat().map(({ id }) => id))]));
  const merges = state.accounts.map(({ address, layers, observed }) => {
    const keep = layersToKeep(layers, spent);
    return { address, observed, kept: layers.slice(0, keep), layers: layers.slice(keep), inherits: keep > 0 };
  });
  const needed = totalRows(merges.flatMap(({ layers }) => layers)) * LEAF_BYTES;
  const { available_bytes, free_disk_bytes } = await measureCapacity(store);
  if (needed === 0 || needed > Math.min(available_bytes, free_disk_bytes)) return state;
  const shares = await mergeLayers(store, newPrivateLayer(), store, merges);
  const accounts = merges.map(({ address, observed, kept }) => ({
    address,
    layers: kept.concat(shares.get(address) ?? []),
    observed,
  }));
  return { ...state, accounts };
}

/** Drops the private layers that the floor does not name. The caller holds the history lock. */
export async function dropPrivateLayers(store: Store, lock: Lock): Promise<void> {
  const stored = await storedLayers(store, PRIVATE_PREFIX);
  if (stored.length === 0) return;
  await claimPrunedHistory(store, lock);
  const accounts = (await readPrunedHistory<PrivateState>(store))?.folded?.accounts ?? [];
  const named = new Set(accounts.flatMap(({ layers }) => layers.map(({ id }) => id)));
  const unnamed = stored.filter((layer) => !named.has(layer));
  await dropLayers(store, unnamed, lock);
}
