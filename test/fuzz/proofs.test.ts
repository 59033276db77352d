import { RLP } from '@ethereumjs/rlp';
import { beforeAll, expect, test } from 'vitest';
import { decodeHeader, headerFields } from '../../src/chain/header.js';
import { keccak, toBytes, toHex, ZERO_HASH } from '../../src/chain/hex.js';
import { headerFromBlock } from '../../src/net/rpc/block-header.js';
import { decodeNode } from '../../src/onboard/crawl/crawl-node.js';
import { proveAccount, proveSlot } from '../../src/proofs/account-proof.js';
import { encodeBundle, verifyBundle } from '../../src/proofs/bundle.js';
import { NodeSet } from '../../src/proofs/node-set.js';
import { address, hashedSlot, ModelChain, slots, word } from '../support/model-chain.js';
import { attempt, damaged, damagedJson, fuzz } from './fuzz.js';

const ACCOUNTS = Array.from({ length: 40 }, (_, at) => address(at + 1));
const SLOTS = Array.from({ length: 60 }, (_, slot) => word(slot));
const chain = new ModelChain();
let bundle;
let slotProofs;

// Half of the accounts and slots are absent.
beforeAll(async () => {
  const others = ACCOUNTS.slice(1, 20).map((account, at) => ({ address: account, balance: at + 1 }));
  await chain.mine({ address: ACCOUNTS[0], storage: slots(30), nonce: 1, code: '0x6001' }, ...others);
  bundle = await chain.bundle(ACCOUNTS);
  slotProofs = await chain.storageProofs(ACCOUNTS[0], SLOTS);
});

function damagedProof(random, proof, strangers) {
  const at = random.below(proof.length);
  const node = toHex(damaged(random, toBytes(proof[at])));
  return random.pick([
    proof.with(at, node),
    proof.with(at, random.pick(strangers)),
    proof.toSpliced(at, 1),
    proof.slice(0, at),
    proof.toSpliced(at, 0, node).reverse(),
    strangers,
  ]);
}

test('a damaged account proof is refused, or proves the true account', async () => {
  const outcomes = await fuzz('account proofs', 600, async (random) => {
    const { code: _code, ...account } = random.pick(bundle.accounts);
    const nodes = new NodeSet(damagedProof(random, account.proof, random.pick(bundle.accounts).proof));
    const result = await attempt(() => proveAccount(bundle.header.stateRoot, account.address, nodes));
    if (result.value) expect(result.value).toEqual(account);
    return result;
  });
  expect(outcomes).toEqual(['accepted', 'bad_account_proof']);
});

test('a damaged storage proof is refused, or proves the true value', async () => {
  const outcomes = await fuzz('storage proofs', 600, async (random) => {
    const { key, value, proof } = random.pick(slotProofs);
    const nodes = new NodeSet(damagedProof(random, proof, random.pick(slotProofs).proof));
    const result = await attempt(() => proveSlot(bundle.accounts[0], key, nodes));
    if (result.value) expect(result.value).toEqual({ value, proof });
    return result;
  });
  expect(outcomes).toEqual(['accepted', 'bad_storage_proof']);
});

/** A node that is nearly right for a key: of any kind, with items of any length and nesting. */
function oddNode(random, key, depth = 0) {
  const { below, pick, bytes, list } = random;
  const item = () =>
    depth < 2 && below(6) === 0 ? oddNode(random, key, depth + 1) : bytes(pick([0, 0, 1, 31, 32, 33]));
  if (below(3) === 0) return list(pick([0, 1, 3, 16, 17, 17, 17, 18]), item);
  const nibbles = key.slice(2, 2 + pick([0, 1, 2, 63, 64, 64, 64]));
  const flags = nibbles.length % 2 ? pick(['1', '3', '5']) : pick(['00', '20', '20', '21']);
  const account = [bytes(1), bytes(3), bytes(pick([32, 32, 31])), bytes(32)].slice(0, pick([4, 4, 3]));
  return [toBytes(`0x${flags}${nibbles}`), pick([item(), RLP.encode(item()), RLP.encode(account)])];
}

test('a malformed node under its own hash is refused by name, or gives a well-formed answer', async () => {
  const outcomes = await fuzz('trie nodes', 600, async (random) => {
    const [account, slot] = [ACCOUNTS[0], SLOTS[0]];
    const isAccount = random.below(3) === 0;
    const encoded = RLP.encode(oddNode(random, isAccount ? keccak(toBytes(account)) : hashedSlot(slot)));
    const rlp = toHex(random.below(3) === 0 ? damaged(random, encoded) : encoded);
    const [root, nodes] = [keccak(toBytes(rlp)), new NodeSet([rlp])];
    const result = await attempt(() =>
      isAccount
        ? proveAccount(root, account, nodes).storageRoot
        : proveSlot({ address: account, storageRoot: root }, slot, nodes).value,
    );
    const crawled = await attempt(() => decodeNode(account, '', root, rlp));
    if (result.value) expect(result.value).toMatch(/^0x[0-9a-f]{64}$/);
    if (!isAccount && crawled.value?.value) {
      expect(result.value).toBe(`0x${crawled.value.end}` === hashedSlot(slot) ? crawled.value.value : ZERO_HASH);
    }
    return result;
  });
  expect(outcomes).toEqual(['accepted', 'bad_account_proof', 'bad_storage_proof']);
});

test('a damaged header is refused, or has the hash and the fields of its own bytes', async () => {
  const outcomes = await fuzz('headers', 1000, async (random) => {
    const bytes = damaged(random, toBytes(bundle.header.rlp));
    const result = await attempt(() => decodeHeader(toHex(bytes)));
    if (result.refusal) return result;
    const items = RLP.decode(bytes).map((item) => toHex(item));
    const [number, timestamp] = [8, 11].map((at) => Number(items[at].replace('0x', '0x0')));
    const identity = { hash: keccak(bytes), parentHash: items[0], stateRoot: items[3], number, timestamp };
    expect(result.value).toEqual({ ...identity, rlp: toHex(bytes) });
  });
  expect(outcomes).toEqual(['accepted', 'bad_header']);
});

test("a node's damaged block is refused, or gives the true header", async () => {
  const outcomes = await fuzz('header replies', 300, async (random) => {
    const result = await attempt(() => headerFromBlock(damagedJson(random, headerFields(bundle.header.rlp))));
    if (result.value) expect(result.value).toEqual(bundle.header);
    return result;
  });
  expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'header_hash_mismatch']));
});

test('a damaged proof bundle is refused, or holds only true accounts', async () => {
  const accounts = [0, 1, 39].map((at) => bundle.accounts[at]);
  const outcomes = await fuzz('bundles', 400, async (random) => {
    const json = damagedJson(random, encodeBundle({ ...bundle, accounts }));
    const result = await attempt(() => verifyBundle(json, 'The bundle'));
    if (result.refusal) return result;
    expect(result.value.header).toEqual(bundle.header);
    for (const account of result.value.accounts) {
      expect([account]).toEqual((await chain.bundle([account.address])).accounts);
    }
  });
  expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'altered_bundle', 'bad_account_proof', 'bad_input']));
});
