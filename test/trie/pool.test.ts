import { execFile } from 'node:child_process';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';
import { LEAF, LEAF_BYTES } from '../../src/trie/leaves.js';
import { JOB_BYTES } from '../../src/trie/pool.js';
import { fillHashedSlots, hashSubtrees, summarizeSubtrees } from '../../src/trie/storage-root.js';
import { trieRoot } from './trie-root.js';
import { countingLeaves, hashedLeaves, oracleRoot, pack, refusal, storageEntries } from './tries.js';

const JOB_LEAVES = JOB_BYTES / LEAF_BYTES;
const leaves = hashedLeaves(3 * JOB_LEAVES + 100);
const records = pack(leaves);

/** Enough to start the workers, which then take every full job. */
const plenty = () => countingLeaves(6 * JOB_LEAVES, 4096);
beforeAll(() => hashSubtrees([plenty()], { depth: 3, checkSlots: false }));

async function* chunked(bytes, leafCount, state = { read: 0, closed: false }) {
  try {
    for (let at = 0; at < bytes.length; at += leafCount * LEAF_BYTES) {
      state.read += leafCount;
      yield bytes.subarray(at, at + leafCount * LEAF_BYTES);
    }
  } finally {
    state.closed = true;
  }
}

test('the pool gives the root of @ethereumjs/trie', async () => {
  const some = leaves.slice(0, JOB_LEAVES + 1);
  const table = await hashSubtrees([pack(some)], { depth: 2, checkSlots: true });
  expect(summarizeSubtrees(table).root).toBe(await oracleRoot(storageEntries(some)));
});

test('concurrent streams at every depth and chunk size give the root of one pass, and are left intact', async () => {
  const expected = {
    root: trieRoot(storageEntries(leaves)),
    slotCount: leaves.length,
    unknownSlotCount: leaves.filter((leaf) => !leaf.slot).length,
  };
  const runs = [1000, 1, JOB_LEAVES, JOB_LEAVES + 1, leaves.length].map(async (chunkSize, depth) => {
    let reported = 0;
    const onLeaves = (count) => (reported += count);
    const table = await hashSubtrees(chunked(records, chunkSize), { depth, checkSlots: true, onLeaves });
    expect(summarizeSubtrees(table)).toEqual(expected);
    expect(reported).toBe(leaves.length);
  });
  await Promise.all(runs);
  expect(records.equals(pack(leaves))).toBe(true);
});

test('a key repeated or out of order is refused on either side of a cut between jobs', async () => {
  for (let index = JOB_LEAVES - 3; index <= JOB_LEAVES + 1; index++) {
    for (const [back, code] of [
      [1, 'repeated_key'],
      [2, 'unordered_keys'],
    ]) {
      const bad = countingLeaves(2 * JOB_LEAVES, 65_536);
      const key = bad.subarray((index - back) * LEAF_BYTES).subarray(0, 32);
      bad.set(key, index * LEAF_BYTES);
      await expect(hashSubtrees([bad], { depth: 4, checkSlots: false })).rejects.toEqual(refusal(code, key));
    }
  }
});

test('a fault in a worker closes the stream, which was read only a bounded way ahead', async () => {
  const bad = countingLeaves(40 * JOB_LEAVES, 4096);
  bad[5 * LEAF_BYTES + LEAF.known] = 7;
  const state = { read: 0, closed: false };
  const hashing = hashSubtrees(chunked(bad, 1000, state), { depth: 3, checkSlots: false });
  await expect(hashing).rejects.toEqual(refusal('bad_slot_flag', bad.subarray(5 * LEAF_BYTES)));
  expect(state.closed).toBe(true);
  expect(state.read).toBeLessThan(34 * JOB_LEAVES);
});

test("the stream's own error is passed on", async () => {
  async function* broken() {
    yield records;
    throw new Error('connection lost');
  }
  await expect(hashSubtrees(broken(), { depth: 2, checkSlots: false })).rejects.toThrow('connection lost');
});

test.each([0, 1, 2, 101, JOB_LEAVES, leaves.length])(
  'keys are filled in for known slots among %i records',
  async (count) => {
    const unsorted = leaves.slice(0, count).reverse();
    const blank = pack(unsorted.map((leaf) => (leaf.slot ? { ...leaf, key: new Uint8Array(32) } : leaf)));
    expect(pack(unsorted).equals(await fillHashedSlots(blank))).toBe(true);
  },
);

/** Hashes records in a process of its own, which must end without being told to. */
async function hashInProcess(input) {
  const script = `
    import { buffer } from 'node:stream/consumers';
    import { hashSubtrees } from ${JSON.stringify(pathToFileURL(assetPath('dist/trie/storage-root.js')))};
    let workers = 0;
    process.on('worker', () => workers++);
    const hashing = hashSubtrees([await buffer(process.stdin)], { depth: 3, checkSlots: false });
    const outcome = await hashing.then(() => 'hashed', (error) => error.code);
    setImmediate(() => console.log(JSON.stringify({ outcome, pooled: workers > 0 })));`;
  const running = promisify(execFile)(process.execPath, ['--input-type=module', '-e', script], { timeout: 60_000 });
  running.child.stdin.end(input);
  return JSON.parse((await running).stdout);
}

test('a small input starts no worker', async () => {
  expect(await hashInProcess(records)).toEqual({ outcome: 'hashed', pooled: false });
});

test('the process ends by itself after using the pool, also when a job failed', async () => {
  expect(await hashInProcess(plenty())).toEqual({ outcome: 'hashed', pooled: true });
  const late = 5 * JOB_BYTES - 1000 * LEAF_BYTES;
  const bad = plenty().fill(0, late + LEAF.value, late + LEAF.slot);
  expect(await hashInProcess(bad)).toEqual({ outcome: 'zero_value', pooled: true });
});
