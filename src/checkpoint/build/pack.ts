import { isDeepStrictEqual } from 'node:util';
import type { LayerRef, Manifest } from '../../catalog/manifest.js';
import { type Codec, HEX_VALUES, JSON_VALUES, type Pack, PackWriter, readPacks } from '../../catalog/packs.js';
import { type StoredManifest, splitManifest } from '../../catalog/stored-manifest.js';
import { randomId } from '../../chain/hex.js';
import type { ProofBundle } from '../../proofs/bundle.js';
import { splitBundle } from '../../proofs/split-bundle.js';
import type { Store } from '../../store/store.js';
import { layerName } from '../layers/layer.js';
import { layersToKeep, spentLayers } from '../layers/merge-plan.js';

/** What remains to be written of a checkpoint, once its packs are stored. */
export interface Packed {
  manifest: StoredManifest;
  proofs: object;
}

/** Stores those of a checkpoint's entries, trie nodes, code and headers that the packs of `base` lack. */
export async function packCheckpoint(
  store: Store,
  verified: Omit<Manifest, 'packs'>,
  bundle: ProofBundle,
  base: Pick<Manifest, 'packs'> | undefined,
): Promise<Packed> {
  const writer = new PackWriter();
  async function stackOf<Value>(kind: keyof Manifest['packs'], values: Pack<Value>, codec: Codec<Value>) {
    const refs = base?.packs[kind] ?? [];
    const stored = await readPacks(store, refs, codec);
    const beneath = refs.flatMap(({ id }) => (stored.has(id) ? { id, pack: stored.get(id) as Pack<Value> } : []));
    // A migration that is repeated packs a checkpoint again.
    const id = layerName(
      { snapshot_id: verified.snapshot_id, number: verified.header.number },
      kind + randomId().slice(0, 8),
    );
    const { kept, fresh } = planPack(beneath, values);
    writer.add(id, fresh, codec);
    return fresh.size > 0 ? [...kept, { id, rows: fresh.size }] : kept;
  }
  const [manifest, proofs] = [splitManifest(verified), splitBundle(bundle)];
  const [accounts, nodes] = await Promise.all([
    stackOf('accounts', manifest.values, JSON_VALUES),
    stackOf('proofs', proofs.pieces, HEX_VALUES),
  ]);
  await writer.write(store);
  return { manifest: { ...manifest.head, packs: { accounts, proofs: nodes } }, proofs: proofs.head };
}

/** The packs that stay beneath a new one, and the values of that: the changed ones, and those of packs that are merged into it. */
export function planPack<Value>(
  beneath: readonly { id: string; pack: Pack<Value> }[],
  values: Pack<Value>,
): { kept: LayerRef[]; fresh: Pack<Value> } {
  const held = beneath.map(({ id, pack }) => ({ id, pack, keys: [] as string[] }));
  const changed: string[] = [];
  values.forEach((value, key) => {
    let at = held.length;
    let stored: Value | undefined;
    while (stored === undefined && at > 0) stored = held[--at]?.pack.get(key);
    const holder = stored === value || isDeepStrictEqual(stored, value) ? held[at] : undefined;
    (holder?.keys ?? changed).push(key);
  });
  const used = held.filter(({ keys }) => keys.length > 0);
  const stack = used.map(({ id, keys }) => ({ id, rows: keys.length }));
  const spent = spentLayers([stack], Object.fromEntries(used.map(({ id, pack }) => [id, pack.size])));
  const keep = layersToKeep(changed.length > 0 ? [...stack, { id: '', rows: changed.length }] : stack, spent);
  const fresh = changed.concat(...used.slice(keep).map(({ keys }) => keys));
  return {
    kept: used.slice(0, keep).map(({ id, pack }) => ({ id, rows: pack.size })),
    fresh: new Map(fresh.map((key) => [key, values.get(key) as Value])),
  };
}
