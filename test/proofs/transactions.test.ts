import { readFileSync } from 'node:fs';
import { RLP } from '@ethereumjs/rlp';
import { recoverTransactionAddress } from 'viem';
import { describe, expect, test } from 'vitest';
import { decodeHeader, headerFields } from '../../src/chain/header.js';
import { keccak, toBytes, toHex } from '../../src/chain/hex.js';
import { decodeTransaction, encodeTransaction } from '../../src/chain/transaction.js';
import { headerFromBlock } from '../../src/net/rpc/block-header.js';
import { askForTransactions } from '../../src/proofs/transactions.js';
import { feeHistory } from '../../src/serve/methods/fee-history.js';
import { fullTransactions } from '../../src/serve/methods/full-transactions.js';
import { listRoot } from '../../src/trie/list-root.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';

function hiveBlocks() {
  const blocks = [];
  for (let rest = readFileSync(corpusPath('hive-chain/chain.rlp')); rest.length > 0; ) {
    const { data, remainder } = RLP.decode(rest, true);
    const [header, body] = data;
    const transactions = body.map((item) => toHex(Array.isArray(item) ? RLP.encode(item) : item));
    blocks.push({ header: decodeHeader(toHex(RLP.encode(header))), transactions });
    rest = Buffer.from(remainder);
  }
  return blocks;
}

describe.skipIf(!hasCorpus)('real blocks', () => {
  test('transactions of every type rebuild their roots, and survive their JSON form', () => {
    const types = new Set();
    for (const { header, transactions } of hiveBlocks()) {
      expect(listRoot(transactions.map(toBytes))).toBe(headerFields(header.rlp).transactionsRoot);
      for (const encoded of transactions) {
        const { fields } = decodeTransaction(encoded);
        types.add(fields.type);
        expect(encodeTransaction(fields)).toBe(encoded);
      }
    }
    expect([...types].sort()).toEqual(['0x0', '0x1', '0x2', '0x3', '0x4']);
  });

  test('the sender of each kind of transaction is the one that viem recovers', async () => {
    const [{ header }] = hiveBlocks();
    const kindOf = ({ fields }) => `${fields.type} ${fields.chainId}`;
    const all = hiveBlocks().flatMap(({ transactions }) => transactions);
    const samples = [...new Map(all.map((encoded) => [kindOf(decodeTransaction(encoded)), encoded])).values()];
    expect(samples).toHaveLength(6);
    const hashes = samples.map((encoded) => keccak(toBytes(encoded)));
    const senders = await Promise.all(
      samples.map((serializedTransaction) => recoverTransactionAddress({ serializedTransaction })),
    );
    expect(await fullTransactions(header, samples, hashes)).toMatchObject(
      senders.map((from) => ({ from: from.toLowerCase() })),
    );
  });

  test("a follower does not wait for a node's transactions, nor ask again while they hang", async () => {
    const { header, transactions } = hiveBlocks().find((block) => block.transactions.length > 1);
    const answers = [];
    const rpc = { request: () => new Promise((answer) => answers.push(answer)) };
    const collect = await askForTransactions(rpc, header, true);
    expect(await collect()).toBeUndefined();
    expect(await (await askForTransactions(rpc, header, true))()).toBeUndefined();
    expect(answers).toHaveLength(1);
    answers[0]({ transactions: transactions.map((encoded) => decodeTransaction(encoded).fields) });
    expect(await collect()).toEqual(transactions);
  });

  test("the fee history ends with the child's base fee under Ethereum's rule and BSC's", async () => {
    const headers = hiveBlocks()
      .map(({ header }) => header)
      .filter(({ rlp }) => headerFields(rlp).baseFeePerGas);
    const bsc = headerFromBlock(corpusJson('bsc-headers/bsc-121294292-header.json'));
    const history = (chainId, header) =>
      feeHistory({ header, view: { chainId, header, ancestors: async () => [] } }, 5);
    expect(headers.length).toBeGreaterThan(10);
    for (const [at, header] of headers.slice(0, -1).entries()) {
      const baseFeePerGas = [header, headers[at + 1]].map(({ rlp }) => headerFields(rlp).baseFeePerGas);
      expect(await history(1, header)).toMatchObject({ oldestBlock: headerFields(header.rlp).number, baseFeePerGas });
    }
    expect(await history(56, bsc)).toMatchObject({ baseFeePerGas: ['0x0', '0x0'] });
  });
});
