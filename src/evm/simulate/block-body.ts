// A simulated block's transactions, receipts and withdrawals, and the fields of its header that commit to them.
import { RLP } from '@ethereumjs/rlp';
import { type Hash, type Hex, keccak, toBytes, toHex, toQuantity } from '../../chain/hex.js';
import { BLOOM_BYTES, bloomBitsOf, encodeReceipt } from '../../chain/receipt.js';
import type { Rules } from '../../chain/rules/fork-rules.js';
import { decodeTransaction, encodeTransaction, minedFields } from '../../chain/transaction.js';
import { listRoot } from '../../trie/list-root.js';
import type { Log } from '../transaction.js';
import type { Withdrawal } from './block-overrides.js';
import type { PlannedCall } from './block-plan.js';

/** The transaction type of EIP-2718 that geth gives a call. */
function typeOf({ hasGasPrice, accessList, authorizations, blobHashes }: PlannedCall): number {
  if (hasGasPrice) return accessList ? 1 : 0;
  return authorizations ? 4 : blobHashes ? 3 : 2;
}

/** A call as a transaction whose signature is zeros. */
function encodeCall(call: PlannedCall, chainId: number): Hex {
  return encodeTransaction({
    ...call,
    type: typeOf(call),
    chainId,
    gasPrice: call.feeCap,
    maxFeePerGas: call.feeCap,
    maxPriorityFeePerGas: call.tip,
    input: call.data,
    accessList: call.accessList ?? [],
    maxFeePerBlobGas: call.blobFeeCap ?? 0,
    blobVersionedHashes: call.blobHashes,
    authorizationList: call.authorizations,
    v: 0,
    r: 0,
    s: 0,
  });
}

export class BlockBody {
  readonly #rules: Rules;
  readonly #isFull: boolean;
  /** Undefined once a sender's nonce is not known. */
  #transactions: { encoded: Buffer; shown: Hash | object }[] | undefined = [];
  readonly #receipts: Uint8Array[] = [];
  #bloom: Uint8Array = new Uint8Array(BLOOM_BYTES);

  /** `isFull` asks for whole transactions in place of their hashes. */
  constructor(rules: Rules, isFull: boolean) {
    this.#rules = rules;
    this.#isFull = isFull;
  }

  /** Gives the transaction's hash, if the call has a nonce. `paid` is the gas of the block's receipts so far. */
  add(
    call: PlannedCall,
    { succeeded, paid, logs }: { succeeded: boolean; paid: bigint; logs: Log[] },
  ): Hash | undefined {
    const index = this.#receipts.length;
    const bloom = Buffer.alloc(BLOOM_BYTES);
    const items = new Set(logs.flatMap(({ address, topics }) => [address, ...topics]));
    for (const { byte, mask } of [...items].flatMap(bloomBitsOf)) bloom[byte] = (bloom[byte] as number) | mask;
    this.#bloom = this.#bloom.map((byte, at) => byte | (bloom[at] as number));
    this.#receipts.push(encodeReceipt({ type: typeOf(call), outcome: Number(succeeded), paid, bloom, logs }));
    if (call.nonce === undefined) {
      this.#transactions = undefined;
      return undefined;
    }
    const hex = encodeCall(call, this.#rules.chainId);
    const encoded = toBytes(hex);
    const hash = keccak(encoded);
    this.#transactions?.push({ encoded, shown: this.#isFull ? { ...this.#spell(call, hex, index), hash } : hash });
    return hash;
  }

  fields(withdrawals: Withdrawal[]): object {
    const transactions = this.#transactions;
    const encode = ({ index, validatorIndex, address, amount }: Withdrawal) =>
      RLP.encode([index, validatorIndex, address, amount]);
    return {
      logsBloom: toHex(this.#bloom),
      receiptsRoot: listRoot(this.#receipts),
      ...(transactions && {
        transactionsRoot: listRoot(transactions.map(({ encoded }) => encoded)),
        transactions: transactions.map(({ shown }) => shown),
      }),
      ...(this.#rules.header.withdrawalsRoot && {
        withdrawalsRoot: listRoot(withdrawals.map(encode)),
        withdrawals: withdrawals.map(({ index, validatorIndex, address, amount }) => ({
          index: toQuantity(index),
          validatorIndex: toQuantity(validatorIndex),
          address,
          amount: toQuantity(amount),
        })),
      }),
    };
  }

  #spell({ from }: PlannedCall, encoded: Hex, index: number): object {
    return { ...minedFields(decodeTransaction(encoded)?.fields ?? {}, this.#rules.header, index), from };
  }
}
