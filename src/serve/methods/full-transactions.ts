import { setImmediate as nextTurn } from 'node:timers/promises';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { type Header, headerFields } from '../../chain/header.js';
import type { Hash, Hex } from '../../chain/hex.js';
import { decodeTransaction, minedFields } from '../../chain/transaction.js';
import { recoverAddress } from '../../evm/precompiles/signatures.js';

const lists = new WeakMap<readonly Hex[], Promise<object[] | undefined>>();

/** A block's transactions as geth spells them. Undefined if one is of an unknown type, or has no sender. */
export function fullTransactions(
  header: Header,
  encoded: readonly Hex[],
  hashes: Hash[],
): Promise<object[] | undefined> {
  const list = lists.get(encoded) ?? spellOut(header, encoded, hashes);
  lists.set(encoded, list);
  return list;
}

async function spellOut(header: Header, encoded: readonly Hex[], hashes: Hash[]): Promise<object[] | undefined> {
  const block = headerFields(header.rlp);
  const list: object[] = [];
  for (const [index, hex] of encoded.entries()) {
    // Recovering a sender takes milliseconds, which other requests should not wait for.
    await nextTurn();
    const transaction = decodeTransaction(hex);
    if (!transaction) return undefined;
    const { signed, parity, r, s } = transaction;
    const from = recoverAddress(keccak_256(signed), parity, r, s, { lowS: false });
    if (!from) return undefined;
    list.push({ ...minedFields(transaction.fields, block, index), blockHash: header.hash, hash: hashes[index], from });
  }
  return list;
}
