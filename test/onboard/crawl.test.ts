import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { UnreachableError, VerificationError } from '../../src/chain/errors.js';
import { keccak, toBytes } from '../../src/chain/hex.js';
import { SILENT } from '../../src/chain/progress.js';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { crawlFetcher } from '../../src/onboard/crawl/crawl-fetcher.js';
import { MAX_KEPT_PROBES, ProbeBook } from '../../src/onboard/crawl/probe-book.js';
import { probesOf } from '../../src/onboard/crawl/probe-index.js';
import { MAX_STALLS } from '../../src/onboard/stalls.js';
import { MethodFailed, WindowMoved } from '../../src/onboard/storage-fetcher.js';
import { address, hashedSlot, ModelChain, pageOut, slots, word } from '../support/model-chain.js';
import { seeded } from '../support/seeded.mjs';
import { testWorkspace, workspace } from '../support/workspace.js';
import {
  contextOf,
  crawl,
  hashOfWords,
  modelNode,
  publishFetched,
  rawTrieNode,
  refusal,
  secretSlots,
} from './crawl-support.js';

const [A, B, C] = [0xa, 0xb, 0xc].map((n) => address((1n << 159n) + BigInt(n)));
const tooMany = () => {
  throw refusal('too many storage keys');
};
const values = (entries) => entries.map(({ hashed_slot, value }) => [hashed_slot, value]);
const chainWith = async (storage) => {
  const chain = new ModelChain();
  await chain.mine({ address: A, nonce: 1, storage });
  return chain;
};

/** The first two slots from `first` on whose hashes share this many nibbles. */
function closePair(first, nibbles) {
  const seen = new Map();
  for (let from = first; ; from += 1000n) {
    for (const { key, slot } of probesOf(slots(1000).map(([at]) => word(from + BigInt(at))))) {
      const other = seen.get(key.slice(0, nibbles));
      if (other) return [BigInt(other), BigInt(slot)];
      seen.set(key.slice(0, nibbles), slot);
    }
  }
}

describe('a first crawl', () => {
  test('gives the whole storage of accounts of every size, and asks nothing about an empty one', async (t) => {
    const space = testWorkspace(t);
    const chain = await chainWith(secretSlots(120));
    await chain.mine({ address: B, storage: secretSlots(1) }, { address: C, balance: 5 });
    const node = modelNode(chain);
    const checkpoint = await crawl(space, node, await chain.bundle([A, B, C]));
    for (const account of [A, B, C]) {
      expect(values(await pageOut(space.store, checkpoint, account))).toEqual(values(chain.entries(account)));
    }
    expect(checkpoint.accounts.map((account) => account.unknown_slot_count)).toEqual([120, 1, 0]);
    expect(checkpoint.sources).toMatchObject([{ kind: 'proofs', requests: node.calls.length, accounts: [A, B, C] }]);
    expect(node.calls.map((call) => call.address)).not.toContain(C);
    expect(node.keys().length).toBeLessThan(1.5 * 121);
  });

  test('learns the slots of variables, arrays, strings, proxies and mappings of known addresses', async (t) => {
    const space = testWorkspace(t);
    const owner = BigInt(address(0xabcdefn << 136n));
    const run = (first, count) => slots(count).map(([at, value]) => [first + BigInt(at), value]);
    const chain = await chainWith([
      [0, (1n << 160n) + owner],
      [70, 40],
      ...run(hashOfWords(70), 40),
      [3, 2 * 200 + 1],
      ...run(hashOfWords(3), 7),
      ['0x360894a13ba1a3210667c828492db98dca3e2076cc3735a920a3ca505d382bbc', 9],
      ...run(hashOfWords(owner, 5), 3),
      [hashOfWords(A, 1), 8],
      [hashOfWords(2, A), 8],
      [hashOfWords(A, hashOfWords(A, 2)), 8],
    ]);
    const checkpoint = await crawl(space, modelNode(chain), await chain.bundle([A]));
    expect(await pageOut(space.store, checkpoint, A)).toEqual(chain.entries(A));
  });

  test('passes a long extension to a branch with inline leaves, and a refetch collapses it', async (t) => {
    const space = testWorkspace(t);
    const data = hashOfWords(0);
    const [first, last] = closePair(data, 8);
    const chain = await chainWith([[0, last - data + 1n], ...[first, last].map((slot) => [slot, 1])]);
    const [{ proof }] = await chain.storageProofs(A, [word(last)]);
    expect(proof.at(-1).length).toBeLessThan(66);
    const base = await crawl(space, modelNode(chain), await chain.bundle([A]));
    expect(values(await pageOut(space.store, base, A))).toEqual(values(chain.entries(A)));

    await chain.mine({ address: A, storage: [[last, 0]] });
    const next = await crawl(space, modelNode(chain), await chain.bundle([A]), base);
    expect(values(await pageOut(space.store, next, A))).toEqual(values(chain.entries(A)));
  });

  test('gives up at once on a node that is too deep to search for', async (t) => {
    // Their hashes share ten nibbles.
    const pair = [1000727376, 1001365196];
    const [left, right] = pair.map((slot) => hashedSlot(word(slot)).slice(0, 12));
    expect(left).toBe(right);
    const chain = await chainWith(pair.map((slot) => [slot, 1]));
    const fetcher = crawlFetcher(contextOf(testWorkspace(t), modelNode(chain), [A]), [A]);
    const error = await fetcher.reach(await chain.bundle([A])).catch((error) => error);
    expect(error).toBeInstanceOf(MethodFailed);
    expect(error).toMatchObject({ method: 'proofs', accounts: [A], message: expect.stringMatching(/too deep/) });
  });

  test('names a leaf with the value zero, as anvil leaves them', async (t) => {
    const node = await rawTrieNode(slots(3, 0, (slot) => slot));
    const fetcher = crawlFetcher(contextOf(testWorkspace(t), node, [A]), [A]);
    const bundle = { header: { number: 1 }, accounts: [{ address: A, storageRoot: node.root }] };
    await expect(fetcher.reach(bundle)).rejects.toMatchObject({ code: 'zero_valued_leaf', exitCode: 3 });
  });

  test('stops searching when it is aborted', async (t) => {
    const chain = await chainWith(closePair(1n << 200n, 8).map((slot) => [slot, 1]));
    const controller = new AbortController();
    const progress = { ...SILENT, note: (message) => controller.abort(new Error(message)) };
    const context = contextOf(testWorkspace(t), modelNode(chain), [A], { signal: controller.signal, progress });
    await expect(crawlFetcher(context, [A]).reach(await chain.bundle([A]))).rejects.toThrow(/8 nibbles deep/);
  });
});

describe('a node that misbehaves', () => {
  const space = workspace();
  let chain;
  let bundle;
  beforeAll(async () => {
    chain = await chainWith(secretSlots(40));
    bundle = await chain.bundle([A]);
  });
  afterAll(() => space.close());
  const feedOf = (node, view = undefined) => crawlFetcher(contextOf(space, node, [A]), [A], view);
  const leaf = async () => (await chain.storageProofs(A, [word(secretSlots(1)[0][0])]))[0].proof.at(-1);
  const flip = (hex) => `${hex.slice(0, -1)}${hex.endsWith('2') ? '3' : '2'}`;
  const inProofs = (change) => (entries) => entries.map((entry) => ({ ...entry, proof: change(entry.proof) }));

  test.each([
    ['alters one leaf', 'bad_storage_proof', (at) => inProofs((all) => all.map((n) => (n === at ? flip(n) : n)))],
    ['cuts one proof short', 'bad_storage_proof', (at) => inProofs((all) => all.filter((n) => n !== at))],
    ['drops one key', 'proof_withheld', (at) => (entries) => entries.filter(({ proof }) => !proof.includes(at))],
    ['gives no proofs', 'proof_withheld', () => () => []],
    [
      'claims a wrong value',
      'proof_contradicted',
      (at) => (entries) => entries.map((entry) => (entry.proof.includes(at) ? { ...entry, value: '0x7' } : entry)),
    ],
  ])('fails verification if it %s', async (_, code, alter) => {
    const fetcher = feedOf(modelNode(chain, alter(await leaf())));
    const error = await fetcher.reach(bundle).catch((error) => error);
    expect([error instanceof VerificationError, error.code]).toEqual([true, code]);
    await expect(publishFetched(space.store, fetcher, bundle)).rejects.toThrow(/only after/);
  });

  const refusing = async (text) => {
    const at = await leaf();
    return modelNode(chain, (entries) => {
      if (entries.some(({ proof }) => proof.includes(at))) throw refusal(text);
      return entries;
    });
  };

  test('is not taken for a moved window if it refuses one key', async () => {
    const fetcher = feedOf(await refusing('internal error'));
    await expect(fetcher.reach(bundle)).rejects.toMatchObject({ code: 'slot_refused', exitCode: 5 });
  });

  test('is given up on if it calls one key too old at every block', async () => {
    const fetcher = feedOf(await refusing('missing trie node'));
    let error;
    for (let reaches = 0; reaches < 30 && (!error || error instanceof WindowMoved); reaches++) {
      error = await fetcher.reach(bundle).catch((error) => error);
    }
    expect(error).toBeInstanceOf(MethodFailed);
  });

  test('ends a refetch as unreachable if it serves no block', async () => {
    const empty = await chainWith([]);
    const view = await openCheckpointView(space.store, await crawl(space, modelNode(empty), await empty.bundle([A])));
    const fetcher = feedOf({ request: () => Promise.reject(refusal('no such state')) }, view);
    for (let stalls = 0; stalls < MAX_STALLS; stalls++)
      await expect(fetcher.reach(bundle)).rejects.toThrow(WindowMoved);
    const error = await fetcher.reach(bundle).catch((error) => error);
    expect([error.constructor, error.code]).toEqual([UnreachableError, 'refetch_failed']);
  });

  test.each([
    ['refuses', (entries) => (entries.length > 3 ? tooMany() : entries)],
    ['silently drops', (entries) => entries.slice(0, 3)],
  ])('is still crawled if it %s more than three keys a call', async (_, alter) => {
    const node = modelNode(chain, alter);
    const checkpoint = await crawl(space, node, bundle);
    expect(checkpoint.accounts[0].slot_count).toBe(40);
    expect(node.calls.filter(({ keys }) => keys.length > 3).length).toBeLessThan(8);
  });

  test('is not blamed for the proofs of a block that replaced the one asked for', async () => {
    const other = await chainWith(secretSlots(3, 'other'));
    await expect(feedOf(modelNode(other)).reach(bundle)).rejects.toThrow(WindowMoved);
  });
});

describe('a moving window', () => {
  test('costs only the nodes that changed, and no probe for a leaf that was pushed down', async (t) => {
    const space = testWorkspace(t);
    const [old, arriving] = closePair(1n << 100n, 3);
    const chain = await chainWith([...secretSlots(100), [old, 1]]);
    const node = modelNode(chain);
    const fetcher = crawlFetcher(contextOf(space, node, [A]), [A]);
    await fetcher.reach(await chain.bundle([A]));
    await chain.mine({ address: A, storage: [[arriving, 2]] });
    node.calls.length = 0;
    const bundle = await chain.bundle([A]);
    await fetcher.reach(bundle);
    expect(node.calls.map(({ keys }) => keys.length)).toEqual(node.calls.map(() => 1));
    expect(node.calls.length).toBeLessThanOrEqual(5);
    const checkpoint = await publishFetched(space.store, fetcher, bundle);
    expect(values(await pageOut(space.store, checkpoint, A))).toEqual(values(chain.entries(A)));
  });
});

describe('a refetch', () => {
  test('says that it holds the accounts up, and what would help, when a search takes minutes', async (t) => {
    const space = testWorkspace(t);
    const chain = await chainWith(secretSlots(3));
    const base = await openCheckpointView(space.store, await chain.checkpoint(space.store, [A]));
    await chain.mine({ address: A, storage: closePair(1n << 200n, 8).map((slot) => [slot, 1]) });
    const controller = new AbortController();
    const progress = { ...SILENT, blocked: (cause) => controller.abort(new Error(cause)) };
    const context = contextOf(space, modelNode(chain), [A], { signal: controller.signal, progress });
    await expect(crawlFetcher(context, [A], base).reach(await chain.bundle([A]))).rejects.toThrow(
      new RegExp(`8 nibbles deep.*To advance ${A} without a search, give a node's enode as --peer`),
    );
  });

  test('of a large account gives its cost before it asks for anything, and counts as trouble while it lasts', async (t) => {
    const space = testWorkspace(t);
    const chain = await chainWith(slots(5));
    const view = await openCheckpointView(space.store, await chain.checkpoint(space.store, [A]));
    const base = { ...view, accounts: [{ ...view.accounts[0], slot_count: 1_000_000 }] };
    const unchanged = await chain.bundle([A]);
    await chain.mine({ address: A, storage: [[1, 77]] });
    const [node, bundle, notes, causes] = [modelNode(chain), await chain.bundle([A]), [], []];
    const note = (text) => notes.push({ text, asked: node.calls.length });
    const context = contextOf(space, node, [A], {
      progress: { ...SILENT, note, blocked: (cause) => causes.push(cause) },
    });
    const fetcher = crawlFetcher(context, [A], base);
    t.onTestFinished(() => fetcher.close(false));
    await fetcher.reach(unchanged);
    expect(notes).toEqual([]);

    const [started, cleared] = [vi.spyOn(globalThis, 'setInterval'), vi.spyOn(globalThis, 'clearInterval')];
    t.onTestFinished(() => void vi.restoreAllMocks());
    const reaching = fetcher.reach(bundle);
    started.mock.calls[0][0]();
    await reaching;
    expect(cleared).toHaveBeenCalledWith(started.mock.results[0].value);
    await fetcher.reach(bundle);
    const cost = /Among 1,000,000 slots, 1,000 new ones take about 16,000,000,000 hashes, or 1 hour .* --peer/;
    expect(notes).toEqual([{ text: expect.stringMatching(cost), asked: 0 }]);
    expect(causes).toEqual([notes[0].text]);
  });

  test('follows random writes and clears, down to nothing and up again', async (t) => {
    const space = testWorkspace(t);
    const { below } = seeded(6);
    const random = () => below(1000) / 1000;
    const pool = secretSlots(60).map(([slot]) => slot);
    const chain = await chainWith(secretSlots(30));
    let checkpoint = await chain.checkpoint(space.store, [A]);
    for (const [touched, cleared] of [
      [0.1, 0.5],
      [0.5, 0.2],
      [0.9, 0.95],
      [1, 1],
      [0.05, 0],
      [0.6, 0.5],
    ]) {
      const chosen = pool.filter(() => random() < touched);
      await chain.mine({ address: A, storage: chosen.map((slot) => [slot, random() < cleared ? 0 : chain.head + 99]) });
      checkpoint = await crawl(space, modelNode(chain), await chain.bundle([A]), checkpoint);
      expect(values(await pageOut(space.store, checkpoint, A))).toEqual(values(chain.entries(A)));
    }
  });

  test('stages only the change, keeps known slots, and asks nothing about an unchanged account', async (t) => {
    const space = testWorkspace(t);
    const storage = secretSlots(600);
    const chain = await chainWith(storage);
    await chain.mine({ address: B, storage: secretSlots(5) });
    const base = await chain.checkpoint(space.store, [A, B]);
    await chain.mine({ address: A, storage: storage.slice(0, 4).map(([slot], at) => [slot, 1000 * at]) });
    const node = modelNode(chain);
    const next = await crawl(space, node, await chain.bundle([A, B]), base);
    expect(await pageOut(space.store, next, A)).toEqual(chain.entries(A));
    expect(next.accounts.map(({ layers }) => layers.map(({ rows }) => rows))).toEqual([[600, 4], [5]]);
    expect(node.calls.map((call) => call.address)).not.toContain(B);
    expect(node.keys().length).toBeLessThanOrEqual(16);
    expect(next.sources[0].hashes).toBe(0);
  });
});

describe('costly probes', () => {
  test('outlive a crawl that was not published, and go once a source takes over', async (t) => {
    const space = testWorkspace(t);
    const pair = closePair(1n << 90n, 4);
    const chain = await chainWith(pair.map((slot) => [slot, 1]));
    const bundle = await chain.bundle([A]);
    const [first, second] = [modelNode(chain), modelNode(chain)];
    const fetcher = crawlFetcher(contextOf(space, first, [A]), [A]);
    await fetcher.reach(bundle);
    await fetcher.close(false);
    const kept = JSON.parse(readFileSync(space.path('work/probes.json'), 'utf8')).probes.map(([, slot]) => slot);
    expect(kept.length).toBeGreaterThan(0);

    const resumed = crawlFetcher(contextOf(space, second, [A], { source: { name: 'portal' } }), [A]);
    await resumed.reach(bundle);
    expect(second.keys()).toEqual(expect.arrayContaining(kept));
    await resumed.close(true);
    expect(existsSync(space.path('work/probes.json'))).toBe(false);
  });

  test('are ignored if the file is torn, of another version or wrong', async (t) => {
    const space = testWorkspace(t);
    const prefix = keccak(toBytes(word(1))).slice(2, 8);
    const file = (version, slot) => JSON.stringify({ version, probes: [[prefix, word(slot)]] });
    const found = [];
    for (const text of [file(1, 1), file(1, 1).slice(0, -5), file(2, 1), file(1, 2)]) {
      writeFileSync(space.path('probes.json'), text);
      found.push((await ProbeBook.open(space.root, SILENT)).find(prefix)?.slot);
    }
    expect(found).toEqual([word(1), undefined, undefined, undefined]);
  });

  test('are bounded in number, and the cheapest go first', async (t) => {
    const space = testWorkspace(t);
    const book = await ProbeBook.open(space.root, SILENT);
    const probes = probesOf(slots(MAX_KEPT_PROBES + 1000).map(([slot]) => word(slot)));
    for (const [at, probe] of probes.entries()) book.offer(probe.key.slice(0, at === 0 ? 9 : 7), probe);
    await book.flush();
    const again = await ProbeBook.open(space.root, SILENT);
    expect([0, 1, probes.length - 1].map((at) => again.find(probes[at].key) !== undefined)).toEqual([
      true,
      false,
      true,
    ]);
  });
});
