import { setImmediate as nextTurn } from 'node:timers/promises';
import { keccak_256 } from '@noble/hashes/sha3.js';
import { type Header, headerFields } from '../chain/header.js';
import { type Hash, type Hex, toQuantity } from '../chain/hex.js';
import { decodeTransaction } from '../chain/transaction.js';
import { recoverAddress } from '../evm/precompiles/signatures.js';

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
  const { baseFeePerGas = 0, number, timestamp } = headerFields(header.rlp);
  const list: object[] = [];
  for (const [index, hex] of encoded.entries()) {
    // Recovering a sender takes milliseconds, which other requests should not wait for.
    await nextTurn();
    const transaction = decodeTransaction(hex);
    if (!transaction) return undefined;
    const { signed, parity, r, s } = transaction;
    const from = recoverAddress(keccak_256(signed), parity, r, s, { lowS: false });
    if (!from) return undefined;
    const { gasPrice = 0, maxFeePerGas = gasPrice, maxPriorityFeePerGas = gasPrice } = transaction.fields;
    const [cap, bid] = [BigInt(maxFeePerGas), BigInt(baseFeePerGas) + BigInt(maxPriorityFeePerGas)];
    list.push({
      ...transaction.fields,
      blockHash: header.hash,
      blockNumber: number,
      blockTimestamp: timestamp,
      transactionIndex: toQuantity(index),
      hash: hashes[index],
      from,
      gasPrice: toQuantity(cap < bid ? cap : bid),
    });
  }
  return list;
}
