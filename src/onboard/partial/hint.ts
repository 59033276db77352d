import * as z from 'zod';
import { withinGrace } from '../../chain/grace.js';
import { type Address, type Hash, toAddress, toQuantity } from '../../chain/hex.js';
import { anyCaseAddressSchema, listOf, wordSchema } from '../../chain/schemas.js';
import { isUnoffered, type Rpc } from '../../net/rpc/rpc.js';

/** An account, or one of its slots. */
export interface Need {
  address: Address;
  slot?: Hash;
}

/** A longer list is no help, and a node must not make us prove whatever it likes. */
const MOST = { accounts: 200, slots: 2000 };
const GRACE_MS = 5000;

const entrySchema = z.object({
  address: anyCaseAddressSchema,
  storageKeys: listOf(wordSchema, MOST.slots),
});
const replySchema = z.object({ accessList: listOf(entrySchema, MOST.accounts) });

/** What the node says that a call reads, or nothing. It only saves round trips: each need is proven, and the call run, anyway. */
export async function hintedNeeds(rpc: Rpc, call: { from?: Address }, block: number): Promise<Need[]> {
  const ask = async (...more: object[]) =>
    replySchema.parse(await rpc.request('eth_createAccessList', [call, toQuantity(block), ...more]));
  // geth makes the sender pay for gas here, so it is given the means. Not every node takes an override.
  const answer = ask({ [call.from ?? toAddress(0)]: { balance: toQuantity(2n ** 128n) } })
    .catch((error) => (isUnoffered(error) ? undefined : ask()))
    .catch(() => undefined);
  const entries = (await withinGrace(answer, GRACE_MS))?.accessList ?? [];
  const needs = entries.flatMap(({ address, storageKeys }) => [
    { address },
    ...storageKeys.map((slot) => ({ address, slot })),
  ]);
  return needs.slice(0, MOST.slots);
}
