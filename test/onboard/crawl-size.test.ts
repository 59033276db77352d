import { RLP } from '@ethereumjs/rlp';
import { expect, test } from 'vitest';
import { EMPTY_ROOT, keccak, toBytes, toHex } from '../../src/chain/hex.js';
import { crawlFetcher } from '../../src/onboard/crawl/crawl-fetcher.js';
import { estimateCrawl, likeliestSize } from '../../src/onboard/crawl/estimate.js';
import { MethodFailed } from '../../src/onboard/storage-fetcher.js';
import { address } from '../support/model-chain.js';
import { seeded } from '../support/seeded.mjs';
import { testWorkspace } from '../support/workspace.js';
import { contextOf, rawTrieNode, secretSlots } from './crawl-support.js';

const A = address(0xa);
const DIGITS = [...'0123456789abcdef'];
const estimate = (rpc, storageRoot) => estimateCrawl({ rpc }, { number: 1 }, { address: A, storageRoot });

/** What 32 proofs show of a trie of `size` random keys, drawing only the branches that they pass. */
function sample(size, { below }) {
  const seen = { leaves: 0, unseen: [] };
  const deal = (count) => {
    const counts = DIGITS.map(() => (count > 480 ? Math.round(count / 16) : 0));
    if (count <= 480) for (let at = 0; at < count; at++) counts[below(16)]++;
    return counts;
  };
  const descend = (path, keys, probes) => {
    if (keys === 0) return;
    if (probes === 0) return seen.unseen.push(path);
    if (keys === 1) return seen.leaves++;
    const [keyCounts, probeCounts] = [deal(keys), deal(probes)];
    for (const [at, digit] of DIGITS.entries()) descend(path + digit, keyCounts[at], probeCounts[at]);
  };
  descend('', size, 32);
  return seen;
}

test('the estimate is within a factor of 1.5 from 1 to 100 million slots', () => {
  const random = seeded('sizes');
  for (let step = 0; step <= 24; step++) {
    const size = Math.round(10 ** (step / 3));
    const { leaves, unseen } = sample(size, random);
    expect(Math.abs(Math.log(likeliestSize(leaves, unseen) / size)), `${size} slots`).toBeLessThan(Math.log(1.5));
  }
});

test.each([1, 2, 30, 400])('real proofs of %i slots give an estimate within a factor of 1.5', async (size) => {
  const node = await rawTrieNode(secretSlots(size));
  const { slots, hashes } = await estimate(node, node.root);
  expect(Math.abs(Math.log(slots / size))).toBeLessThan(Math.log(1.5));
  expect(hashes).toBeGreaterThan(0);
});

test('empty storage is estimated without a node', async () => {
  expect(await estimate(undefined, EMPTY_ROOT)).toEqual({ slots: 0, hashes: 0 });
});

test('a crawl past the slot limit hands the account to the next method', async (t) => {
  // Nine levels of full branches with equal children stand for 16^9 leaves. Every key is absent at its leaf.
  const proof = [toHex(RLP.encode([`0x3${'0'.repeat(55)}`, 1]))];
  while (proof.length < 10) proof.unshift(toHex(RLP.encode([...Array(16).fill(keccak(toBytes(proof[0]))), '0x'])));
  const request = async (_, [, keys]) => ({ storageProof: keys.map((key) => ({ key, value: '0x0', proof })) });
  const fetcher = crawlFetcher(contextOf(testWorkspace(t), { request }, [A]), [A]);
  const bundle = { header: { number: 1 }, accounts: [{ address: A, storageRoot: keccak(toBytes(proof[0])) }] };
  const error = await fetcher.reach(bundle).catch((error) => error);
  expect(error).toBeInstanceOf(MethodFailed);
  expect(error).toMatchObject({ accounts: [A], message: expect.stringContaining('at most 200,000 slots') });
}, 60_000);
