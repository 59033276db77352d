import type { Address } from '../../chain/hex.js';
import type { Build, HashedWrites, Staged } from '../../checkpoint/build/build.js';
import { stageLeaves } from '../../onboard/stage-leaves.js';
import type { StorageOverlay } from '../../state/storage-overlay.js';
import { tableOf } from '../../state/storage-trie.js';

/** A smaller account is read and hashed with the others, for less than a statement of its own would cost. */
const LARGE_SLOTS = 4096;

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
  const fetched = [];
  for (const address of accounts) {
    const overlay = overlays.get(address);
    const { writes, isCleared } = overlay?.changeSince(since) ?? {};
    const hashed = overlay && writes && (await hashedWrites(overlay, since, writes));
    fetched.push({ address, inherits: !isCleared, leaves: writes?.length ? [writes] : undefined, hashed });
  }
  return { source: { kind: 'head', accounts }, accounts: await stageLeaves(build, fetched) };
}
