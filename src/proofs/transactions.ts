// A block's transactions. They are kept whole, because their hashes alone do not rebuild the header's root.

import { setImmediate as nextTurn } from 'node:timers/promises';
import * as z from 'zod';
import { withinGrace } from '../chain/grace.js';
import { type Header, headerFields } from '../chain/header.js';
import { byteLength, EMPTY_ROOT, type Hex, toBytes } from '../chain/hex.js';
import { listOf } from '../chain/schemas.js';
import { encodeTransaction } from '../chain/transaction.js';
import type { Rpc } from '../net/rpc/rpc.js';
import { listRoot } from '../trie/list-root.js';
import { alteredBundle } from './altered.js';

export const MAX_TRANSACTIONS = 20_000;
const MAX_BYTES = 2 * 2 ** 20;
/** How long a capture that has all else waits for the transactions. */
const GRACE_MS = 2000;

const blockSchema = z.object({ transactions: listOf(z.record(z.string(), z.unknown()), MAX_TRANSACTIONS) });

/** Requests cannot be withdrawn, so a client whose last one hangs is not asked again. */
const asking = new WeakSet<Rpc>();

/** `what` opens the error: "The proofs file x.json". */
export function assertTransactions(header: Header, transactions: readonly Hex[], what: string): void {
  if (listRoot(transactions.map(toBytes)) === headerFields(header.rlp).transactionsRoot) return;
  throw alteredBundle(what, `its transactions are not those of block ${header.number}`);
}

/** The transactions, if the node gives ones that rebuild the header's root. It never fails. */
export async function requestTransactions(rpc: Rpc, header: Header): Promise<Hex[] | undefined> {
  asking.add(rpc);
  try {
    const block = blockSchema.parse(await rpc.request('eth_getBlockByHash', [header.hash, true]));
    const transactions = block.transactions.map(encodeTransaction);
    if (transactions.reduce((bytes, hex) => bytes + byteLength(hex), 0) > MAX_BYTES) return undefined;
    assertTransactions(header, transactions, "The node's block");
    return transactions;
  } catch {
    return undefined;
  } finally {
    asking.delete(rpc);
  }
}

/**
 * Asks the node for a block's transactions. The function that it gives collects them if they have come and rebuild the
 * header's root, and never fails. With `isUrgent` it does not wait for them either.
 */
export async function askForTransactions(
  rpc: Rpc,
  header: Header,
  isUrgent = false,
): Promise<() => Promise<Hex[] | undefined>> {
  if (asking.has(rpc) || headerFields(header.rlp).transactionsRoot === EMPTY_ROOT) return async () => undefined;
  const answer = requestTransactions(rpc, header);
  // The request leaves now, so that it shares no batch with later ones that it could hold up.
  await nextTurn();
  return () => withinGrace(answer, isUrgent ? 0 : GRACE_MS);
}
