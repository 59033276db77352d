import { expect, test } from 'vitest';
import { leafCache } from '../../src/state/leaf-cache.js';
import { StorageOverlay } from '../../src/state/storage-overlay.js';
import { StorageTrie } from '../../src/state/storage-trie.js';
import { LEAF_BYTES, writeLeaf } from '../../src/trie/leaves.js';
import { hashSubtrees, summarizeSubtrees } from '../../src/trie/storage-root.js';
import { address, hashedSlot, word } from '../support/model-chain.js';

test('a retired overlay leaves no older leaves in the cache, and every block still answers', async () => {
  const [account, slot] = [address(0x6100), word(3)];
  const overlays = [];
  for (let number = 1; number <= 9; number++) {
    const writes = Buffer.alloc(LEAF_BYTES);
    writeLeaf(writes, 0, hashedSlot(slot), word(number), slot);
    const { root } = summarizeSubtrees(await hashSubtrees([writes], { depth: 0, checkSlots: true }));
    overlays.push(
      await StorageOverlay.apply(account, overlays.at(-1), { number, writes, isCleared: number === 1 }, root),
    );
  }
  expect(leafCache.size).toBe(5);

  overlays.at(-1).retire();
  expect(leafCache.size).toBe(1);
  const values = await Promise.all(overlays.map((overlay) => new StorageTrie(account, overlay).valueAt(slot)));
  expect(values).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9].map(word));
});
