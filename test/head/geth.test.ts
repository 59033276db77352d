// The head behind a real geth, with real clients in front of it.
import { readFileSync, writeFileSync } from 'node:fs';
import { WebSocketProvider } from 'ethers';
import { createPublicClient, webSocket } from 'viem';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { latestCheckpoint } from '../../src/catalog/catalog.js';
import { quantity } from '../serve/client.js';
import { callNode, startAnvil } from '../support/anvil.js';
import { hasGeth, startGeth } from '../support/geth.js';
import { read, STORE_CODE, write } from '../support/geth-contracts.mjs';
import { post } from '../support/geth-proxy.mjs';
import { address, slots, word } from '../support/model-chain.js';
import { startJsonServer } from '../support/rpc-server.js';
import { testWorkspace, workspace } from '../support/workspace.js';
import { eventually, OTHER, startHead, TOKEN, testNode } from './support.js';

const [HASHES, LEARNED] = [0xc0c, 0xd0d].map(address);
/** Returns BLOCKHASH of the number in its calldata. */
const HASHES_CODE = '0x6000354060005260206000f3';
const ALLOC = {
  [TOKEN]: { code: STORE_CODE, storage: slots(600) },
  [OTHER]: { code: STORE_CODE, storage: slots(3) },
  [LEARNED]: { code: STORE_CODE, storage: slots(3) },
  [HASHES]: { code: HASHES_CODE },
};

describe.skipIf(!hasGeth)('behind geth', () => {
  let geth, socketUrl, space, head;
  const latest = () => geth.call('eth_getBlockByNumber', 'latest', false);
  async function mine(...pairs) {
    await geth.mine([{ to: TOKEN, data: write(pairs) }]);
    return latest();
  }

  beforeAll(async () => {
    const args = ['--ws', '--ws.addr=127.0.0.1', '--ws.port=0', '--ws.api=eth,debug'];
    geth = await startGeth({ alloc: ALLOC, args });
    socketUrl = geth.url.replace('http', 'ws');
    space = workspace();
    await geth.mineEmpty(2);
    head = await startHead(space, [`--rpc=${socketUrl}`, `--accounts=${TOKEN},${HASHES}`, '--learn']);
    await head.reach(await latest());
  });
  afterAll(() => Promise.all([geth?.close(), space?.close()]));

  test("each block's answers are geth's", async () => {
    const blocks = [await mine([1, 0], [700, 7], [2, 9]), await mine([700, 0], [701, 1]), await mine([1, 5])];
    await head.reach(blocks.at(-1));
    for (const { number, hash } of blocks) {
      for (const call of [
        ['eth_getProof', TOKEN, [1, 2, 3, 700, 701].map(word), number],
        ['eth_getStorageAt', TOKEN, word(700), { blockHash: hash }],
        ['eth_call', { to: TOKEN, data: read(1) }, number],
        ['eth_call', { to: HASHES, data: word(number - 1) }, number],
        ['eth_call', { to: HASHES, data: word(1) }, number],
        ['debug_storageRangeAt', hash, 0, TOKEN, '0x', 1000],
      ]) {
        expect(await head.call(...call), call[0]).toEqual(await geth.call(...call));
      }
      const block = await geth.call('eth_getBlockByHash', hash, true);
      expect(await head.call('eth_getBlockByNumber', number, true)).toEqual({ ...block, size: '0x0' });
    }
  });

  test("viem's and ethers' watchers hear of each block, and can query it", async ({ onTestFinished }) => {
    const url = head.url.replace('http', 'ws');
    const [viem, ethers] = [
      createPublicClient({ transport: webSocket(url, { reconnect: false }) }),
      new WebSocketProvider(url),
    ];
    onTestFinished(() => Promise.all([ethers.destroy(), viem.transport.getRpcClient().then(({ close }) => close())]));
    const seen = { viem: [], ethers: [] };
    onTestFinished(viem.watchBlocks({ onBlock: ({ hash }) => seen.viem.push(hash) }));
    await ethers.on('block', (number) => seen.ethers.push(ethers.getStorage(TOKEN, 0, number).then(Number)));
    // Neither says when its subscription stands.
    while (seen.viem.length === 0 || seen.ethers.length === 0) await head.reach(await mine([0, 40]));
    const blocks = [await mine([0, 41]), await mine([0, 42]), await mine([0, 43])];
    await eventually(() => seen.viem.slice(-3)).toEqual(blocks.map(({ hash }) => hash));
    await eventually(() => Promise.all(seen.ethers.slice(-3))).toEqual([41, 42, 43]);
  });

  test('what a client reads is learned, and then served at each new block', async () => {
    const call = { to: LEARNED, data: read(1) };
    expect(await head.call('eth_call', call, 'latest')).toBe(word(2));
    await eventually(async () => (await head.get('/v1/status')).json.serving.accounts).toContain(LEARNED);
    await geth.mine([{ to: LEARNED, data: write([[1, 77]]) }]);
    await head.reach(await latest());
    expect(await head.call('eth_call', call, 'latest')).toBe(word(77));
  });

  test('a fork on a block that geth replaces gets a clear error', async ({ onTestFinished }) => {
    const dead = await mine([5, 50], [6, 60]);
    await head.reach(dead);
    const anvil = await startAnvil(['--fork-url', head.url, '--no-storage-caching', '--retries=0']);
    onTestFinished(anvil.close);
    expect(await callNode(anvil.url, 'eth_call', { to: TOKEN, data: read(5) })).toBe(word(50));
    await geth.call('debug_setHead', quantity(dead.number - 1));
    await geth.mineEmpty(2);
    await head.reach(await latest());
    expect(await head.call('eth_getStorageAt', TOKEN, word(6))).toBe(
      await geth.call('eth_getStorageAt', TOKEN, word(6), 'latest'),
    );
    await expect(callNode(anvil.url, 'eth_call', { to: TOKEN, data: read(6) })).rejects.toThrow(
      /A reorganization has replaced block/,
    );
  });

  test('SIGTERM ends it, and a sync that publishes once ends by itself', async () => {
    expect(await head.kill('SIGTERM')).toMatchObject({ code: 0 });
    const number = await geth.finalize();
    expect(await space.ok('sync', `--rpc=${socketUrl}`)).toMatchObject({ header: { number } });
  });

  test('a fork outlasts checkpoints, prunes and the proofs of the node', async (context) => {
    const own = testWorkspace(context);
    let [final, lowest] = [await geth.head(), 0];
    const forgotten = new Set();
    const answer = (call) => {
      const block = call.params?.[2];
      if (call.method === 'eth_getProof' && (Number(block) < lowest || forgotten.has(block.blockHash)))
        return { id: call.id, error: { code: -32000, message: 'historical state not available' } };
      return post(geth.url, {
        ...call,
        params: call.params?.map((one) => (one === 'finalized' ? quantity(final) : one)),
      });
    };
    const node = await startJsonServer((body) => (Array.isArray(body) ? Promise.all(body.map(answer)) : answer(body)));
    context.onTestFinished(node.close);
    // From a config file, which the other tests do not use.
    const chain = { database: own.database, rpc: node.url, accounts: [TOKEN], every: 2, keep_latest: 1, head: true };
    writeFileSync(own.path('chains.json'), JSON.stringify({ chains: [chain] }));
    const served = await startHead(own, ['--config=chains.json'], []);
    const start = await mine([7, 70], [8, 80]);
    await served.reach(start);
    const anvil = await startAnvil(['--fork-url', served.url, '--no-storage-caching']);
    context.onTestFinished(anvil.close);

    forgotten.add(start.hash);
    lowest = Number(start.number) + 1;
    for (const value of [1, 2, 3, 4]) await served.reach(await mine([7, value], [8, value], [9, value]));
    final = await geth.head();
    // Other accounts take the head to another anchor.
    await own.ok('track', OTHER, `--rpc=${node.url}`);
    expect(await served.call('eth_getStorageAt', OTHER, '0x1', 'latest')).toBe(word(2));
    await own.ok('prune-checkpoints', '--keep-latest=1');

    const [from] = await callNode(anvil.url, 'eth_accounts');
    await callNode(anvil.url, 'eth_sendTransaction', { from, to: TOKEN, data: write([[7, 71]]) });
    await callNode(anvil.url, 'evm_mine');
    const values = [7, 8, 9, 599].map((slot) => callNode(anvil.url, 'eth_call', { to: TOKEN, data: read(slot) }));
    expect((await Promise.all(values)).map(Number)).toEqual([71, 80, 10, 600]);
  });

  test.skipIf(process.platform !== 'linux')(
    'a key in a ws:// URL shows neither in the process list nor in errors',
    async (context) => {
      const own = testWorkspace(context);
      const KEY = 'Zq9Zq9Zq9Zq9Zq9';
      const rpc = `--rpc=${socketUrl.replace('//', `//me:${KEY}a@`)}/?key=${KEY}b`;
      const served = await startHead(own, [rpc, `--accounts=${OTHER}`]);
      await served.reach(await latest());
      const shown = [readFileSync(`/proc/${served.child.pid}/cmdline`, 'utf8')];
      await geth.close();
      await eventually(async () => (await served.health()).problem).toMatch(/Cannot reach ws:\/\/127/);
      shown.push((await served.get('/v1/status')).text);
      const { code, stderr } = await served.kill('SIGTERM');
      expect(code, stderr).toBe(0);
      expect([...shown, stderr].join()).not.toContain(KEY);
    },
  );
});

test('--head needs --serve, and a config may turn it off', async (context) => {
  const space = testWorkspace(context);
  expect(await space.fails(2, 'sync', '--follow', '--head')).toContain('--head needs --serve.');
  const node = await testNode(context);
  const chain = { database: space.database, rpc: node.url, accounts: [TOKEN], extras: false, head: false };
  writeFileSync(space.path('chains.json'), JSON.stringify({ chains: [chain] }));
  const { child, done } = space.start(['sync', '--config=chains.json', '--follow', '--head', '--every=1']);
  for (const number of [0, 1]) {
    await eventually(async () => (await latestCheckpoint(space.store))?.header.number).toBe(number);
    node.state.final = (await node.mine()).number;
  }
  child.kill('SIGTERM');
  expect(await done).toMatchObject({ code: 0 });
});
