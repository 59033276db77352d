import { JsonRpcProvider } from 'ethers';
import { createPublicClient, http } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import * as library from '../../src/index.js';
import { encodeBundle, verifyBundle } from '../../src/proofs/bundle.js';
import { startFaultyProxy } from '../support/anvil.js';
import { DEV_ACCOUNT, hasGeth, startFinalProxy, startGeth } from '../support/geth.js';
import { address, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';
import { quantity, testServer } from './client.js';

const accounts = [address(0xabc123)];
const [to] = accounts;

describe.skipIf(!hasGeth)('the blocks of a real geth', () => {
  const space = workspace();
  const checkpoints = space.store;
  let [geth, proxy, block, bundle] = [];

  const gethBlock = async (number, full = false) => ({
    ...(await geth.call('eth_getBlockByNumber', quantity(number), full)),
    size: '0x0',
  });

  /** A proxy that changes the blocks that have whole transactions, or else those that are asked for by number. */
  async function lyingNode(context, method, change) {
    const node = await startFaultyProxy(proxy.url, {
      [method]: (reply, [which]) => (which === 'finalized' ? reply : change(reply)),
    });
    context.onTestFinished(node.close);
    return node.url;
  }

  beforeAll(async () => {
    geth = await startGeth();
    proxy = await startFinalProxy(geth.url);
    await geth.mineEmpty(18);
    await geth.mine([{ to, value: 1 }]);
    const legacy = { gasPrice: 10n ** 10n, maxFeePerGas: undefined, maxPriorityFeePerGas: undefined };
    const accessList = [{ address: to, storageKeys: [word(0), word(1)] }];
    const authority = privateKeyToAccount(generatePrivateKey());
    const { r, s, yParity } = await authority.signAuthorization({ address: to, chainId: 0, nonce: 0 });
    const authorization = {
      address: to,
      chainId: '0x0',
      nonce: '0x0',
      yParity: quantity(yParity),
      r: quantity(BigInt(r)),
      s: quantity(BigInt(s)),
    };
    await geth.mine([
      { to, ...legacy },
      { to, ...legacy, accessList },
      { to, accessList, data: '0x0001' },
      { to, authorizationList: [authorization] },
      { data: '0x00' },
      // From index 128 on, the keys of the trie are longer.
      ...Array.from({ length: 125 }, () => ({ to, value: 1, gas: 30_000 })),
    ]);
    block = await gethBlock(await geth.head());
    await library.sync(checkpoints, { accounts, rpc: proxy.url });
    bundle = await library.captureProofs(library.openRpc(proxy.url), { accounts });
  });
  afterAll(() => Promise.all([proxy?.close(), geth?.close(), space.close()]));

  test("the block equals geth's, with hashes and with whole transactions", async (context) => {
    const server = await testServer(context, { checkpoints });
    const full = await gethBlock(Number(block.number), true);
    expect(new Set(full.transactions.map(({ type }) => type))).toEqual(new Set(['0x0', '0x1', '0x2', '0x4']));
    expect(await server.call('eth_getBlockByNumber', 'latest', false)).toEqual(block);
    expect(await server.call('eth_getBlockByHash', block.hash, true)).toEqual(full);
  });

  test('ethers and viem read the block and the fees', async (context) => {
    const { url } = await testServer(context, { checkpoints });
    const ethers = new JsonRpcProvider(url);
    context.onTestFinished(() => ethers.destroy());
    expect((await ethers.getBlock('latest')).transactions).toEqual(block.transactions);
    expect((await ethers.getBlock('latest', true)).prefetchedTransactions[0].from.toLowerCase()).toBe(DEV_ACCOUNT);
    const fees = await ethers.getFeeData();
    expect(fees.gasPrice).toBe(BigInt(block.baseFeePerGas));
    expect(fees.maxFeePerGas).toBeGreaterThan(fees.gasPrice);

    const viem = createPublicClient({ transport: http(url) });
    expect((await viem.getBlock()).transactions).toEqual(block.transactions);
    const { transactions } = await viem.getBlock({ includeTransactions: true });
    expect(transactions.map(({ hash }) => hash)).toEqual(block.transactions);
  });

  test('an ancestor has its header and no state, and an older block is an error', async (context) => {
    const server = await testServer(context, { checkpoints });
    const { transactions, ...parent } = await gethBlock(block.number - 1);
    expect(transactions).toHaveLength(1);
    expect(await server.call('eth_getBlockByNumber', parent.number, false)).toEqual(parent);
    expect(await server.call('eth_getBlockByHash', parent.hash, false)).toEqual(parent);
    for (const call of [
      ['eth_getBalance', to, parent.number],
      ['eth_getBlockByNumber', quantity(block.number - 17), false],
    ]) {
      expect((await server.refusal(...call)).data.reason).toBe('unknown_block');
    }
  });

  test("the fee history is geth's, up to the last block whose child's base fee is proven", async (context) => {
    const server = await testServer(context, { checkpoints });
    const expected = async (count, newest) => {
      const { oldestBlock, baseFeePerGas, gasUsedRatio } = await geth.call(
        'eth_feeHistory',
        quantity(count),
        quantity(newest),
        [],
      );
      return { oldestBlock, baseFeePerGas, gasUsedRatio };
    };
    expect(await server.call('eth_feeHistory', '0xa', 'latest', [20])).toEqual(await expected(10, block.number - 1));
    expect(await server.call('eth_feeHistory', 3, quantity(block.number - 2))).toEqual(
      await expected(3, block.number - 2),
    );
    expect(await server.call('eth_feeHistory', '0x400', 'latest', [])).toEqual(await expected(16, block.number - 1));
    expect((await server.refusal('eth_feeHistory', 'many', 'latest')).code).toBe(-32602);
  });

  test.for([
    ['lacks one', (reply) => ({ ...reply, transactions: reply.transactions.slice(1) })],
    [
      'changes one',
      (reply) => ({ ...reply, transactions: reply.transactions.with(3, { ...reply.transactions[3], value: '0x9' }) }),
    ],
    ['has an unknown type', (reply) => ({ ...reply, transactions: [{ ...reply.transactions[0], type: '0x7e' }] })],
    ['is null', () => null],
  ])('a capture goes on without the transactions if the reply %s', async ([, change], context) => {
    const rpc = library.openRpc(await lyingNode(context, 'eth_getBlockByHash', change));
    const { transactions, ...rest } = bundle;
    expect(transactions).toHaveLength(130);
    expect(await library.captureProofs(rpc, { accounts })).toEqual(rest);
  });

  test("a capture keeps the ancestors up to a false one, and an upstream's false one is refused", async (context) => {
    const other = await gethBlock(1);
    const falseAt = (number) => (reply) => (Number(reply.number) === number ? other : reply);
    const rpc = library.openRpc(await lyingNode(context, 'eth_getBlockByNumber', falseAt(block.number - 3)));
    expect((await library.captureProofs(rpc, { accounts })).ancestors).toEqual(bundle.ancestors.slice(0, 2));

    const upstream = await lyingNode(context, 'eth_getBlockByNumber', falseAt(2));
    const server = await testServer(context, { checkpoints, upstream });
    expect(await server.call('eth_getBlockByNumber', '0x3', false)).toMatchObject({ hash: (await gethBlock(3)).hash });
    expect((await server.refusal('eth_getBlockByNumber', '0x2', false)).data.reason).toBe('upstream_mismatch');
  });

  test('a bundle with altered transactions or ancestors is refused', () => {
    const json = encodeBundle(bundle);
    expect(verifyBundle(json, 'It')).toEqual(bundle);
    for (const list of ['transactions', 'ancestors']) {
      for (const altered of [json[list].slice(1), json[list].toReversed(), json[list].with(1, '0x00')]) {
        expect(() => verifyBundle({ ...json, [list]: altered }, 'It')).toThrow(/was altered/);
      }
    }
  });

  test('transactions that were altered in the database are not served, and fail verify', async (context) => {
    const other = workspace();
    context.onTestFinished(other.close);
    await library.sync(other.store, { accounts, rpc: proxy.url });
    await other.store.run(
      'ALTER TABLE checkpoints UPDATE proofs = replaceOne(proofs, {real:String}, {forged:String}) WHERE 1 SETTINGS mutations_sync = 1',
      { real: bundle.transactions[5], forged: bundle.transactions[6] },
    );
    const server = await testServer(context, { checkpoints: other.store });
    expect((await server.refusal('eth_getBlockByNumber', 'latest', false)).data.reason).toBe('altered_bundle');
    await expect(library.verifyCheckpoint(other.store, 'latest')).rejects.toMatchObject({ code: 'altered_bundle' });
  });
});
