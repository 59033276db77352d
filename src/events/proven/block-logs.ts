// The logs of one block, proven complete against its header.

import * as z from 'zod';
import { UnreachableError, VerificationError } from '../../chain/errors.js';
import { type Header, headerFields } from '../../chain/header.js';
import { type Address, EMPTY_ROOT, type Hash, type Hex, toBytes, toQuantity } from '../../chain/hex.js';
import type { BlockLog } from '../../chain/logs.js';
import { type BloomBits, bloomBitsOf, encodeReceipt } from '../../chain/receipt.js';
import { bytesSchema, hashSchema, quantitySchema, whenHot } from '../../chain/schemas.js';
import { encodeIfKnown } from '../../chain/transaction.js';
import {
  isTooBig,
  isUnoffered,
  parseReply,
  type Rpc,
  RpcError,
  requestPatiently,
  smallQuantitySchema,
  wordsOf,
} from '../../net/rpc/rpc.js';
import { hashBytes } from '../../trie/kernel.js';
import { listRoot } from '../../trie/list-root.js';

/** The accounts whose logs are wanted. */
export class Emitters extends Set<Address> {
  #bits: BloomBits[] | undefined;

  /** False proves that none of them has a log under this bloom. An empty one proves nothing, as a chain may not keep them. */
  mayBeIn(bloom: Uint8Array): boolean {
    if (bloom.every((byte) => byte === 0)) return true;
    this.#bits ??= Array.from(this, bloomBitsOf);
    return this.#bits.some((bits) => bits.every(({ byte, mask }) => (bloom[byte] as number) & mask));
  }
}

const addressSchema = bytesSchema.refine((hex) => hex.length === 42, 'expected an address');
const receiptSchema = z.object({
  type: smallQuantitySchema.nullish(),
  status: quantitySchema.nullish(),
  root: bytesSchema.nullish(),
  cumulativeGasUsed: quantitySchema,
  logsBloom: bytesSchema,
  logs: z.array(z.object({ address: addressSchema, topics: z.array(hashSchema).max(4), data: bytesSchema })),
  // Of a deposit on an OP Stack chain.
  depositNonce: quantitySchema.nullish(),
  depositReceiptVersion: quantitySchema.nullish(),
});
const receiptsSchema = whenHot(z.array(receiptSchema));
const transactionsSchema = z.object({ transactions: z.array(z.record(z.string(), z.unknown())) });
const hashesSchema = z.object({ transactions: z.array(hashSchema) });

type Receipt = z.output<typeof receiptSchema>;

/** `isEarly` is for a block before Byzantium. Some nodes give both a status and a root, so only the block's root can tell. */
function encoded(receipt: Receipt, isEarly: boolean): Uint8Array {
  const { type, status, root, depositNonce, depositReceiptVersion } = receipt;
  return encodeReceipt({
    type: type ?? 0,
    outcome: isEarly ? root : status,
    paid: receipt.cumulativeGasUsed,
    bloom: toBytes(receipt.logsBloom),
    logs: receipt.logs,
    more: depositReceiptVersion == null ? [] : [depositNonce, depositReceiptVersion],
  });
}

function notServed(what: string, number: number, cause?: unknown): UnreachableError {
  return new UnreachableError(
    'missing_receipts',
    `The node does not give the ${what} of block ${number}${wordsOf(cause)}, so its logs cannot be proven. Try again. If that lasts, use a node that has them, or go on without them with --start-block ${number + 1}.`,
    { cause },
  );
}

function unproven(what: string, { number }: Header): VerificationError {
  return new VerificationError(
    'bad_receipts',
    `The node's ${what} of block ${number} do not give the root in its header, so its logs are not proven. Use another node. If each fails so, the chain has an encoding of its own, and cannot be used with --logs.`,
  );
}

/** Asks about a block that is known to exist. A refusal, and a null that stays, mean that the node does not serve it. */
export async function requestPart(rpc: Rpc, what: string, number: number, method: string, params: unknown[]) {
  const reply = await requestPatiently(rpc, method, params).catch((error) => {
    throw error instanceof RpcError ? notServed(what, number, error) : error;
  });
  if (reply === null) throw notServed(what, number);
  return reply;
}

async function requestReceipts(rpc: Rpc, { number, hash }: Header): Promise<Receipt[]> {
  const ask = (method: string, ...params: unknown[]) => requestPart(rpc, 'receipts', number, method, params);
  const reply = await ask('eth_getBlockReceipts', hash).catch(async (error: Error) => {
    if (!isUnoffered(error.cause) && !isTooBig(error.cause)) throw error;
    const { transactions } = parseReply(hashesSchema, await ask('eth_getBlockByHash', hash, false), 'block');
    return Promise.all(transactions.map((one) => ask('eth_getTransactionReceipt', one)));
  });
  const receipts = parseReply(receiptsSchema(), reply, `list of block ${number}'s receipts`);
  // A node that has dropped old receipts may answer so. The header has shown that there are some.
  if (receipts.length === 0) throw notServed('receipts', number);
  return receipts;
}

/** A receipt does not commit to its transaction's hash. The header's other root does. */
async function provenTransactions(rpc: Rpc, header: Header, root: Hex): Promise<Uint8Array[]> {
  const ask = (method: string, param: unknown) =>
    requestPart(rpc, 'transactions', header.number, method, [header.hash, param]);
  const { transactions } = parseReply(transactionsSchema, await ask('eth_getBlockByHash', true), 'block');
  const bytesOf = async (fields: Record<string, unknown>, index: number): Promise<Uint8Array> => {
    try {
      const known = encodeIfKnown(fields);
      if (known) return known;
    } catch {
      throw unproven('transactions', header);
    }
    const raw = await ask('eth_getRawTransactionByBlockHashAndIndex', toQuantity(index));
    return toBytes(parseReply(bytesSchema, raw, 'transaction'));
  };
  const all = await Promise.all(transactions.map(bytesOf));
  if (listRoot(all) !== root) throw unproven('transactions', header);
  return all;
}

/** Every log that these accounts have in the block. Each field comes from bytes that the header commits to. */
export async function proveLogs(rpc: Rpc, header: Header, emitters: Emitters): Promise<BlockLog[]> {
  const { logsBloom, receiptsRoot, transactionsRoot } = headerFields(header.rlp);
  if (receiptsRoot === EMPTY_ROOT || !emitters.mayBeIn(toBytes(logsBloom))) return [];
  const receipts = await requestReceipts(rpc, header);
  const giveRoot = (isEarly: boolean) => listRoot(receipts.map((one) => encoded(one, isEarly))) === receiptsRoot;
  if (!giveRoot(false) && !giveRoot(true)) throw unproven('receipts', header);
  const isWanted = ({ address }: { address: Hex }): boolean => emitters.has(address as Address);
  if (!receipts.some(({ logs }) => logs.some(isWanted))) return [];

  const transactions = await provenTransactions(rpc, header, transactionsRoot);
  const block = { blockNumber: header.number, blockHash: header.hash, blockTimestamp: header.timestamp };
  const found: BlockLog[] = [];
  let logIndex = 0;
  for (const [transactionIndex, { logs }] of receipts.entries()) {
    let transactionHash: Hash | undefined;
    for (const log of logs) {
      if (isWanted(log)) {
        transactionHash ??= hashBytes(transactions[transactionIndex] as Uint8Array);
        found.push({ ...block, transactionIndex, transactionHash, logIndex, ...log, address: log.address as Address });
      }
      logIndex++;
    }
  }
  return found;
}
