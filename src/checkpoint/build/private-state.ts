import { randomBytes } from 'node:crypto';
import type { LayerRef } from '../../catalog/manifest.js';
import type { Address } from '../../chain/hex.js';
import { claimFloor } from '../../runner/floor.js';
import { readFloor } from '../../runner/history.js';
import { measureCapacity } from '../../store/capacity.js';
import type { Lock } from '../../store/lock.js';
import type { Store } from '../../store/store.js';
import { LEAF_BYTES } from '../../trie/leaves.js';
import { countLayerRows } from '../layers/integrity.js';
import { dropLayers, foldBlocks, layerShares, mergeLayers, storedLayers } from '../layers/layer.js';
import { layersToKeep, mostlyDeadLayers, totalRows } from '../layers/merge-plan.js';
import { PRIVATE_PREFIX } from '../prune/retention.js';
import type { Observed } from './build.js';
import { observedAfter, readObservations, type Stream, wasDeleted } from './observations.js';

/** History that a bootstrap has folded. It is unverified, and nothing reads it but the build that proves it. */
export interface PrivateState {
  accounts: { address: Address; layers: LayerRef[]; observed: Observed }[];
  streams: Stream[];
}

const newPrivateLayer = (): string => PRIVATE_PREFIX + randomBytes(16).toString('hex');

/** Folds the blocks from `first` to `last` into a private layer on top of `before`. Its cost is that of those blocks. */
export async function foldPrivately(
  store: Store,
  accounts: readonly Address[],
  before: PrivateState | undefined,
  first: number,
  last: number,
): Promise<PrivateState> {
  const layer = newPrivateLayer();
  await foldBlocks(store, layer, { source: store.database, accounts, first, last, inherits: before !== undefined });
  const [observations, shares] = await Promise.all([readObservations(store, first, last), layerShares(store, layer)]);
  const earlier = new Map(before?.accounts.map((account) => [account.address, account]));
  const streams = [...(before?.streams ?? []), ...observations.streams];
  return {
    accounts: accounts.map((address) => {
      const share = shares.get(address);
      const beneath = wasDeleted(observations, address) ? [] : (earlier.get(address)?.layers ?? []);
      const observed = observedAfter(observations, address, earlier.get(address)?.observed);
      return { address, layers: share ? [...beneath, share] : beneath, observed };
    }),
    streams: [
      ...new Map(streams.map(({ source, finality }) => [`${source} ${finality}`, { source, finality }])).values(),
    ],
  };
}

/** Merges the private layers that have piled up, by the same rule as published ones. Without room, that waits. */
export async function mergePrivately(store: Store, state: PrivateState): Promise<PrivateState> {
  const stacks = state.accounts.map(({ layers }) => layers);
  const dead = mostlyDeadLayers(stacks, await countLayerRows(store, [...new Set(stacks.flat().map(({ id }) => id))]));
  const plans = state.accounts.map((account) => ({ account, keep: layersToKeep(account.layers, dead) }));
  const merges = plans.map(({ account, keep }) => ({
    ...account,
    layers: account.layers.slice(keep),
    inherits: keep > 0,
  }));
  const needed = totalRows(merges.flatMap(({ layers }) => layers)) * LEAF_BYTES;
  const { available_bytes, free_disk_bytes } = await measureCapacity(store);
  if (needed === 0 || needed > Math.min(available_bytes, free_disk_bytes)) return state;
  const layer = newPrivateLayer();
  await mergeLayers(
    store,
    layer,
    store.database,
    merges.filter(({ layers }) => layers.length > 0),
  );
  const shares = await layerShares(store, layer);
  const accounts = plans.map(({ account, keep }) => {
    const share = shares.get(account.address);
    return { ...account, layers: [...account.layers.slice(0, keep), ...(share ? [share] : [])] };
  });
  return { ...state, accounts };
}

/** Drops the private layers that the floor does not name. The caller holds the history lock. */
export async function dropPrivateLayers(store: Store, lock: Lock): Promise<void> {
  const stored = (await storedLayers(store)).filter((layer) => layer.startsWith(PRIVATE_PREFIX));
  if (stored.length === 0) return;
  await claimFloor(store, lock);
  const accounts = (await readFloor<PrivateState>(store))?.folded?.accounts ?? [];
  const named = new Set(accounts.flatMap(({ layers }) => layers.map(({ id }) => id)));
  await dropLayers(
    store,
    stored.filter((layer) => !named.has(layer)),
    lock,
  );
}
