import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { HISTORY } from '../../src/chain/rules/fork-reads.js';
import * as library from '../../src/index.js';
import { hasGeth, startFinalProxy, startGeth } from '../support/geth.js';
import { STORE_CODE, write } from '../support/geth-contracts.mjs';
import { address, slots } from '../support/model-chain.js';
import { testWorkspace, workspace } from '../support/workspace.js';
import { clientOf, testServer } from './client.js';

const STORE = address(0x5707e);
const accounts = [STORE, HISTORY.address];

describe.skipIf(!hasGeth)('debug_storageRangeAt, with checkpoints of blocks 1 and 2 of a geth at block 3', () => {
  const space = workspace();
  const checkpoints = space.store;
  const hashes = {};
  let [geth, proxy] = [];
  const range = (block, index, account = STORE) => ['debug_storageRangeAt', block, index, account, '0x', 4];

  beforeAll(async () => {
    geth = await startGeth({ alloc: { [STORE]: { code: STORE_CODE, storage: slots(5) } } });
    proxy = await startFinalProxy(geth.url);
    for (const number of [1, 2, 3]) {
      const writes = [10, 20].map((step) => ({ to: STORE, data: write(slots(5, 0, () => step + number)) }));
      [{ blockHash: hashes[number] }] = await geth.mine(writes);
      if (number < 3) await library.sync(checkpoints, { accounts, rpc: proxy.url, cancunTime: 0 });
    }
  });
  afterAll(() => Promise.all([proxy?.close(), geth?.close(), space.close()]));

  test("the state before a block's first transaction is geth's, also for a contract of system calls", async (context) => {
    const server = await testServer(context, { checkpoints });
    for (const account of accounts) {
      for (const [asked, number] of [
        ['0x2', 2],
        [hashes[2], 2],
        ['latest', 2],
        ['0x3', 3],
      ]) {
        const expected = await geth.call(...range(hashes[number], 0, account));
        expect(await server.call(...range(asked, 0, account))).toEqual(expected);
      }
    }
  });

  test('a state that is not held is an error, whose advice works', async (context) => {
    const server = await testServer(context, { checkpoints });
    // The index after the last transaction does not mean the end of the block.
    expect((await clientOf(geth.url).refusal(...range('0x2', 2))).message).toContain('out of range');
    for (const [block, index, reason, advised] of [
      ['0x2', 1, 'inside_block', '0x3'],
      ['0x2', 2, 'inside_block', '0x3'],
      ['0x1', 0, 'unknown_block', '0x2'],
      [hashes[1], 0, 'unknown_block', '0x2'],
      [hashes[3], 0, 'unknown_block', '0x3'],
      ['earliest', 0, 'unknown_block', '0x3'],
    ]) {
      const message = expect.stringContaining(`ask for block "${advised}" and transaction index 0`);
      expect(await server.refusal(...range(block, index))).toEqual({ code: -32000, message, data: { reason } });
    }
  });

  test('sync can take the server as its node, and dump a block whose child it holds', async (context) => {
    const { url } = await testServer(context, { checkpoints });
    const options = { accounts: [STORE], rpc: url, cancunTime: 0 };
    const [dumped, chosen] = [testWorkspace(context).store, testWorkspace(context).store];
    await library.sync(dumped, { ...options, bootstrap: 'range', confirmations: 1 });
    await library.sync(chosen, options);
    expect((await library.findCheckpoint(dumped, 'latest')).header.hash).toBe(hashes[1]);
    expect((await library.findCheckpoint(chosen, 'latest')).header.hash).toBe(hashes[2]);
  });
});
