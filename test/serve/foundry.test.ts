import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { compileToken } from '../../scripts/demo/chain.mjs';
import { assetPath } from '../../src/disk/assets.js';
import * as library from '../../src/index.js';
import { callNode, startAnvil } from '../support/anvil.js';
import { hasGeth, startGeth } from '../support/geth.js';
import { word } from '../support/model-chain.js';
import { has } from '../support/prerequisites.mjs';
import { workspace } from '../support/workspace.js';
import { quantity, testServer } from './client.js';

const PROJECT = assetPath('test/tools/foundry');
const PLATFORM = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
/** anvil's first two dev accounts, and the key of the first. */
const [HOLDER, RECEIVER] = ['0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266', '0x70997970c51812dc3a010c7d01b50e0d17dc79c8'];
const KEY = '0xac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80';

describe.skipIf(!hasGeth || !has('foundry'))('Foundry on a checkpoint of a real geth', () => {
  const space = workspace();
  const checkpoints = space.store;
  const home = { HOME: space.root, XDG_CACHE_HOME: space.root };
  let [geth, token, number] = [];

  const hashOf = async (block) => (await geth.call('eth_getBlockByNumber', quantity(block), false)).hash;

  async function run(tool, args, variables = {}) {
    const env = {
      ...home,
      PATH: process.env.PATH,
      FOUNDRY_SOLC: `${PROJECT}/solc.cjs`,
      FOUNDRY_OUT: space.path('out'),
      FOUNDRY_CACHE_PATH: space.path('cache'),
      FOUNDRY_BROADCAST: space.path('broadcast'),
      TOKEN: token,
      HOLDER,
      ...variables,
    };
    const binary = `${PROJECT}/node_modules/@foundry-rs/${tool}-${PLATFORM}/bin/${tool}`;
    const failed = ({ stdout, stderr }) => expect.fail(`${tool} failed:\n${stdout}${stderr}`);
    return (await promisify(execFile)(binary, args, { cwd: PROJECT, env }).catch(failed)).stdout;
  }

  async function anvilOn(context, options = {}) {
    const server = await testServer(context, { checkpoints, ...options });
    const anvil = await startAnvil(['--fork-url', server.url], home);
    context.onTestFinished(anvil.close);
    const call = (request, overrides = {}) => callNode(anvil.url, 'eth_call', request, 'latest', overrides);
    return {
      url: anvil.url,
      received: async () => BigInt(await call({ to: token, data: `0x70a08231${word(RECEIVER).slice(2)}` })),
      // Code that returns BLOCKHASH of the block.
      blockHash: (block) =>
        call({ to: RECEIVER }, { [RECEIVER]: { code: `0x7f${word(block).slice(2)}405f5260205ff3` } }),
    };
  }

  beforeAll(async () => {
    const [node, code] = await Promise.all([startGeth(), compileToken()]);
    geth = node;
    [{ contractAddress: token }] = await geth.mine([{ data: code }]);
    await geth.mine([{ to: token, data: `0xa9059cbb${word(HOLDER).slice(2)}${word(1000).slice(2)}` }]);
    number = await geth.finalize();
    await library.sync(checkpoints, { accounts: [token], rpc: geth.url });
  });
  afterAll(() => Promise.all([geth?.close(), space.close()]));

  test('forge test and forge script fork the server', async (context) => {
    const server = await testServer(context, { checkpoints });
    const hashes = {
      PARENT_HASH: await hashOf(number - 1),
      OLD_NUMBER: number - 16,
      OLD_HASH: await hashOf(number - 16),
    };
    expect(await run('forge', ['test', '--fork-url', server.url], hashes)).toContain('2 passed; 0 failed');
    expect(await run('forge', ['script', 'contracts/Fork.sol:Pay', '--fork-url', server.url])).toContain(
      'SIMULATION COMPLETE',
    );
  });

  test('cast send and forge script pay on an anvil fork', async (context) => {
    const { url, received } = await anvilOn(context);
    const signed = ['--rpc-url', url, '--private-key', KEY];
    await run('cast', ['send', ...signed, token, 'transfer(address,uint256)', RECEIVER, '10']);
    expect(await received()).toBe(10n);
    await run('forge', ['script', 'contracts/Fork.sol:Pay', '--broadcast', ...signed]);
    expect(await received()).toBe(15n);
  });

  test('BLOCKHASH on an anvil fork reaches the kept ancestors, and fails beyond them', async (context) => {
    const { blockHash } = await anvilOn(context);
    for (const back of [1, 2, 16]) expect(await blockHash(number - back)).toBe(await hashOf(number - back));
    await expect(blockHash(number - 17)).rejects.toThrow(/unknown_block/);
  });

  test('with an upstream, BLOCKHASH reaches further', async (context) => {
    const { blockHash } = await anvilOn(context, { upstream: geth.url });
    for (const block of [number - 17, 0]) expect(await blockHash(block)).toBe(await hashOf(block));
  });
});
