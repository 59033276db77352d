// Receipts as other eras and other chains have them.
import { concat, keccak256, toRlp } from 'viem';
import { describe, expect, test } from 'vitest';
import { headerFields } from '../../src/chain/header.js';
import { Emitters, proveLogs } from '../../src/events/proven/block-logs.js';
import { headersDown } from '../../src/events/proven/walk.js';
import { headerFromBlock } from '../../src/net/rpc/block-header.js';
import { openRpc } from '../../src/net/rpc/client.js';
import { logReply } from '../../src/serve/methods/logs.js';
import { callNode, mineBlock, startAnvil } from '../support/anvil.js';
import { corpusJson, corpusPath, hasCorpus } from '../support/corpus.js';
import { EMITTER, EMITTERS, logging } from '../support/emitter.mjs';
import { hasGeth, startGeth } from '../support/geth.js';
import { word } from '../support/hex.mjs';

const [A, B] = EMITTERS;
const latestOf = async (url) => headerFromBlock(await callNode(url, 'eth_getBlockByNumber', 'latest', false));

/** Proves every log of a node's chain, and gives the node's own list once that has been found equal. */
async function provenChain(url) {
  const expected = await callNode(url, 'eth_getLogs', { fromBlock: '0x0' });
  const [rpc, emitters] = [openRpc(url), new Emitters(expected.map(({ address }) => address))];
  const logs = [];
  for await (const header of headersDown(rpc, await latestOf(url), 0))
    logs.unshift(...(await proveLogs(rpc, header, emitters)));
  expect(logs.map((log) => logReply(log))).toEqual(expected);
  return expected;
}

async function emitting({ onTestFinished }, args) {
  const { url, close } = await startAnvil(args);
  onTestFinished(close);
  await callNode(url, 'anvil_setCode', A, EMITTER);
  await mineBlock(url, [logging(A, [1])]);
  return url;
}

describe('proven logs', () => {
  test.skipIf(!hasGeth || !hasCorpus)("are geth's under every fork since Homestead", async (context) => {
    const imported = { genesis: corpusPath('hive-chain/genesis.json'), blocks: corpusPath('hive-chain/chain.rlp') };
    const geth = await startGeth({ imported });
    context.onTestFinished(geth.close);
    const [first] = await provenChain(geth.url);
    expect(Number(first.blockNumber)).toBeLessThan(corpusJson('hive-chain/genesis.json').config.byzantiumBlock);
  });

  test("are anvil's for a deposit on an OP Stack chain", async (context) => {
    const url = await emitting(context, ['--optimism']);
    const deposit = concat(['0x7e', toRlp([word(1), B, A, '0x', '0x', '0x0f4240', '0x', logging(A, [2]).data])]);
    await callNode(url, 'eth_sendRawTransactionSync', deposit);
    expect((await provenChain(url)).at(-1).transactionHash).toBe(keccak256(deposit));
  });

  test('are found on a chain whose headers leave the bloom empty', async (context) => {
    const url = await emitting(context, []);
    const header = await latestOf(url);
    const rlp = header.rlp.replace(headerFields(header.rlp).logsBloom.slice(2), '00'.repeat(256));
    const logs = await proveLogs(openRpc(url), { ...header, rlp }, new Emitters([A]));
    expect(logs.map(({ topics }) => topics)).toEqual([[word(1)], []]);
  });
});
