import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { keccak256, toRlp } from 'viem';
import { afterAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { decodeHeader, headerFields } from '../../src/chain/header.js';
import { EMPTY_CODE_HASH, EMPTY_ROOT, ZERO_HASH } from '../../src/chain/hex.js';
import { headerFromBlock } from '../../src/net/rpc/block-header.js';
import { openRpc } from '../../src/net/rpc/client.js';
import { proveAccount } from '../../src/proofs/account-proof.js';
import { encodeBundle, readBundleFile, stateChecksum, verifyBundle } from '../../src/proofs/bundle.js';
import { captureProofs } from '../../src/proofs/capture.js';
import { describeMissingExtras, ExtrasProver } from '../../src/proofs/capture-extras.js';
import { NodeSet } from '../../src/proofs/node-set.js';
import { callNode, startAnvil, startFaultyProxy } from '../support/anvil.js';
import { rpcFault } from '../support/rpc-server.js';
import { deployToken, sendTransfers } from '../support/token.js';

const addressOf = (number) => `0x${(number + 0x10000).toString(16).padStart(40, '0')}`;
const ABSENT = addressOf(0);
const lastByteChanged = (hex) => hex.slice(0, -1) + (hex.endsWith('0') ? '1' : '0');

const anvil = await startAnvil();
const token = await deployToken(anvil.url);
await sendTransfers(anvil.url, token, 5, 1);
const accounts = [token.owner, token.address, ABSENT, token.address];
const bundle = await captureProofs(openRpc(anvil.url), { accounts });
afterAll(() => anvil.close());

async function captureThrough(faults, options = {}) {
  const proxy = await startFaultyProxy(anvil.url, faults);
  onTestFinished(proxy.close);
  return { captured: await captureProofs(openRpc(proxy.url), { accounts, ...options }), calls: proxy.calls };
}

const refuse = (code, message) => () => Promise.reject(rpcFault(code, message));

describe('capturing proofs', () => {
  it('proves a contract, a wallet and an absent account, in address order', async () => {
    const block = await callNode(anvil.url, 'eth_getBlockByNumber', 'latest', false);
    const code = await callNode(anvil.url, 'eth_getCode', token.address, 'latest');
    const balance = BigInt(await callNode(anvil.url, 'eth_getBalance', token.owner, 'latest'));
    expect(bundle).toMatchObject({
      chainId: 31337,
      header: { number: 2, hash: block.hash, stateRoot: block.stateRoot },
      headerTrust: 'provider',
      finality: 'finalized',
      accounts: [
        { address: ABSENT, exists: false, nonce: 0n, balance: 0n, codeHash: EMPTY_CODE_HASH, storageRoot: EMPTY_ROOT },
        { address: token.address, exists: true, nonce: 1n, code, codeHash: keccak256(code) },
        { address: token.owner, exists: true, nonce: 6n, balance, code: '0x' },
      ],
    });
  });

  it('resolves the block once, then asks for every proof before any code', async () => {
    const { calls } = await captureThrough({}, { extras: false });
    expect(
      calls
        .slice(1)
        .filter(({ method }) => method !== 'eth_config')
        .map(({ method, params }) => [method, params.at(-1)]),
    ).toEqual([['eth_getBlockByNumber', false], ...Array(3).fill(['eth_getProof', '0x2']), ['eth_getCode', '0x2']]);
  });

  it('does not download the proofs or the code of its previous capture again', async () => {
    const proxy = await startFaultyProxy(anvil.url, {});
    onTestFinished(proxy.close);
    const rpc = openRpc(proxy.url);
    const first = await captureProofs(rpc, { accounts, extras: false });
    expect(await captureProofs(rpc, { accounts, extras: false })).toEqual(first);
    expect(proxy.calls.filter(({ method }) => method === 'eth_getProof')).toHaveLength(3);
    expect(proxy.calls.filter(({ method }) => method === 'eth_getCode')).toHaveLength(1);
  });

  it('proves an older block, and records that its hash was expected', async () => {
    const expectedHash = bundle.header.parentHash;
    const older = await captureProofs(openRpc(anvil.url), { accounts, block: 1, expectedHash });
    expect(older).toMatchObject({ header: { number: 1, hash: expectedHash }, headerTrust: 'expected-hash' });
    expect(older.accounts[2].nonce).toBe(1n);
  });

  it('proves a thousand accounts in one go', async () => {
    const many = Array.from({ length: 1000 }, (_, index) => addressOf(index));
    const captured = await captureProofs(openRpc(anvil.url), { accounts: many });
    expect(captured.accounts.map(({ address }) => address)).toEqual(many);
  });

  it('refuses a block that exists but is not final', async () => {
    const firstBlock = await callNode(anvil.url, 'eth_getBlockByNumber', '0x1', false);
    const lagging = { eth_getBlockByNumber: (block, [tag]) => (tag === 'finalized' ? firstBlock : block) };
    await expect(captureThrough(lagging, { block: 2 })).rejects.toMatchObject({ exitCode: 4, code: 'not_finalized' });
  });

  it('takes the head less the confirmations, and records that', async () => {
    const { captured, calls } = await captureThrough({}, { confirmations: 1 });
    expect(captured).toMatchObject({ finality: 'confirmations:1', header: { number: bundle.header.number - 1 } });
    expect(calls.flatMap(({ params }) => params)).not.toContain('finalized');
    expect(verifyBundle(encodeBundle(captured), 'The bundle')).toEqual(captured);
  });

  it.each([
    ['a block with too few', {}, { confirmations: 1, block: bundle.header.number }, 'not_finalized'],
    ['more than the chain is long', {}, { confirmations: 1000 }, 'not_finalized'],
    ['a negative number', {}, { confirmations: -1 }, 'bad_input'],
    ['BSC', { eth_chainId: () => '0x38' }, { confirmations: 1 }, 'bad_confirmations'],
  ])('refuses confirmations for %s', async (_, faults, options, code) => {
    await expect(captureThrough(faults, options)).rejects.toMatchObject({ code });
  });

  it('starts again when a reorg replaces the block under a capture with confirmations', async () => {
    const node = await startAnvil();
    onTestFinished(node.close);
    await sendTransfers(node.url, await deployToken(node.url), 1);
    let reorg: Promise<unknown>;
    const eth_getBlockByNumber = (block) => {
      reorg ??= callNode(node.url, 'anvil_reorg', 1, []);
      return reorg.then(() => block);
    };
    const proxy = await startFaultyProxy(node.url, { eth_getBlockByNumber });
    onTestFinished(proxy.close);
    const { header } = await captureProofs(openRpc(proxy.url), { accounts, confirmations: 0 });
    expect(header.hash).toBe((await callNode(node.url, 'eth_getBlockByNumber', 'latest', false)).hash);
  });

  it('explains the proof window when the node refuses', async () => {
    await expect(captureThrough({ eth_getProof: refuse(-32000, 'missing trie node') })).rejects.toMatchObject({
      exitCode: 5,
      message: expect.stringMatching(/missing trie node.*does not prove its newest block either/),
    });
  });

  it('waits for a backend that has not seen the block yet', async () => {
    let asked = 0;
    const eth_getProof = (reply) => (asked++ < 3 ? refuse(-32000, 'header not found')() : reply);
    expect((await captureThrough({ eth_getProof })).captured).toEqual(bundle);
  });

  it('asks again for a proof or code of another block', async () => {
    const strays = new Set();
    const once = (stray) => (reply, params) => {
      const key = `${params[0]} ${params.length}`;
      return strays.has(key) ? reply : strays.add(key) && stray(params);
    };
    const faults = {
      eth_getProof: once(([address]) => callNode(anvil.url, 'eth_getProof', address, [], '0x1')),
      eth_getCode: once(() => '0x'),
    };
    const { extras: _, ancestors: _ancestors, transactions: _transactions, ...plain } = bundle;
    expect((await captureThrough(faults, { extras: false })).captured).toEqual(plain);
  });

  it('takes code from the head once the block has left the window', async () => {
    const eth_getCode = (code, [, block]) => (block === 'latest' ? code : refuse(-32000, 'missing trie node')());
    expect((await captureThrough({ eth_getCode })).captured).toEqual(bundle);
  });

  it("accepts geth's zero hashes for an absent account", async () => {
    const zeros = { codeHash: ZERO_HASH, storageHash: ZERO_HASH };
    const eth_getProof = (reply, [address]) => (address === ABSENT ? { ...reply, ...zeros } : reply);
    expect((await captureThrough({ eth_getProof })).captured).toEqual(bundle);
  });

  it.each([
    ['unexpected_hash', 3, {}, { expectedHash: ZERO_HASH }],
    ['header_hash_mismatch', 3, { eth_getBlockByNumber: (block) => ({ ...block, stateRoot: ZERO_HASH }) }],
    ['wrong_block', 3, { eth_getBlockByNumber: () => headerFields(bundle.header.rlp) }, { block: 1 }],
    ['bad_account_proof', 3, { eth_getProof: (reply) => ({ accountProof: reply.accountProof.slice(0, -1) }) }],
    ['proof_contradicted', 3, { eth_getProof: (reply) => ({ ...reply, balance: '0x7' }) }],
    ['code_mismatch', 3, { eth_getCode: lastByteChanged }],
    ['bad_reply', 5, { eth_getProof: () => ({ accountProof: 'none' }) }],
    ['no_absence_proof', 5, { eth_getProof: refuse(-32000, 'Account not found') }],
    ['unsupported_chain', 4, { eth_chainId: () => '0xa86a' }],
    ['unsupported_chain', 4, { eth_chainId: () => '0x19' }],
    ['unsupported_chain', 4, { eth_getBlockByNumber: (block) => ({ ...block, blockGasCost: '0x0', hash: ZERO_HASH }) }],
    ['no_proof_method', 5, { eth_getProof: refuse(-32601, 'method not found') }],
    ['no_finalized_block', 5, { eth_getBlockByNumber: refuse(-32602, 'invalid block tag') }],
    ['bad_account_count', 2, {}, { accounts: [] }],
    ['bad_account_count', 2, {}, { accounts: Array.from({ length: 10_001 }, (_, index) => addressOf(index)) }],
  ])('stops with %s and exit code %i', async (code, exitCode, faults, options = {}) => {
    await expect(captureThrough(faults, options)).rejects.toMatchObject({ code, exitCode });
  });
});

describe('a stored bundle', () => {
  it('reads back from a file as it was captured', async () => {
    const directory = mkdtempSync(join(tmpdir(), 'bundle-'));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    writeFileSync(join(directory, 'proofs.json'), JSON.stringify(encodeBundle(bundle)));
    expect(await readBundleFile(join(directory, 'proofs.json'))).toEqual(bundle);
  });

  const set = (part, fields) => (json) => Object.assign(part(json), fields);
  const change = (part, key) => (json) => set(part, { [key]: lastByteChanged(part(json)[key]) })(json);
  const [top, header, contract] = [(json) => json, (json) => json.header, (json) => json.accounts[1]];
  const asAbsent = (json) => {
    const { address, proof } = contract(json);
    json.accounts[1] = { ...json.accounts[0], address, proof: proof.slice(0, -1) };
  };

  it.each([
    ...['rlp', 'hash', 'state_root'].map((key) => [`a changed header ${key}`, 3, change(header, key)]),
    ...['address', 'nonce', 'code', 'code_hash', 'storage_root'].map((key) => [
      `a changed ${key}`,
      3,
      change(contract, key),
    ]),
    ['a changed block number', 3, set(header, { number: 3 })],
    ['a changed balance', 3, set(contract, { balance: '1' })],
    ['a denied existence', 3, set(contract, { exists: false })],
    ['a short proof passed off as absence', 3, asAbsent],
    ['an extra proof node', 3, (json) => contract(json).proof.push('0xc0')],
    ['a reordered proof', 3, (json) => contract(json).proof.reverse()],
    ['reordered accounts', 3, (json) => json.accounts.reverse()],
    ['a repeated account', 3, (json) => json.accounts.push(json.accounts[2])],
    ['no accounts', 2, set(top, { accounts: [] })],
    ['another format', 2, set(top, { format: 'other' })],
    ['a newer version', 2, set(top, { version: 3 })],
    ['code that is not hex', 2, set(contract, { code: '0xzz' })],
  ])('is refused with %s, with exit code %i', (_, exitCode, alter) => {
    const json = structuredClone(encodeBundle(bundle));
    alter(json);
    expect(() => verifyBundle(json, 'The bundle')).toThrow(expect.objectContaining({ exitCode }));
  });
});

it('computes the state checksum from the documented RLP, in any order of accounts', () => {
  const wallet = { address: addressOf(1), exists: true, nonce: 2n, balance: 256n, codeHash: EMPTY_CODE_HASH };
  const rlp = toRlp([
    [ABSENT, '0x', '0x', '0x', EMPTY_CODE_HASH, EMPTY_ROOT],
    [addressOf(1), '0x01', '0x02', '0x0100', EMPTY_CODE_HASH, ZERO_HASH],
  ]);
  expect(stateChecksum([{ ...wallet, storageRoot: ZERO_HASH }, bundle.accounts[0]])).toBe(keccak256(rlp));
});

it('takes an empty proof as absence only under the empty state root', () => {
  expect(proveAccount(EMPTY_ROOT, ABSENT, new NodeSet([]))).toMatchObject({ exists: false });
  expect(() => proveAccount(bundle.header.stateRoot, ABSENT, new NodeSet([]))).toThrow(
    expect.objectContaining({ exitCode: 3 }),
  );
});

it("refuses an account leaf with Avalanche's fifth item, on a chain of any id", () => {
  const leaf = toRlp([`0x20${keccak256(ABSENT).slice(2)}`, toRlp(['0x01', '0x', EMPTY_ROOT, EMPTY_CODE_HASH, '0x'])]);
  expect(() => proveAccount(keccak256(leaf), ABSENT, new NodeSet([leaf]))).toThrow(
    expect.objectContaining({ code: 'unsupported_chain', message: expect.stringContaining('not supported') }),
  );
});

describe('headers', () => {
  it.each(['berlin', 'london', 'shanghai', 'cancun', 'prague'])('of %s hash as the node says', async (fork) => {
    const node = await startAnvil(['--hardfork', fork]);
    onTestFinished(node.close);
    await callNode(node.url, 'evm_mine');
    const block = await callNode(node.url, 'eth_getBlockByNumber', '0x1', false);
    expect(block).toMatchObject(headerFields(headerFromBlock(block).rlp));
  });

  it('leave out a later field that the node fills in for an earlier block', () => {
    const block = { ...headerFields(bundle.header.rlp), slotNumber: '0x0' };
    expect(headerFromBlock(block)).toEqual(bundle.header);
  });

  it.each(['0x', '0xf9', '0xc0', toRlp(Array(15).fill('0x01'))])('refuse the bytes %s', (rlp) => {
    expect(() => decodeHeader(rlp)).toThrow(expect.objectContaining({ code: 'bad_header' }));
  });
});

describe('extras', () => {
  const ZERO = `0x${'0'.repeat(40)}`;
  const addressesOf = ({ extras }) => extras?.map(({ account }) => account.address);
  const forExtras = (fault) => ({
    eth_getProof: (reply, [address]) => (accounts.includes(address) ? reply : fault(reply, address)),
  });

  const holders = [...bundle.accounts, ...bundle.extras.map(({ account }) => account)];
  /** An extra whose leaf no other proof shows. */
  const { address: LONE } = holders
    .slice(bundle.accounts.length)
    .find((one) => holders.every((other) => other === one || !other.proof.includes(one.proof.at(-1))));
  const allButLone = addressesOf(bundle).filter((address) => address !== LONE);

  it('are proven by default, after the complete accounts and without them', async () => {
    const { captured, calls } = await captureThrough({});
    const hardhatsLast = '0x8626f6940e2eb28930efb4cef49b2d1f2c9c1199';
    const precompiles = ['01', '11', '66'].map((end) => ZERO.slice(0, -2) + end);
    expect(addressesOf(captured)).toEqual(expect.arrayContaining([ZERO, hardhatsLast, ...precompiles]));
    expect(addressesOf(captured)).not.toContain(token.owner);
    const proofs = calls.filter(({ method }) => method === 'eth_getProof');
    expect(new Set(proofs.slice(0, 3).map(({ params }) => params[0]))).toEqual(new Set(accounts));
    const { nodes } = encodeBundle(captured).extras;
    expect(new Set(nodes).size).toBe(nodes.length);
  });

  it('are left out when the node refuses them, but for those that the accounts’ own proofs show', async () => {
    const { captured } = await captureThrough(forExtras(refuse(-32000, 'missing trie node')));
    const shown = new Set(bundle.accounts.flatMap(({ proof }) => proof));
    const extras = bundle.extras.filter(({ account }) => account.proof.every((node) => shown.has(node)));
    expect(captured).toEqual({ ...bundle, extras });
    expect(addressesOf(captured)).not.toContain(LONE);
  });

  it('never include one whose proof is wrong', async () => {
    const cutShort = (reply, address) => (address === LONE ? { ...reply, accountProof: [] } : reply);
    const { captured } = await captureThrough(forExtras(cutShort));
    expect(addressesOf(captured)).toEqual(allButLone);
  });

  it('are all waited for on a slow node', async () => {
    const slow = (reply, address) => (address === LONE ? sleep(2000, reply) : reply);
    const { captured } = await captureThrough(forExtras(slow));
    expect(captured).toEqual(bundle);
    expect(describeMissingExtras(captured)).toBeUndefined();
  });

  it('leave out only one that stalls, say so, and do not ask for it again until it ends', async () => {
    const stalled = [];
    const node = openRpc(anvil.url);
    let stalling = true;
    const request = (method, params) =>
      stalling && params[0] === LONE ? new Promise((_, reject) => stalled.push(reject)) : node.request(method, params);
    const prover = new ExtrasProver({ request }, undefined, 300);
    const capture = async () => ({ ...bundle, ...(await prover.prove(bundle.header, accounts)) });
    expect(describeMissingExtras(await capture())).toContain('A fork may fail to start');
    await vi.waitFor(async () => expect(addressesOf(await capture())).toEqual(allButLone), 20_000);
    expect(stalled).toHaveLength(1);
    stalling = false;
    stalled[0](new Error('Timed out.'));
    await vi.waitFor(async () => expect(await capture()).toEqual(bundle), 20_000);
  });

  it.for([
    ['bad_account_proof', (extras) => extras.nodes.pop()],
    ['bad_account_proof', (extras) => extras.nodes.push(lastByteChanged(extras.nodes.shift()))],
    ['code_mismatch', (extras) => Object.assign(extras.accounts[0], { code: '0x00' })],
    ['altered_bundle', (extras) => extras.accounts.reverse()],
    ['altered_bundle', (extras) => extras.nodes.push('0xc0')],
  ])('are verified when a bundle is read: %s', ([code, alter]) => {
    const stored = structuredClone(encodeBundle(bundle));
    alter(stored.extras);
    expect(() => verifyBundle(stored, 'The bundle')).toThrow(expect.objectContaining({ code, exitCode: 3 }));
  });
});
