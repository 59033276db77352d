import { fork } from 'node:child_process';
import { once } from 'node:events';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { compileToken } from '../../scripts/demo/chain.mjs';
import { assetPath } from '../../src/disk/assets.js';
import * as library from '../../src/index.js';
import { callNode, startAnvil } from '../support/anvil.js';
import { DEV_ACCOUNT, hasGeth, runScenario, startFinalProxy, startGeth } from '../support/geth.js';
import { read, write } from '../support/geth-contracts.mjs';
import { address, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';
import { clientOf, quantity, testServer } from './client.js';

/** The first two dev accounts of both anvil and Hardhat. */
const [SENDER, RECEIVER] = ['0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266', '0x70997970c51812dc3a010c7d01b50e0d17dc79c8'];
const balanceOf = (holder) => `0x70a08231${word(holder).slice(2)}`;
const transfer = (to, amount) => `0xa9059cbb${word(to).slice(2)}${word(amount).slice(2)}`;

describe.skipIf(!hasGeth)('a checkpoint of a real geth', () => {
  const space = workspace();
  const checkpoints = space.store;
  let [geth, proxy, named, accounts, token, base] = [];

  /** Mines a transfer of 1000 to SENDER and publishes its block. */
  async function advance() {
    await geth.mine([{ to: token, data: transfer(SENDER, 1000) }]);
    const bundle = await library.captureProofs(library.openRpc(proxy.url), { accounts });
    const source = await library.openSource({ name: 'rpc', rpc: proxy.url });
    await library.ingest(checkpoints, {
      chain: geth.chain,
      accounts,
      source,
      startBlock: 0,
      stopBlock: bundle.header.number + 1,
    });
    base = (await library.createCheckpoint(checkpoints, { bundle, base })).snapshot_id;
    return bundle.header;
  }

  beforeAll(async () => {
    const [node, code] = await Promise.all([startGeth({ chainId: 56 }), compileToken()]);
    geth = node;
    proxy = await startFinalProxy(geth.url);
    ({ named } = await runScenario(geth));
    [{ contractAddress: token }] = await geth.mine([{ data: code }]);
    await geth.mine([
      { to: named.store, data: write(Array.from({ length: 400 }, (_, n) => [1000 + n, n + 1])), gas: 12_000_000 },
    ]);
    accounts = [token, ...Object.values(named)].sort();
    await advance();
  });
  afterAll(() => Promise.all([proxy?.close(), geth?.close(), space.close()]));

  test("accounts, storage, proofs, calls and the header equal geth's own", async (context) => {
    const [server, node] = [await testServer(context, { checkpoints }), clientOf(geth.url)];
    const block = await server.call('eth_blockNumber');
    const keys = ['0x0', '0x64', '0x065', word(102), word(1234), word(2n ** 256n - 1n), word(99_999)];
    const calls = [
      ['eth_chainId'],
      ...accounts.flatMap((account) => [
        ...['eth_getBalance', 'eth_getTransactionCount', 'eth_getCode'].map((method) => [method, account, block]),
        ...keys.map((key) => ['eth_getStorageAt', account, key, block]),
        ['eth_getProof', account, keys, block],
      ]),
      ['eth_call', { to: token, data: balanceOf(SENDER) }, block],
      ['eth_call', { to: token, data: '0x06fdde03' }, block],
      ['eth_call', { from: DEV_ACCOUNT, to: token, data: transfer(SENDER, 1) }, block],
      ['eth_call', { to: token, data: transfer(SENDER, 0) }, block],
      ['eth_call', { to: named.delegated, data: read(100) }, block],
      ['eth_call', { to: named.store, data: read(5) }, block, { [named.store]: { stateDiff: { [word(5)]: word(6) } } }],
    ];
    for (const call of calls) {
      expect(JSON.stringify(await server.reply(...call)), JSON.stringify(call)).toBe(
        JSON.stringify(await node.reply(...call)),
      );
    }
    const header = { ...(await node.call('eth_getBlockByNumber', block, false)), size: '0x0' };
    expect(header.transactions).toHaveLength(1);
    expect(await server.call('eth_getBlockByNumber', block, false)).toEqual(header);
    expect(await server.call('eth_getBlockByHash', header.hash, false)).toEqual(header);
    expect(await server.call('net_version')).toBe('56');
    expect(await server.call('eth_gasPrice')).toBe(header.baseFeePerGas);
  });

  test('an upstream proves what the checkpoint lacks', async (context) => {
    const [alone, server] = await Promise.all(
      [{}, { upstream: geth.url }].map((more) => testServer(context, { checkpoints, ...more })),
    );
    const call = ['eth_getProof', address(0xdead01), ['0x1'], await server.call('eth_blockNumber')];
    expect((await alone.refusal(...call)).data.reason).toBe('untracked_account');
    expect(await server.call(...call)).toEqual(await geth.call(...call));
  });

  /** Uses the token on a fork and mines 200 blocks, while the fork's checkpoint is left behind and others are pruned. */
  async function exercise(server, call) {
    const start = Number(await call('eth_blockNumber'));
    const balance = async (holder) => BigInt(await call('eth_call', { to: token, data: balanceOf(holder) }, 'latest'));
    const before = BigInt(await geth.call('eth_call', { to: token, data: balanceOf(SENDER) }, quantity(start)));
    await call('evm_mine');
    expect(await balance(SENDER)).toBe(before);
    const passing = await advance();
    await server.refresh();
    for (let mined = 0; mined < 100; mined++) await call('evm_mine');
    await advance();
    await server.refresh();
    await library.pruneCheckpoints(checkpoints, 1);
    const kept = (await library.listCheckpoints(checkpoints)).map(({ header }) => header.number);
    expect(kept).toEqual([passing.number + 1, start]);

    const hash = await call('eth_sendTransaction', { from: SENDER, to: token, data: transfer(RECEIVER, 10) });
    await expect
      .poll(() => call('eth_getTransactionReceipt', hash), { timeout: 20_000 })
      .toMatchObject({ status: '0x1' });
    for (let mined = 0; mined < 100; mined++) await call('evm_mine');
    expect([await balance(SENDER), await balance(RECEIVER)]).toEqual([before - 10n, 10n]);
    expect(Number(await call('eth_blockNumber'))).toBe(start + 202);
  }

  test('anvil forks it with default flags', async (context) => {
    const server = await testServer(context, { checkpoints });
    const anvil = await startAnvil(['--fork-url', server.url], { HOME: space.root, XDG_CACHE_HOME: space.root });
    context.onTestFinished(anvil.close);
    await exercise(server, (...call) => callNode(anvil.url, ...call));
  });

  test('Hardhat forks it with the block pinned', async (context) => {
    const server = await testServer(context, { checkpoints });
    const cwd = assetPath('test/tools/hardhat');
    const env = {
      HOME: space.root,
      FORK_CACHE: space.path('cache'),
      FORK_URL: server.url,
      FORK_BLOCK: await server.call('eth_blockNumber'),
    };
    const hardhat = fork(`${cwd}/provider.cjs`, { cwd, env, execArgv: [] });
    context.onTestFinished(() => void hardhat.kill());
    const ended = new AbortController();
    hardhat.on('exit', () => ended.abort('Hardhat has exited. `make hardhat` installs it.'));
    await exercise(server, async (method, ...params) => {
      hardhat.send({ method, params });
      const [{ result, error }] = await once(hardhat, 'message', { signal: ended.signal });
      if (error) throw new Error(`${method}: ${error}`);
      return result;
    });
  });
});
