import { expect } from 'vitest';
import { toBytes } from '../../../src/chain/hex.js';
import { quantity } from '../../support/hex.mjs';
import { pageOut } from '../../support/model-chain.js';
import { oracleRoot, storageEntries } from '../../trie/tries.js';

export const isBlockOf =
  (node) =>
  async ({ number, hash }) =>
    (await node.call('eth_getBlockByNumber', quantity(number), false)).hash === hash;

/** The pages of each complete account give the node's storage root, in another library's trie. */
export async function expectStorageOf(node, store, checkpoint) {
  for (const { address } of checkpoint.accounts.filter(({ storage }) => storage === 'complete')) {
    const slots = await pageOut(store, checkpoint, address);
    const leaves = slots.map(({ hashed_slot, value }) => ({ key: toBytes(hashed_slot), value }));
    const { storageHash } = await node.call('eth_getProof', address, [], quantity(checkpoint.header.number));
    expect(await oracleRoot(storageEntries(leaves)), address).toBe(storageHash);
  }
}
