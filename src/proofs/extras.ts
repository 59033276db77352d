import * as z from 'zod';
import type { Hash } from '../chain/hex.js';
import { addressSchema, bytesSchema, hashSchema, listOf } from '../chain/schemas.js';
import { type ProvenAccount, type ProvenSlot, proveAccount, proveSlots, withCode } from './account-proof.js';
import { NodeSet } from './node-set.js';

/** An account of which only the leaf, the code and perhaps some slots are proven. */
export interface ExtraAccount {
  account: ProvenAccount;
  slots: Map<Hash, ProvenSlot>;
}

const MAX = { accounts: 256, slots: 1024, nodes: 20_000 };

export const extrasSchema = z.object({
  accounts: listOf(
    z.object({ address: addressSchema, code: bytesSchema, slots: listOf(hashSchema, MAX.slots) }),
    MAX.accounts,
  ),
  nodes: listOf(bytesSchema, MAX.nodes),
});

type ExtrasJson = z.output<typeof extrasSchema>;

/** The stored form holds no values, only the nodes that prove them, each once. */
export function encodeExtras(extras: readonly ExtraAccount[]): ExtrasJson {
  const proven = extras.flatMap(({ account, slots }) => [account, ...slots.values()]);
  return {
    accounts: extras.map(({ account: { address, code }, slots }) => ({ address, code, slots: [...slots.keys()] })),
    nodes: [...new Set(proven.flatMap(({ proof }) => proof))],
  };
}

export function verifyExtras(stateRoot: Hash, stored: ExtrasJson): ExtraAccount[] {
  const nodes = new NodeSet(stored.nodes);
  return stored.accounts.map(({ address, code, slots }) => {
    const account = withCode(proveAccount(stateRoot, address, nodes), code);
    return { account, slots: proveSlots(account, slots, nodes) };
  });
}
