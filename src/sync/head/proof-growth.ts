import { findAccount } from '../../chain/accounts.js';
import type { Address, Hex } from '../../chain/hex.js';
import type { ProvenAccount } from '../../proofs/account-proof.js';

/** The objects and lists of a block, of each of its accounts, and of each slot of a partial one that has changed. */
const OBJECT_BYTES = { block: 1500, account: 330, slot: 200, node: 40 };

/**
 * What a block's proofs add to its parent's: roughly their memory, and the fewest accounts whose proofs hold all the new
 * nodes of the state trie. On a crowded chain those are nearly all accounts, and else the ones that have changed.
 */
export function proofGrowth(parent: readonly ProvenAccount[], accounts: readonly ProvenAccount[]) {
  const fresh = new Set<Hex>();
  const inner = new Set<Hex>();
  const byLastNode = new Map<Hex, Address>();
  let bytes = OBJECT_BYTES.block + accounts.length * OBJECT_BYTES.account;
  const addNew = (proof: readonly Hex[], before: readonly Hex[] | undefined): Hex[] => {
    const nodes = proof.filter((node, at) => node !== before?.[at]);
    for (const node of nodes) fresh.add(node);
    return nodes;
  };
  for (const { address, proof, slots } of accounts) {
    const before = findAccount(parent, address);
    const nodes = addNew(proof, before?.proof);
    const last = nodes.pop();
    for (const node of nodes) inner.add(node);
    if (last && !byLastNode.has(last)) byLastNode.set(last, address);
    if (!slots || slots === before?.slots) continue;
    bytes += slots.size * OBJECT_BYTES.slot;
    for (const [slot, proven] of slots) addNew(proven.proof, before?.slots?.get(slot)?.proof);
  }
  for (const node of fresh) bytes += node.length + OBJECT_BYTES.node;
  return { bytes, needed: [...byLastNode].flatMap(([node, address]) => (inner.has(node) ? [] : address)) };
}
