import { publish } from '../../src/checkpoint/build/publish.js';
import { writeLayer } from '../../src/checkpoint/layers/layer-writer.js';
import { LEAF_BYTES, writeLeaf } from '../../src/trie/leaves.js';
import { word } from './model-chain.js';

/**
 * Publishes a model chain's head with no run and no base, so that any accounts can follow any others. `partial` has the
 * proven slots of each partial account, and a slot that `isKnown` does not pass is stored only by its hash.
 */
export async function publishHead(store, chain, complete, { partial = {}, isKnown = (_slot) => true } = {}) {
  const bundle = await chain.bundle([...complete, ...Object.keys(partial)]);
  for (const account of bundle.accounts.filter(({ address }) => address in partial)) {
    const proofs = await chain.storageProofs(account.address, partial[account.address].map(word).sort());
    account.slots = new Map(proofs.map(({ key, value, proof }) => [key, { value, proof }]));
  }
  return publish(store, { bundle }, async ({ store, newLayer }) => {
    const shares = await writeLayer(store, newLayer(), async (add) => {
      for (const address of complete) {
        const entries = chain.entries(address, bundle.header.number);
        const leaves = Buffer.alloc(entries.length * LEAF_BYTES);
        for (const [at, { hashed_slot, slot, value }] of entries.entries())
          writeLeaf(leaves, at * LEAF_BYTES, hashed_slot, value, isKnown(slot) ? slot : undefined);
        await add(address, leaves);
      }
    });
    const accounts = complete.map((address) => ({
      address,
      inherits: false,
      layer: shares.get(address),
      suspects: [],
    }));
    return [{ source: { kind: 'range', requests: 0, accounts: complete }, accounts, finality: [], cancunTime: 0 }];
  });
}
