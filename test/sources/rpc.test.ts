import { RLP } from '@ethereumjs/rlp';
import { Trie } from '@ethereumjs/trie';
import { getCreate2Address, zeroAddress } from 'viem';
import { generatePrivateKey, privateKeyToAccount } from 'viem/accounts';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { KIND } from '../../src/chain/block-state.js';
import { resolveChain } from '../../src/chain/chains.js';
import { toBytes, toHex, toQuantity, toWord, ZERO_HASH } from '../../src/chain/hex.js';
import { SILENT } from '../../src/chain/progress.js';
import { canonicalHash, rpcBlocks } from '../../src/sources/rpc/rpc.js';
import { callNode, mineBlock, startAnvil, startFaultyProxy } from '../support/anvil.js';
import { rpcFault } from '../support/rpc-server.js';
import { deployToken, sendTransfers } from '../support/token.js';
import { unpackChanges } from '../support/unpack-changes.js';

/** Called with two words it stores the second at the first; called with nothing it runs SELFDESTRUCT. */
const STORE = '3615600d5760203560003555005b33ff';
const STORE_INIT = `6f${STORE}60005260106010f3`;
const CREATE2_DEPLOYER = '0x4e59b44847b379578588920ca78fbf26c0b4956c';
const address = getCreate2Address({
  from: CREATE2_DEPLOYER,
  salt: ZERO_HASH,
  bytecode: `0x${STORE_INIT}`,
}).toLowerCase();
const create = { to: CREATE2_DEPLOYER, data: ZERO_HASH + STORE_INIT };
const destroy = { to: address };
const write = (slot, value, to = address) => ({ to, data: toWord(slot) + toWord(value).slice(2) });
const stored = (slot, value, at = address) => ({ address: at, slot: toWord(slot), value: toWord(value) });

async function anvil(args = []) {
  const node = await startAnvil(args);
  onTestFinished(node.close);
  return node.url;
}

async function proxyTo(url, faults) {
  const proxy = await startFaultyProxy(url, faults);
  onTestFinished(proxy.close);
  return proxy.url;
}

function stream(url, { confirmations = undefined, ...request }) {
  const defaults = { chain: resolveChain(31337, 0), accounts: [address], startBlock: 0, progress: SILENT, onHead() {} };
  return rpcBlocks({ ...defaults, signal: new AbortController().signal, ...request }, { url, confirmations });
}

async function collect(url, request) {
  const blocks = [];
  for await (const block of stream(url, request)) blocks.push({ ...block, ...unpackChanges(block) });
  return blocks;
}

describe('the rpc source', () => {
  it("streams linked blocks whose changes rebuild the token's storage root", async () => {
    const url = await anvil();
    const token = await deployToken(url);
    await callNode(url, 'anvil_mine', '0x28');
    const { block: last, received } = await sendTransfers(url, token, 200, 7);
    const blocks = await collect(url, { accounts: [token.address], stopBlock: last + 1 });

    expect(blocks.map(({ number }) => number)).toEqual(Array.from({ length: last + 1 }, (_, number) => number));
    expect(blocks.slice(1).map(({ parentHash }) => parentHash)).toEqual(blocks.slice(0, -1).map(({ hash }) => hash));
    expect(blocks[0]).toMatchObject({ storage: [], balances: [], complete: KIND.storage | KIND.deletion });
    const slots = new Map(blocks.flatMap(({ storage }) => storage).map(({ slot, value }) => [slot, value]));
    expect(slots.size).toBe(received.size + 3);
    const trie = new Trie({ useKeyHashing: true });
    for (const [slot, value] of slots) await trie.put(toBytes(slot), RLP.encode(BigInt(value)));
    expect(toHex(trie.root())).toBe((await callNode(url, 'eth_getProof', token.address, [], 'latest')).storageHash);
  });

  it('reports cleared slots, a deletion, and a re-creation in the same block', async () => {
    const url = await anvil(['--hardfork', 'shanghai']);
    await mineBlock(url, [create, write(1n, 5n), write(2n, 6n)]);
    await mineBlock(url, [write(1n, 0n)]);
    await mineBlock(url, [write(3n, 7n), destroy, create, write(4n, 8n)]);
    await mineBlock(url, [destroy]);
    const codes = [{ address, code: `0x${STORE}` }];
    expect(await collect(url, { chain: resolveChain(31337, 'never'), startBlock: 1, stopBlock: 5 })).toMatchObject([
      { deleted: [], codes, storage: [stored(1n, 5n), stored(2n, 6n)] },
      { deleted: [], codes: [], storage: [stored(1n, 0n)] },
      { deleted: [address], codes, storage: [stored(4n, 8n)] },
      { deleted: [address], codes: [], storage: [] },
    ]);
  });

  it('follows an EIP-7702 delegation that is set, used and cleared', async () => {
    const url = await anvil(['--hardfork', 'prague']);
    const wallet = privateKeyToAccount(generatePrivateKey());
    const owner = wallet.address.toLowerCase();
    const delegate = async (target, nonce) => {
      const { r, s, yParity } = await wallet.signAuthorization({ address: target, chainId: 0, nonce });
      const signed = { chainId: '0x0', address: target, nonce: toQuantity(nonce), r, s, yParity: toQuantity(yParity) };
      return { to: zeroAddress, authorizationList: [signed] };
    };
    await mineBlock(url, [create, await delegate(address, 0), write(1n, 5n, owner)]);
    await mineBlock(url, [await delegate(address, 1), write(2n, 6n, owner)]);
    await mineBlock(url, [await delegate(zeroAddress, 2)]);
    expect(await collect(url, { accounts: [owner], startBlock: 1, stopBlock: 4 })).toMatchObject([
      { codes: [{ code: `0xef0100${address.slice(2)}` }], storage: [stored(1n, 5n, owner)] },
      { codes: [], nonces: [{ nonce: 2n }], storage: [stored(2n, 6n, owner)] },
      { codes: [{ code: '0x' }], storage: [], deleted: [] },
    ]);
  });

  it('reads back the slots that a false deletion hid', async () => {
    const url = await anvil();
    await mineBlock(url, [create, write(1n, 5n)]);
    await mineBlock(url, [write(1n, 9n)]);
    const debug_traceBlockByHash = ([{ txHash, result }]) => [{ txHash, result: { pre: result.pre, post: {} } }];
    const [block] = await collect(await proxyTo(url, { debug_traceBlockByHash }), { startBlock: 2, stopBlock: 3 });
    expect(block).toMatchObject({ deleted: [], storage: [stored(1n, 9n)] });
  });

  it('delivers a block only once it is final, and ends when aborted', async () => {
    const url = await anvil(['--slots-in-an-epoch', '1']);
    await callNode(url, 'anvil_mine', '0x4');
    const stop = new AbortController();
    const [numbers, heads] = [[], []];
    const following = (async () => {
      const request = { signal: stop.signal, onHead: (head) => heads.push(head) };
      for await (const { number } of stream(url, request)) numbers.push(number);
    })();
    const patiently = { timeout: 30_000 };
    await vi.waitFor(() => expect(heads.length).toBeGreaterThan(2), patiently);
    expect(numbers).toEqual([0, 1, 2]);
    await callNode(url, 'evm_mine');
    await vi.waitFor(() => expect(numbers).toEqual([0, 1, 2, 3]), patiently);
    stop.abort();
    await expect(following).rejects.toMatchObject({ name: 'AbortError' });
  });

  it('waits for a backend that lags behind the finalized block', async () => {
    const url = await anvil();
    await mineBlock(url, [create, write(1n, 5n)]);
    let [blocks, traces] = [0, 0];
    const lagging = await proxyTo(url, {
      eth_getBlockByNumber: (block, [tag]) => (tag === '0x1' && blocks++ === 0 ? null : block),
      debug_traceBlockByHash: (trace, [hash]) =>
        traces++ === 0 ? Promise.reject(rpcFault(-32000, `block ${hash} not found`)) : trace,
    });
    expect(await collect(lagging, { startBlock: 1, stopBlock: 2 })).toMatchObject([{ storage: [stored(1n, 5n)] }]);
  });

  it('delivers the blocks before one that the node cannot trace, then says what it needs', async () => {
    const url = await anvil();
    await mineBlock(url, [create]);
    await callNode(url, 'anvil_mine', '0x3');
    const debug_traceBlockByHash = () => Promise.reject(rpcFault(-32000, 'historical state is not available'));
    const blocks = stream(await proxyTo(url, { debug_traceBlockByHash }), { stopBlock: 5 });
    expect((await blocks.next()).value.number).toBe(0);
    await expect(blocks.next()).rejects.toMatchObject({
      exitCode: 5,
      message: expect.stringMatching(/block 1 .*archive/),
    });
  });

  it('stays behind the head by the confirmations, without asking for the finalized block', async () => {
    const url = await anvil(['--slots-in-an-epoch', '32']);
    await callNode(url, 'anvil_mine', '0x5');
    const heads = [];
    const blocks = await collect(url, { confirmations: 2, stopBlock: 4, onHead: (head) => heads.push(head) });
    expect([blocks.length, heads]).toEqual([4, [3]]);
  });

  it('fetches a block anew that a reorg takes away between its header and its trace', async () => {
    const url = await anvil();
    await mineBlock(url, [create]);
    const [{ from }] = await mineBlock(url, [write(1n, 5n)]);
    let reorg: Promise<unknown>;
    const eth_getBlockByNumber = (block) => {
      reorg ??= callNode(url, 'anvil_reorg', 1, [[{ from, gas: '0x20000', ...write(2n, 6n) }, 0]]);
      return reorg.then(() => block);
    };
    const proxy = await proxyTo(url, { eth_getBlockByNumber });
    const [block] = await collect(proxy, { confirmations: 0, startBlock: 2, stopBlock: 3 });
    const { signal } = new AbortController();
    expect(block).toMatchObject({ hash: await canonicalHash(url, 2, signal), storage: [stored(2n, 6n)] });
    expect(await canonicalHash(url, 3, signal)).toBeUndefined();
  });

  it('refuses a node of another chain', async () => {
    await expect(collect(await anvil(), { chain: resolveChain('bsc'), stopBlock: 1 })).rejects.toMatchObject({
      exitCode: 4,
      message: expect.stringMatching(/31337.*bsc \(56\)/),
    });
  });
});
