import { readdirSync, writeFileSync } from 'node:fs';
import { RLP } from '@ethereumjs/rlp';
import { Trie } from '@ethereumjs/trie';
import { afterAll, beforeAll, beforeEach, describe, expect, test, vi } from 'vitest';
import { listPins } from '../../src/catalog/pin.js';
import { keccak, toBytes, toHex, ZERO_HASH } from '../../src/chain/hex.js';
import { readBuckets } from '../../src/checkpoint/layers/read-leaves.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { openCheckpointView } from '../../src/checkpoint/read/checkpoint-view.js';
import { writeExport } from '../../src/export/write-export.js';
import { NodeSet, proofAlong } from '../../src/proofs/node-set.js';
import { changesBetween } from '../../src/state/changes.js';
import { leafCache } from '../../src/state/leaf-cache.js';
import { ProvenTable } from '../../src/state/proven-table.js';
import { storageEntries } from '../../src/state/storage-entries.js';
import { StorageTrie } from '../../src/state/storage-trie.js';
import { bucketOf } from '../../src/trie/leaves.js';
import { hashSubtrees, summarizeSubtrees } from '../../src/trie/storage-root.js';
import { openExportView } from '../support/export-view.js';
import { address, hashedSlot, ModelChain, slots, word } from '../support/model-chain.js';
import { testWorkspace, workspace } from '../support/workspace.js';

const trieNodeAt = async (view, account, path) => view.trieOf(account).nodeAt(path);

const [BIG, GROWING, SINGLE, ABSENT, UNTRACKED] = [1, 2, 3, 4, 5].map(address);
const ALL = [BIG, GROWING, SINGLE, ABSENT];
const chain = new ModelChain();
const space = workspace();
const { store } = space;
let older;
let newer;

async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}
const entriesOf = async (leaves) => storageEntries(Buffer.concat(await collect(leaves)));

async function oracle(entries) {
  const trie = new Trie();
  for (const { hashed_slot, value } of entries) await trie.put(toBytes(hashed_slot), RLP.encode(BigInt(value)));
  /** Without the nodes that stand inside their parents, which geth leaves out. */
  const proof = async (key) =>
    (await trie.createProof(toBytes(key)))
      .filter((node, at) => at === 0 || node.length >= 32)
      .map((node) => toHex(node));
  return { root: toHex(trie.root()), proof };
}

beforeAll(async () => {
  await chain.mine(
    { address: BIG, storage: slots(700), code: '0x6001', balance: 5 },
    { address: GROWING, storage: slots(20) },
    { address: SINGLE, storage: slots(1) },
  );
  older = await chain.checkpoint(store, ALL);
  await chain.mine(
    {
      address: BIG,
      storage: [
        [1, 0],
        [2, 99],
        [9000, 7],
      ],
      code: '0x6002',
      balance: 6,
    },
    { address: GROWING, storage: slots(400, 10, () => 3) },
  );
  newer = await chain.checkpoint(store, ALL, { base: older.snapshot_id });
  await writeExport(store, newer.snapshot_id, space.path('export'));
});
beforeEach(() => {
  leafCache.clear();
  vi.restoreAllMocks();
});
afterAll(() => space.close());

describe.for([
  ['a checkpoint', () => openCheckpointView(store, newer)],
  ['an export', () => openExportView(space.path('export'))],
])('a view of %s', ([, open]) => {
  test('gives the values and proofs of an independent trie, for present and absent slots', async () => {
    const view = await open();
    for (const account of ALL) {
      const entries = chain.entries(account);
      const trie = await oracle(entries);
      for (const slot of [...Array(40).keys(), 9000, 9001, 9002].map(word)) {
        const value = entries.find((entry) => entry.slot === slot)?.value ?? ZERO_HASH;
        expect(await view.storageAt(account, slot)).toBe(value);
        expect(await view.storageProof(account, slot)).toEqual({ value, proof: await trie.proof(hashedSlot(slot)) });
      }
    }
    expect(await view.account(BIG)).toEqual((await chain.bundle([BIG])).accounts[0]);
  });

  test('gives the leaves from any key on', async () => {
    const view = await open();
    const entries = chain.entries(BIG);
    expect(await entriesOf(view.leaves(BIG))).toEqual(entries);
    expect(await entriesOf(view.leaves(BIG, entries[333].hashed_slot))).toEqual(entries.slice(333));
    expect(await entriesOf(view.leaves(BIG, word(BigInt(entries[333].hashed_slot) + 1n)))).toEqual(entries.slice(334));
    expect(await entriesOf(view.leaves(BIG, word(2n ** 256n - 1n)))).toEqual([]);
    expect(await entriesOf(view.leaves(ABSENT))).toEqual([]);
  });

  test('names an untracked account, and refuses a malformed slot or path', async () => {
    const view = await open();
    const untracked = { code: 'untracked_account', address: UNTRACKED };
    await expect(view.account(UNTRACKED)).rejects.toMatchObject(untracked);
    await expect(view.storageAt(UNTRACKED, word(0))).rejects.toMatchObject(untracked);
    await expect(view.storageProof(UNTRACKED, word(0))).rejects.toMatchObject(untracked);
    await expect(collect(view.leaves(UNTRACKED))).rejects.toMatchObject(untracked);
    await expect(view.storageAt(BIG, '0x1')).rejects.toMatchObject({ code: 'bad_slot' });
    await expect(trieNodeAt(view, BIG, '0x')).rejects.toMatchObject({ code: 'bad_path' });
  });
});

test('narrow buckets are read through all layers, with or without their slots', async () => {
  const account = newer.accounts.find(({ address }) => address === BIG);
  expect(account.layers).toHaveLength(2);
  const prefixOf = (key) => Number(key.slice(0, 6));
  const buckets = [0, 1, 2, 9000].map((slot) => prefixOf(hashedSlot(word(slot)))).sort((a, b) => a - b);
  const entries = chain.entries(BIG).filter(({ hashed_slot }) => buckets.includes(prefixOf(hashed_slot)));
  const read = async (slots) => storageEntries(await readBuckets(store, account, buckets, 4, slots));
  expect(await read(true)).toEqual(entries);
  expect(await read(false)).toEqual(entries.map((entry) => ({ ...entry, slot: null })));
});

describe('a trie whose keys share long prefixes', () => {
  const tails = ['00', '01', '10', '1f', 'f000', 'f0000000', 'a'.repeat(40)];
  const heads = ['0000', '0001', '00f0', '7777', 'ffff'];
  const keys = [...heads.flatMap((head) => tails.map((tail) => head + tail.padStart(60, '0'))), 'f'.repeat(64)];
  const pair = ['3'.repeat(64), `${'3'.repeat(63)}4`];
  const entries = [...keys, ...pair]
    .sort()
    .map((key, at) => ({ hashed_slot: `0x${key}`, value: word(at % 5 ? at : 2n ** 255n) }));
  const leaves = entries.map((entry) =>
    Buffer.concat([toBytes(entry.hashed_slot), toBytes(entry.value), Buffer.alloc(33)]),
  );

  test.for([0, 1, 2, 4])(
    'has the nodes of an independent trie, inline ones too, when cut at depth %i',
    async (depth) => {
      const expected = await oracle(entries);
      const table = ProvenTable.check(await hashSubtrees(leaves, { depth, checkSlots: true }), depth, expected.root);
      const read = async (buckets) =>
        Buffer.concat(leaves.filter((leaf) => buckets.includes(bucketOf(leaf, 0, depth))));
      const trie = new StorageTrie(BIG, { cachedTable: () => table, read, explain: () => expect.unreachable() });
      const nodes = [];
      for (const queue = [{ path: '', reference: expected.root }]; queue.length > 0; ) {
        const { path, reference } = queue.pop();
        const { rlp, children } = await trie.nodeAt(path);
        expect(rlp.length < 66 ? rlp : keccak(toBytes(rlp))).toBe(reference);
        nodes.push(rlp);
        queue.push(...children);
      }
      expect(nodes.filter((rlp) => rlp.length < 66).length).toBeGreaterThan(10);
      expect(await trie.nodeAt('5')).toBeUndefined();
      for (const key of [...entries.map((entry) => entry.hashed_slot), word(2), word(2n ** 255n), word(2n ** 100n)]) {
        const { leaf, proof } = proofAlong(new NodeSet(nodes).follow(expected.root, key));
        expect(proof).toEqual(await expected.proof(key));
        const entry = entries.find(({ hashed_slot }) => hashed_slot === key);
        expect(leaf?.value).toBe(entry && toHex(RLP.encode(BigInt(entry.value))));
      }
    },
  );

  test('is not accepted from a table with the right root but records of another depth', async () => {
    for (const depth of [0, 4]) {
      const records = await hashSubtrees(leaves, { depth, checkSlots: true });
      expect(ProvenTable.check(records, 1, summarizeSubtrees(records).root)).toBeUndefined();
    }
  });
});

test('concurrent reads of a bucket share one query, and the next checkpoint reuses it', async () => {
  const [before, after] = [await openCheckpointView(store, older), await openCheckpointView(store, newer)];
  const touched = [1, 2, 9000].map((slot) => hashedSlot(word(slot))[2]);
  const slot = [...Array(700).keys()].map(word).find((slot) => !touched.includes(hashedSlot(slot)[2]));
  await Promise.all([before, after].map((view) => trieNodeAt(view, BIG, '')));
  const queries = vi.spyOn(store, 'bytes');
  const values = await Promise.all(Array.from({ length: 20 }, () => before.storageAt(BIG, slot)));
  expect(new Set([...values, await after.storageAt(BIG, slot)])).toEqual(new Set([word(BigInt(slot) + 1n)]));
  expect(queries).toHaveBeenCalledTimes(1);
});

describe('changes', () => {
  function slotChanges(address, from, to) {
    const [old, fresh] = [from, to].map(
      (number) => new Map(chain.entries(address, number).map((entry) => [entry.slot, entry.value])),
    );
    return [...new Set([...old.keys(), ...fresh.keys()])]
      .map((slot) => ({
        kind: 'slot',
        address,
        hashed_slot: hashedSlot(slot),
        slot,
        from: old.get(slot) ?? ZERO_HASH,
        to: fresh.get(slot) ?? ZERO_HASH,
      }))
      .filter((change) => change.from !== change.to)
      .sort((a, b) => (a.hashed_slot < b.hashed_slot ? -1 : 1));
  }
  const between = async (from, to) =>
    collect(changesBetween(await openCheckpointView(store, from), await openCheckpointView(store, to)));

  test('are the fields and slots that differ, in either direction', async () => {
    const changes = await between(older, newer);
    const field = (address, field, from = expect.any(String), to = expect.any(String)) => ({
      kind: 'field',
      address,
      field,
      from,
      to,
    });
    expect(changes).toEqual([
      field(BIG, 'balance', '5', '6'),
      field(BIG, 'code_hash'),
      field(BIG, 'code', '0x6001', '0x6002'),
      field(BIG, 'storage_root'),
      ...slotChanges(BIG, 0, 1),
      field(GROWING, 'storage_root'),
      ...slotChanges(GROWING, 0, 1),
    ]);
    expect(await between(newer, older)).toEqual(
      changes.map((change) => ({ ...change, from: change.to, to: change.from })),
    );
    expect(await between(newer, newer)).toEqual([]);
  });

  test('read only the buckets that differ', async () => {
    const queries = vi.spyOn(store, 'bytes');
    await between(older, newer);
    const read = queries.mock.calls.flatMap(([, params]) => (params?.address === BIG.slice(2) && params.buckets) || []);
    expect(new Set(read)).toEqual(new Set([1, 2, 9000].map((slot) => Number(hashedSlot(word(slot)).slice(0, 3)))));
  });

  test('are found between tables of different depths', async () => {
    const exported = await openExportView(space.path('export'));
    const changes = await collect(changesBetween(await openCheckpointView(store, older), exported));
    expect(older.accounts[1].depth).toBe(0);
    expect(changes.filter(({ kind }) => kind === 'slot')).toEqual([
      ...slotChanges(BIG, 0, 1),
      ...slotChanges(GROWING, 0, 1),
    ]);
  });

  test('report an account of one side only as added, with its slots, or as removed', async () => {
    const whole = await openCheckpointView(store, newer);
    const part = { ...whole, accounts: whole.accounts.filter(({ address }) => address !== SINGLE) };
    expect(await collect(changesBetween(whole, part))).toEqual([{ kind: 'removed', address: SINGLE }]);
    expect(await collect(changesBetween(part, whole))).toMatchObject([
      { kind: 'added', address: SINGLE, exists: true, balance: '0', code: '0x' },
      { kind: 'slot', slot: word(0), from: null, to: word(1) },
    ]);
    await expect(collect(changesBetween(whole, { ...whole, chainId: 1 }))).rejects.toMatchObject({
      code: 'other_chain',
    });
  });
});

test('an export is refused with another hash, and a page that changes after it was opened is an error', async () => {
  const directory = space.path('changing');
  await writeExport(store, older.snapshot_id, directory);
  await expect(openExportView(directory, { expectedHash: word(1) })).rejects.toMatchObject({ code: 'unexpected_hash' });
  const view = await openExportView(directory, { expectedHash: older.header.hash });
  for (const name of readdirSync(`${directory}/storage`)) writeFileSync(`${directory}/storage/${name}`, 'changed');
  await expect(view.storageAt(BIG, word(5))).rejects.toMatchObject({ code: 'bad_export', exitCode: 3 });
  await expect(openExportView(directory)).rejects.toMatchObject({ code: 'bad_export' });
});

test('the changes command prints one JSON document, and releases its leases', async () => {
  const views = [await openCheckpointView(store, older), await openCheckpointView(store, newer)];
  const changes = await collect(changesBetween(...views));
  expect(await space.ok('changes', older.snapshot_id, 'latest')).toEqual({
    from: { snapshot_id: older.snapshot_id, header: older.header },
    to: { snapshot_id: newer.snapshot_id, header: newer.header },
    changes,
    change_count: changes.length,
  });
  expect(await space.fails(2, 'changes', 'latest', 'nothing')).toContain('no checkpoint');
  expect(await listPins(store)).toEqual([]);
});

describe('a view of a database that has changed', () => {
  const own = workspace();
  const other = new ModelChain();
  const accounts = [11, 12, 13, 14, 15, 16].map(address);
  const [REHASHED, ALTERED, SHORT, MISNAMED, SMALL, PRUNED] = accounts;
  const rowsOf = (account) => `address = toFixedString(unhex('${account.slice(2)}'), 20)`;
  const rowOf = (account) => `${rowsOf(account)} AND slot = toFixedString(unhex('${word(5).slice(2)}'), 32)`;
  let view;

  beforeAll(async () => {
    const storageOf = (address) => slots(address === SMALL ? 9 : 260, 0, (slot) => slot + Number(address));
    await other.mine(...accounts.map((address) => ({ address, storage: storageOf(address) })));
    view = await openCheckpointView(own.store, await other.checkpoint(own.store, accounts));
  });
  afterAll(() => own.close());

  test('rehashes the leaves where the subtree hashes are damaged', async () => {
    await own.store.run(`ALTER TABLE subtrees DELETE WHERE ${rowsOf(REHASHED)} AND bucket < 9`);
    expect(await entriesOf(view.leaves(REHASHED))).toEqual(other.entries(REHASHED));
  });

  test('gives the proven value beside a wrong slot, and never that slot, even after the value', async () => {
    await own.store.run(`ALTER TABLE layers UPDATE slot = hashed_slot WHERE ${rowOf(MISNAMED)}`);
    expect(await view.storageAt(MISNAMED, word(5))).toBe(word(5 + Number(MISNAMED)));
    const damaged = { code: 'damaged_storage', exitCode: 3 };
    await expect(view.storageProof(MISNAMED, word(5))).rejects.toMatchObject(damaged);
    await expect(collect(view.leaves(MISNAMED))).rejects.toMatchObject(damaged);
  });

  test.for([
    ['an altered value', ALTERED, 'UPDATE value = hashed_slot', 'damaged_storage'],
    ['an altered value in a small account', SMALL, 'UPDATE value = hashed_slot', 'damaged_storage'],
    ['a lost row', SHORT, 'DELETE', 'damaged_layer'],
  ])('answers %s with an error', async ([, account, change, code]) => {
    await own.store.run(`ALTER TABLE layers ${change} WHERE ${rowOf(account)}`);
    await expect(view.storageAt(account, word(5))).rejects.toMatchObject({ code, exitCode: 3 });
    await expect(view.storageProof(account, word(5))).rejects.toMatchObject({ code });
    await expect(collect(view.leaves(account))).rejects.toMatchObject({ code });
  });

  test('says that its checkpoint was pruned, and never reads a zero', async () => {
    await trieNodeAt(view, PRUNED, '');
    await other.mine();
    await other.checkpoint(own.store, accounts);
    await pruneCheckpoints(own.store, 1);
    await expect(view.storageAt(PRUNED, word(5))).rejects.toMatchObject({ code: 'pruned' });
    await expect(view.storageAt(SMALL, word(5))).rejects.toMatchObject({ code: 'pruned' });
  });
});

test('changes can be read a few buckets at a time', async (context) => {
  const [earlier, own] = [testWorkspace(context).store, testWorkspace(context).store];
  const [model, grown, added] = [new ModelChain(), address(0x6a0), address(0xadd)];
  await model.mine({ address: grown, storage: slots(300) }, { address: added, storage: slots(300) });
  const from = await openCheckpointView(earlier, await model.checkpoint(earlier, [grown]));
  await model.mine({ address: grown, storage: slots(300, 0, () => 999) });
  const to = await openCheckpointView(own, await model.checkpoint(own, [grown, added]));
  const reads = vi.spyOn(own, 'bytes');
  const changes = await collect(changesBetween(from, to, { bucketsPerRead: 2 }));
  // Both accounts have 16 buckets, of 4,096 prefixes each.
  const ranges = reads.mock.calls.flatMap(([, { low, high }]) => (high === undefined ? [] : (high - low + 1) / 4096));
  expect(Math.max(...ranges)).toBe(2);
  expect(changes.filter(({ kind }) => kind === 'slot')).toHaveLength(600);
  expect(changes).toEqual(await collect(changesBetween(from, to)));
});
