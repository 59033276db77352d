// Our side is the library's `readPage` while it pages through one pin: it checks the pin, reads the rows, hashes them against
// the proven root and spells them in hex. The other side fetches the same rows as RowBinary, in one query through the same
// client, and is told exactly which prefixes hold them.
import assert from 'node:assert/strict';
import { hashAt } from '../../dist/chain/hex.js';
import { encodeCursor } from '../../dist/checkpoint/read/cursor.js';
import { findCheckpoint, pinCheckpoint, readPage, unpin } from '../../dist/index.js';
import { storageEntries } from '../../dist/state/storage-entries.js';
import { LEAF_BYTES } from '../../dist/trie/leaves.js';
import { inTurn, secondsOf } from '../harness.mjs';
import { LARGE } from '../workload.mjs';

const SLOTS = 10_000;
const READS = 25;
const BARE = `SELECT hashed_slot, value, slot, slot_known FROM layers
  WHERE layer = {layer:String} AND address = toFixedString(unhex({address:String}), 20)
    AND prefix BETWEEN {low:UInt16} AND {high:UInt16} AND hashed_slot > toFixedString(unhex({after:String}), 32)
  ORDER BY address, prefix, hashed_slot LIMIT ${SLOTS} FORMAT RowBinary`;

/** Copies of the leaves of the first and last page, each with the key before it. */
export function endPages(leaves) {
  const last = leaves.length - SLOTS * LEAF_BYTES;
  return {
    first: { leaves: Buffer.from(leaves.subarray(0, SLOTS * LEAF_BYTES)) },
    last: { leaves: Buffer.from(leaves.subarray(last)), after: hashAt(leaves, last - LEAF_BYTES) },
  };
}

/** Median milliseconds for each end of the latest checkpoint, which must have one layer. */
export async function timePages(store, pages) {
  const { pin_id, snapshot_id } = await pinCheckpoint(store, 'latest');
  const [layer] = (await findCheckpoint(store, snapshot_id)).accounts.find(({ address }) => address === LARGE).layers;
  const sides = {};
  for (const [end, { leaves, after }] of Object.entries(pages)) {
    const cursor = after && encodeCursor(snapshot_id, LARGE, after);
    const position = {
      low: leaves.readUInt16BE(0),
      high: leaves.readUInt16BE(leaves.length - LEAF_BYTES),
      after: after?.slice(2) ?? '',
    };
    const page = () => readPage(store, pin_id, { address: LARGE, limit: SLOTS, cursor });
    const bare = () => store.bytes(BARE, { layer: layer.id, address: LARGE.slice(2), ...position });
    assert.deepEqual((await page()).storage, storageEntries(leaves), `The ${end} page has other slots`);
    assert.ok(leaves.equals(await bare()), `The bare query for the ${end} page has other slots`);
    sides[`${end}_ms`] = async () => 1000 * (await secondsOf(page));
    sides[`bare_${end}_ms`] = async () => 1000 * (await secondsOf(bare));
  }
  const times = await inTurn(READS, sides);
  await unpin(store, pin_id);
  return times;
}

export function pageRatios({ first_ms, last_ms, bare_first_ms, bare_last_ms }) {
  return {
    'page-first': { ratio: first_ms / bare_first_ms, first_ms, bare_first_ms },
    'page-last': { ratio: last_ms / bare_last_ms, last_ms, bare_last_ms },
    'page-ends': { ratio: Math.max(first_ms / last_ms, last_ms / first_ms), first_ms, last_ms },
  };
}
