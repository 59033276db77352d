import type { Store } from '../../store/store.js';
import type { Shares } from './layer.js';
import { type AddLeaves, writeLayer } from './layer-writer.js';
import { readEach } from './read-accounts.js';
import type { Stack } from './read-leaves.js';

/** Writes one layer that stands for each account's given layers, which lie in `source`. */
export function mergeLayers(store: Store, layer: string, source: Store, merges: readonly Stack[]): Promise<Shares> {
  const stacks = merges.flatMap((merge) => (merge.layers.length > 0 ? { ...merge, depth: 0 } : []));
  async function copy(add: AddLeaves): Promise<void> {
    for await (const [{ address }, chunks] of readEach(source, stacks)) {
      for await (const leaves of chunks) await add(address, leaves);
    }
  }
  return writeLayer(store, layer, copy, { claimsRoom: false });
}
