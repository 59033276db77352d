import type { Address } from '../../chain/hex.js';
import type { Build, HashedWrites, Staged, StagedAccount } from '../../checkpoint/build/build.js';
import { type AddLeaves, writeLayer } from '../../checkpoint/layers/layer-writer.js';
import { NOT_KEPT } from '../../onboard/crawl/crawl-fetcher.js';
import type { StorageChange, StorageOverlay } from '../../state/storage-overlay.js';
import { tableOf } from '../../state/storage-trie.js';
import { LEAF, LEAF_BYTES } from '../../trie/leaves.js';

/** A smaller account is read and hashed with the others, for less than a statement of its own would cost. */
const LARGE_SLOTS = 4096;

export function lacksSlot({ writes }: StorageChange): boolean {
  for (let at = 0; at < writes.length; at += LEAF_BYTES) if (!writes[at + LEAF.known]) return true;
  return false;
}

async function hashedWrites(overlay: StorageOverlay, since: number, writes: Buffer): Promise<HashedWrites | undefined> {
  const earlier = overlay.summary.slotCount > LARGE_SLOTS && writes.length > 0 && overlay.asOf(since);
  return earlier ? { writes, before: (await tableOf(earlier)).records, after: await tableOf(overlay) } : undefined;
}

/** Writes what the blocks after `since` have changed into a build on the checkpoint of that block. */
export async function stageOverlays(
  build: Build,
  accounts: Address[],
  overlays: ReadonlyMap<Address, StorageOverlay>,
  since: number,
): Promise<Staged> {
  const changes = new Map(accounts.map((address) => [address, overlays.get(address)?.changeSince(since)]));
  const written = [...changes].flatMap(([address, change]) => (change?.writes.length ? { address, ...change } : []));
  const fill = async (add: AddLeaves): Promise<void> => {
    for (const { address, writes } of written) await add(address, writes);
  };
  const shares = written.length > 0 ? await writeLayer(build.store, build.newLayer(), fill) : undefined;
  const staged: StagedAccount[] = [];
  for (const [address, change] of changes) {
    const hashed = change && (await hashedWrites(overlays.get(address) as StorageOverlay, since, change.writes));
    staged.push({ address, inherits: !change?.isCleared, layer: shares?.get(address), hashed, suspects: NOT_KEPT });
  }
  return { source: { kind: 'head', accounts }, accounts: staged };
}
