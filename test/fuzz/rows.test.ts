import { afterAll, beforeAll, expect, test } from 'vitest';
import { RECORD_BYTES } from '../../src/chain/block-state.js';
import { toHex } from '../../src/chain/hex.js';
import { writeLayer } from '../../src/checkpoint/layers/layer-writer.js';
import { overlay, ROW_BYTES } from '../../src/checkpoint/layers/overlay.js';
import { readBuckets, readLeaves } from '../../src/checkpoint/layers/read-leaves.js';
import { BlockRows, insertRows } from '../../src/runner/block-rows.js';
import { ensureSchema } from '../../src/store/schema.js';
import { LEAF, LEAF_BYTES } from '../../src/trie/leaves.js';
import { workspace } from '../support/workspace.js';
import { attempt, damaged, fuzz } from './fuzz.js';

const space = workspace();
const { store } = space;
beforeAll(() => ensureSchema(store));
afterAll(() => space.close());

const hex = (bytes) => Buffer.from(bytes).toString('hex');
/** Counts on both sides of each length of a varint. */
const COUNTS = [0, 0, 0, 1, 1, 2, 127, 128, 129, 255, 256];
const LONG_COUNTS = [16_383, 16_384, 24_576];
const NUMBERS = [0, 255, 2 ** 31, 2 ** 32 - 1, 2 ** 32, 2 ** 53 - 9];

/** The engine parses the rows, and spells each column by its own functions. */
const STORED_BLOCKS = `SELECT toString(range_start) AS rangeStart, toString(number) AS height, toString(timestamp) AS time,
    lower(hex(hash || parent_hash || state_root)) AS hashes, source, finality, complete,
    [arrayMap(r -> lower(hex(r.address || r.slot || r.value)), storage),
     arrayMap(r -> lower(hex(r.address || r.balance)), balances),
     arrayMap(r -> lower(hex(r.address)) || ' ' || toString(r.nonce), nonces),
     arrayMap(r -> lower(hex(r)), deleted),
     arrayMap(r -> lower(hex(r.address)) || ' ' || toString(r.kinds), unobserved),
     arrayMap(r -> lower(hex(r.address)) || ' ' || lower(hex(r.code)), codes)] AS lists
  FROM state_blocks ORDER BY number`;

function spelled(block, { rangeStart, ...labels }) {
  const records = (list, spell = hex) =>
    Array.from({ length: block[list].length / RECORD_BYTES[list] }, (_, at) =>
      spell(block[list].subarray(at * RECORD_BYTES[list], (at + 1) * RECORD_BYTES[list])),
    );
  return {
    rangeStart: `${rangeStart}`,
    height: `${block.number}`,
    time: `${block.timestamp}`,
    hashes: (block.hash + block.parentHash + block.stateRoot).replaceAll('0x', ''),
    ...labels,
    complete: block.complete,
    lists: [
      records('storage'),
      records('balances'),
      records('nonces', (record) => `${hex(record.subarray(0, 20))} ${record.readBigUInt64LE(20)}`),
      records('deleted'),
      records('unobserved', (record) => `${hex(record.subarray(0, 20))} ${record[20]}`),
      block.codes.map(({ address, code }) => `${address.slice(2)} ${hex(code)}`),
    ],
  };
}

test('random blocks come back from the engine as they were encoded', async () => {
  await fuzz('block rows', 6, async ({ below, pick, bytes, list }) => {
    const count = () => pick(below(60) === 0 ? LONG_COUNTS : COUNTS);
    const first = pick(NUMBERS);
    const blocks = list(1 + below(6), (at) => ({
      number: first + at,
      timestamp: pick(NUMBERS),
      ...Object.fromEntries(['hash', 'parentHash', 'stateRoot'].map((name) => [name, toHex(bytes(32))])),
      complete: below(32),
      ...Object.fromEntries(Object.entries(RECORD_BYTES).map(([name, size]) => [name, bytes(size * count())])),
      codes: list(pick([0, 1, 3, 128]), (n) => ({
        address: toHex(bytes(20)),
        code: bytes(pick(n === 0 ? LONG_COUNTS : COUNTS)),
      })),
    }));
    const labels = {
      rangeStart: first,
      source: pick(['rpc', 'files']),
      finality: pick(['finalized', 'confirmations:9']),
    };
    // Memory is used again, so it starts out dirty.
    const rows = new BlockRows(labels, bytes(pick([0, 100, 100_000])));
    for (const block of blocks) rows.add(block);
    await store.run('TRUNCATE TABLE state_blocks');
    await insertRows(store, rows.bytes);
    expect(await store.rows(STORED_BLOCKS)).toEqual(blocks.map((block) => spelled(block, labels)));
  });
});

const ZERO = '00'.repeat(32);

/** Layers of leaf records, oldest first, and the leaves that they stand for, as hex in key order. */
function randomStack({ below, pick, bytes, list }, keyCount) {
  // Keys at the ends of the range, and some that differ only in their last byte.
  const nearTo = (fill) => Buffer.concat([Buffer.alloc(31, fill), bytes(1)]);
  const keys = new Set(list(keyCount, () => hex(below(4) > 0 ? bytes(32) : nearTo(pick([0, 0x80, 0xff])))));
  const slots = [...keys].sort().map((key) => ({ key, slot: hex(bytes(32)) }));
  const layers = list(1 + below(8), () =>
    slots
      .filter(() => below(2))
      .map((entry) => {
        const known = below(3) > 0;
        entry.known ||= known;
        entry.value = pick([ZERO, hex(bytes(32)), `01${ZERO.slice(2)}`, `${ZERO.slice(2)}01`]);
        return Buffer.from(entry.key + entry.value + (known ? `${entry.slot}01` : `${ZERO}00`), 'hex');
      }),
  );
  const live = slots.filter(({ value = ZERO }) => value !== ZERO);
  return {
    layers,
    leaves: live.map(({ key, value, slot, known }) => key + value + (known ? `${slot}01` : `${ZERO}00`)),
  };
}

test('random layers come back from the engine overlaid: whole and by bucket', async () => {
  await fuzz('layer rows', 3, async (random) => {
    const { below, pick, bytes } = random;
    const { layers, leaves } = randomStack(random, pick([3, 260, 600]));
    const stack = {
      address: toHex(bytes(20)),
      layers: layers.map((rows) => ({ id: hex(bytes(8)), rows: rows.length })),
    };
    await store.run('TRUNCATE TABLE layers');
    for (const [at, rows] of layers.entries()) {
      await writeLayer(store, stack.layers[at].id, (add) => add(stack.address, Buffer.concat(rows)));
    }
    let whole = '';
    for await (const chunk of readLeaves(store, stack)) whole += hex(chunk);
    expect(whole).toBe(leaves.join(''));

    const depth = 1 + below(4);
    const bucketOf = (leaf) => Number.parseInt(leaf.slice(0, depth), 16);
    const buckets = [...new Set([0, ...leaves.filter(() => below(20) === 0).map(bucketOf)])];
    const inBuckets = leaves.filter((leaf) => buckets.includes(bucketOf(leaf)));
    expect(hex(await readBuckets(store, stack, buckets, depth))).toBe(inBuckets.join(''));
  });
});

test('the values of one layer come without those of other layers and accounts', async () => {
  await fuzz('layer values', 3, async (random) => {
    const [address, other] = [toHex(Buffer.concat([random.bytes(18), Buffer.alloc(2)])), toHex(random.bytes(20))];
    const [rows, others] = [0, 1].map(() => randomStack(random, 600).layers[0]);
    await store.run('TRUNCATE TABLE layers');
    await writeLayer(store, 'aa', async (add) => {
      await add(address, Buffer.concat(rows));
      await add(other, Buffer.concat(others));
    });
    await writeLayer(store, 'ab', (add) => add(address, Buffer.concat(others)));
    const all = [...rows, ...others].filter(() => random.below(10) === 0).map((row) => row.readUInt16BE(0));
    const buckets = [...new Set([0, ...all])].sort((a, b) => a - b);
    const expected = rows
      .filter((row) => buckets.includes(row.readUInt16BE(0)) && hex(row.subarray(32, 64)) !== ZERO)
      .map((row) => `${hex(row.subarray(0, 64))}${ZERO}00`);
    expect(expected).not.toEqual([]);
    const stack = { address, layers: [{ id: 'aa', rows: rows.length }] };
    expect(hex(await readBuckets(store, stack, buckets, 4, false))).toBe(expected.join(''));
  });
});

test('rows overlay in any order of their layers, and damaged ones are refused or give no made-up leaf', async () => {
  const outcomes = await fuzz('overlay', 200, async (random) => {
    const { layers, leaves } = randomStack(random, 1 + random.below(8));
    const rows = layers
      .flatMap((layer, height) =>
        layer.map((leaf) => ({ row: Buffer.concat([leaf, Uint8Array.of(height)]), lot: random.below(99) })),
      )
      .sort((a, b) => a.row.compare(b.row, 0, 32, 0, 32) || a.lot - b.lot)
      .map(({ row }) => row);
    expect(hex(overlay(Buffer.concat(rows)))).toBe(leaves.join(''));

    const reply = damaged(random, Buffer.concat(rows));
    const result = await attempt(() => overlay(Buffer.from(reply)));
    if (result.refusal) return result;
    expect([reply.length % ROW_BYTES, result.value.length % LEAF_BYTES]).toEqual([0, 0]);
    for (let at = 0; at < result.value.length; at += LEAF_BYTES) {
      expect(reply.includes(result.value.subarray(at, at + LEAF.slot))).toBe(true);
    }
  });
  expect(outcomes).toEqual(['accepted', 'damaged_layer']);
});
