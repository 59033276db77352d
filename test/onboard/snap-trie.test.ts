// Range proofs and healing on tries of every shape, against @ethereumjs/trie. Hashed keys never give most of these.
import { RLP } from '@ethereumjs/rlp';
import { Trie } from '@ethereumjs/trie';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { keccak, randomId, toHex } from '../../src/chain/hex.js';
import { PeerLied } from '../../src/net/p2p/peer-failed.js';
import { RlpReader } from '../../src/net/p2p/rlp-reader.js';
import { decodeNode } from '../../src/onboard/crawl/crawl-node.js';
import { Healing } from '../../src/onboard/snap/heal.js';
import { BUCKETS, checkRange, originOf } from '../../src/onboard/snap/range.js';
import { WorkingCopy } from '../../src/onboard/snap/working-copy.js';
import { bucketOf } from '../../src/trie/leaves.js';
import { eachLeaf, sortWrites, spliceLeaves } from '../../src/trie/splice.js';
import { hashSubtrees } from '../../src/trie/storage-root.js';
import { compactPath } from '../../src/trie/trie-node.js';
import { address } from '../support/hex.mjs';
import { workspace } from '../support/workspace.js';
import { hashedLeaves, leafSets, pack, storageEntries } from '../trie/tries.js';

const space = workspace();
afterAll(() => space.close());
const RUNS = { numRuns: 150 * Number(process.env.FUZZ_SCALE ?? 1), seed: 1 };

async function trieOf(leaves) {
  const trie = new Trie();
  for (const { key, value } of storageEntries(leaves)) await trie.put(Uint8Array.from(key), value);
  const prove = async (...keys) =>
    (await Promise.all(keys.map((key) => trie.createProof(Uint8Array.from(key)))))
      .flat()
      .map((node) => Buffer.from(node));
  return { account: { address: address(1), storageRoot: toHex(trie.root()) }, prove };
}

const slotsOf = (leaves) =>
  new RlpReader(Buffer.from(RLP.encode(storageEntries(leaves).map(({ key, value }) => [key, value])))).list();

const someLeaves = leafSets.filter((leaves) => leaves.length > 0);

test('a range is taken with its proof, and refused if a slot is left out, changed or added', async () => {
  const outcomes = new Set();
  const property = fc.asyncProperty(
    someLeaves,
    fc.nat(),
    fc.nat(2),
    fc.nat(),
    fc.nat(),
    async (all, a, shift, b, c) => {
      const first = Math.max(bucketOf(all[a % all.length].key, 0, 4) + shift - 1, 0) % BUCKETS;
      const origin = Buffer.from(originOf(first), 'hex');
      const rest = all.filter(({ key }) => key.compare(origin) >= 0);
      const range = rest.slice(0, b % (rest.length + 1));
      const { account, prove } = await trieOf(all);
      const proof = await prove(origin, ...range.slice(-1).map(({ key }) => key));
      const check = (leaves) => checkRange(account, first, { slots: slotsOf(leaves), proof });

      const { leaves, end } = await check(range);
      expect(leaves).toEqual(pack(range));
      const cut = range.length > 0 ? bucketOf(range.at(-1).key, 0, 4) : first;
      expect(end).toBe(range.length === rest.length ? BUCKETS : cut);
      outcomes.add(`${range.length > 0} ${end === BUCKETS}`);
      if (range.length === 0) return;

      const at = c % range.length;
      const neighbour = Buffer.from(range[at].key);
      neighbour[31] ^= 1;
      const isNew = !all.some(({ key }) => key.equals(neighbour));
      const lies = [
        range.with(at, { ...range[at], value: range[at].value === 1n ? 2n : 1n }),
        range.toSpliced(at, 0, range[at]),
        ...(at < range.length - 1 ? [range.toSpliced(at, 1)] : []),
        ...(isNew ? [range.toSpliced(at + (neighbour[31] & 1), 0, { key: neighbour, value: 1n })] : []),
      ];
      for (const lie of lies) await expect(check(lie)).rejects.toThrow(PeerLied);
    },
  );
  await fc.assert(property, RUNS);
  expect(outcomes.size).toBe(4);
});

/** Peers that give at most `most` nodes of this trie for a request. */
async function peersOf(leaves, most) {
  const { account, prove } = await trieOf(leaves);
  const byHash = new Map((await prove(...leaves.map(({ key }) => key))).map((node) => [keccak(node), node]));
  const byPath = new Map();
  const place = ({ path, reference }) => {
    if (!byHash.has(reference)) return;
    byPath.set(toHex(compactPath(path, false)), byHash.get(reference));
    decodeNode(account.address, path, reference, toHex(byHash.get(reference))).children.forEach(place);
  };
  place({ path: '', reference: account.storageRoot });
  const peer = { trieNodes: async (_id, paths) => paths.slice(0, most).map((path) => byPath.get(toHex(path))) };
  return { account, peers: { lanes: 3, ask: async (_target, request, check) => check(await request(peer)) } };
}

async function copyOf(leaves, depth) {
  const table = Buffer.from(await hashSubtrees([pack(leaves)], { depth, checkSlots: false }));
  const read = async (buckets) => pack(leaves.filter(({ key }) => buckets.includes(bucketOf(key, 0, depth))));
  return new WorkingCopy(space.store, space.path(randomId()), { table, depth, read });
}

async function heal(copy, leaves, most) {
  const { account, peers } = await peersOf(leaves, most);
  let nodes = 0;
  await new Healing(account, copy).run(peers, { header: {} }, (count) => (nodes += count));
  await copy.rehash();
  expect(copy.root).toBe(account.storageRoot);
  return nodes;
}

async function collect(chunks) {
  const all = [];
  for await (const chunk of chunks) all.push(chunk);
  return Buffer.concat(all);
}

test('healing turns any storage into any other, one after another, and its writes alone do the same', async () => {
  const fates = fc.array(fc.array(fc.nat(3), { minLength: 1, maxLength: 12 }), { minLength: 3, maxLength: 3 });
  const property = fc.asyncProperty(someLeaves, fates, fc.nat(4), fc.nat(4), async (all, fates, depth, most) => {
    const [before, ...later] = fates.map((fate) =>
      all.flatMap((leaf, at) => [[], [{ ...leaf, value: 7n }], [leaf], [leaf]][fate[at % fate.length]]),
    );
    const copy = await copyOf(before, depth);
    for (const leaves of later.filter((leaves) => leaves.length > 0)) {
      await heal(copy, leaves, 1 + most);
      expect(await collect(copy.scan())).toEqual(pack(leaves));
      const writes = await collect(copy.writes());

      expect(spliceLeaves(pack(before), sortWrites(eachLeaf(writes)))).toEqual(pack(leaves));
    }
  });
  await fc.assert(property, RUNS);
});

test("healing asks only for a changed slot's path, and keeps its raw slot", async () => {
  const before = hashedLeaves(600);
  const at = before.findIndex(({ slot }) => slot);
  const after = before.with(at, { ...before[at], value: 123n });
  const copy = await copyOf(before, 1);
  expect(await heal(copy, after, 100)).toBe((await (await trieOf(after)).prove(after[at].key)).length);
  expect(await collect(copy.writes())).toEqual(pack([after[at]]));
});
