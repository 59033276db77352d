import { RLP } from '@ethereumjs/rlp';
import { Trie } from '@ethereumjs/trie';
import { describe, expect, it } from 'vitest';
import { toBytes, toHex } from '../../src/chain/hex.js';
import { proveSlot } from '../../src/proofs/account-proof.js';
import { NodeSet } from '../../src/proofs/node-set.js';
import { SparseTrie } from '../../src/proofs/sparse-trie.js';
import { word } from '../support/hex.mjs';
import { seeded } from '../support/seeded.mjs';

const range = (first, count) => Array.from({ length: count }, (_, at) => word(first + at));

/** A sparse trie beside a whole one from @ethereumjs, which gives the proofs. */
async function setUp(size) {
  const [whole, values, sparse] = [new Trie({ useKeyHashing: true }), new Map(), new SparseTrie()];
  async function write(key, value) {
    values.set(key, value);
    await (value === 0 ? whole.del(toBytes(key)) : whole.put(toBytes(key), RLP.encode(value)));
  }
  for (const key of range(0, size)) await write(key, 1);
  const root = () => toHex(whole.root());
  const proofOf = async (key) => (await whole.createProof(toBytes(key))).map((node) => toHex(node));
  /** Gives the keys of each round. `answers(key)` may withhold a proof, or throw. */
  async function prove(keys, { written = [], answers = (_key) => true } = {}) {
    const rounds = [];
    const ask = async (asked) => {
      rounds.push(asked);
      for (const key of asked) if (answers(key)) sparse.nodes.add(await proofOf(key));
    };
    await sparse.prove(root(), keys, ask, written);
    return rounds;
  }
  async function expectProven(keys) {
    for (const key of keys) {
      expect(sparse.isProven(key, root())).toBe(true);
      expect(proveSlot({ storageRoot: root() }, key, sparse)).toEqual({
        value: word(values.get(key) ?? 0),
        proof: await proofOf(key),
      });
    }
  }
  return { sparse, write, root, proofOf, prove, expectProven };
}

describe('a sparse trie', () => {
  it.each([1, 2, 3])('follows random writes, deletions and outages in bounded memory (seed %i)', async (seed) => {
    const { below } = seeded(seed);
    const size = [0, 3, 40, 300][seed];
    const { sparse, write, root, prove, expectProven } = await setUp(size);
    let [keys, mostLive] = [[], 0];
    for (let block = 0; block < 80; block++) {
      if (block % 20 === 0) keys = [...new Set(range(0, 25).map(() => word(below(2 * size))))];
      sparse.keepOnly(keys);
      const writes = range(0, below(12)).map(() => word(below(2 * size)));
      for (const key of writes) await write(key, below(3) === 0 ? 0 : 1 + below(1000));
      if (below(5) === 0) {
        let left = below(4);
        const answers = () => left-- > 0 || expect.unreachable('outage');
        await prove(keys, { answers }).catch((error) => expect(error.message).toContain('outage'));
        continue;
      }
      const asked = (await prove(keys, { written: below(2) ? writes : [] })).flat();
      expect(new Set(asked).size).toBe(asked.length);
      await expectProven(keys);
      expect(await prove(keys)).toEqual([]);
      const live = new Set(keys.flatMap((key) => proveSlot({ storageRoot: root() }, key, sparse).proof));
      mostLive = Math.max(mostLive, live.size);
      expect(sparse.nodes.size).toBeLessThan(4 * mostLive + 300);
    }
  });

  it('asks for new keys at once, and then for no more keys than there are new nodes', async () => {
    const { write, prove, proofOf, expectProven } = await setUp(300);
    const keys = range(0, 300);
    expect((await prove(keys)).map((round) => round.length)).toEqual([300]);
    await write(keys[7], 2);
    const [rounds, { length: depth }] = [await prove(keys), await proofOf(keys[7])];
    expect(rounds.length).toBeLessThanOrEqual(depth);
    expect(rounds.flat()).toHaveLength(rounds.length);
    await expectProven(keys);
  });

  it('needs one round if it is told what was written, watched or not', async () => {
    const { write, prove, expectProven } = await setUp(300);
    const [keys, written] = [range(0, 100), range(98, 4)];
    await prove(keys);
    for (const key of written) await write(key, 2);
    expect(await prove(keys, { written })).toEqual([written]);
    await expectProven(keys);
  });

  it('starts from remembered proofs', async () => {
    const { sparse, prove, proofOf, expectProven } = await setUp(50);
    const keys = range(40, 20);
    for (const key of keys) sparse.remember(key, await proofOf(key));
    expect(await prove(keys)).toEqual([]);
    await expectProven(keys);
  });

  it('learns from other nodes the paths that they prove, and no path that stops short', async () => {
    const { sparse, write, root, prove, proofOf, expectProven } = await setUp(300);
    const [cut, ...keys] = range(280, 40);
    const proofs = await Promise.all(keys.map(proofOf));
    const source = sparse.learningFrom(new NodeSet(proofs.flat()));
    expect(keys.map((key) => source.proofOf(root(), key).proof)).toEqual(proofs);
    expect(() => source.proofOf(root(), cut)).toThrow('is missing');
    expect(sparse.isProven(cut, root())).toBe(false);
    await write(keys[0], 2);
    expect(await prove(keys, { written: [keys[0]] })).toEqual([[keys[0]]]);
    await expectProven(keys);
  });

  it('replaces a proven path with a remembered proof under another root', async () => {
    const { sparse, write, root, prove, proofOf, expectProven } = await setUp(50);
    const [key, before] = [word(7), root()];
    await prove([key]);
    await write(key, 2);
    sparse.remember(key, await proofOf(key));
    expect(sparse.isProven(key, before)).toBe(false);
    expect(await prove([key])).toEqual([]);
    await expectProven([key]);
  });

  it('leaves out only a key whose proof is withheld', async () => {
    const { sparse, write, root, prove, expectProven } = await setUp(50);
    const [withheld, ...others] = range(0, 50);
    await prove([withheld, ...others]);
    for (const key of [withheld, others[9]]) await write(key, 2);
    const rounds = await prove([withheld, ...others], { answers: (key) => key !== withheld });
    expect(rounds).toEqual([[withheld], others]);
    expect(sparse.isProven(withheld, root())).toBe(false);
    await expectProven(others);
  });
});
