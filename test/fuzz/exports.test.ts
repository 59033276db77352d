import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { toHex } from '../../src/chain/hex.js';
import { decodeCursor, encodeCursor } from '../../src/checkpoint/read/cursor.js';
import { fileEntry } from '../../src/export/export-manifest.js';
import { decodePage, encodePage } from '../../src/export/page-format.js';
import { verifyExport } from '../../src/export/verify-export.js';
import { writeExport } from '../../src/export/write-export.js';
import { address, ModelChain, slots } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';
import { attempt, damaged, damagedJson, fuzz } from './fuzz.js';

const space = workspace();
const directory = space.path('export');
const read = (path) => readFileSync(join(directory, path));
const write = (path, content) => writeFileSync(join(directory, path), content);
let manifest;
let page;
let state;

/** What verifying the export vouches for. The snapshot id is only a label. */
async function verify() {
  const { snapshot_id: _label, ...verified } = await verifyExport(directory);
  return verified;
}

async function verifyWith(manifestText, pageFile = page) {
  write('manifest.json', manifestText);
  write(manifest.accounts[0].pages[0].path, pageFile);
  const result = await attempt(verify);
  if (result.value) expect(result.value).toEqual(state);
  return result;
}

beforeAll(async () => {
  const chain = new ModelChain();
  await chain.mine({ address: address(1), storage: slots(20, 0, (slot) => 3n ** BigInt(8 * slot)), code: '0x60' });
  await chain.checkpoint(space.store, [address(1), address(2)]);
  await writeExport(space.store, 'latest', directory);
  manifest = JSON.parse(read('manifest.json'));
  page = read(manifest.accounts[0].pages[0].path);
  state = await verify();
});
afterAll(() => space.close());

test('random leaves survive a page, and a damaged page is refused or is the one encoding of its leaves', async () => {
  const outcomes = await fuzz('pages', 400, async (random) => {
    const { below, bytes, list } = random;
    const leaves = list(1 + below(6), () => {
      const value = Buffer.concat([Buffer.alloc(below(32)), Uint8Array.of(1 + below(255)), bytes(31)], 32);
      const [name, blank] = [bytes(32), Buffer.alloc(32)];
      return Buffer.concat(below(2) ? [blank, value, name, Uint8Array.of(1)] : [name, value, blank, Uint8Array.of(0)]);
    });
    const encoded = encodePage(Buffer.concat(leaves));
    expect(toHex(decodePage(encoded, leaves.length, 'p'))).toBe(toHex(Buffer.concat(leaves)));
    const altered = damaged(random, encoded);
    const result = await attempt(() => decodePage(altered, leaves.length, 'p'));
    if (result.value) expect(toHex(encodePage(result.value))).toBe(toHex(altered));
    return result;
  });
  expect(outcomes).toEqual(['accepted', 'bad_page']);
});

test('an export with a damaged page and a rewritten checksum is refused, or holds the true state', async () => {
  const outcomes = await fuzz('page files', 50, (random) => {
    const content = random.below(3) ? gzipSync(damaged(random, gunzipSync(page))) : damaged(random, page);
    const forged = structuredClone(manifest);
    const [entry] = forged.accounts[0].pages;
    Object.assign(entry, fileEntry(entry.path, content));
    return verifyWith(JSON.stringify(forged), content);
  });
  expect(outcomes).toEqual(expect.arrayContaining(['bad_export', 'state_mismatch']));
});

test('an export with a damaged manifest is refused, or holds the true state', async () => {
  const outcomes = await fuzz('manifests', 100, (random) =>
    verifyWith(
      random.below(3)
        ? JSON.stringify(damagedJson(random, manifest))
        : damaged(random, Buffer.from(JSON.stringify(manifest))),
    ),
  );
  expect(outcomes).toEqual(expect.arrayContaining(['accepted', 'bad_export', 'bad_json', 'manifest_mismatch']));
});

test('a cursor gives back its slot, and a damaged one is refused', async () => {
  const outcomes = await fuzz('cursors', 400, async (random) => {
    const [id, account, last] = [random.bytes(16).toString('hex'), toHex(random.bytes(20)), toHex(random.bytes(32))];
    const cursor = encodeCursor(id, account, last);
    expect(decodeCursor(cursor, id, account)).toBe(last);
    const text = random.below(2)
      ? damaged(random, Buffer.from(cursor, 'hex')).toString('hex')
      : damaged(random, Buffer.from(cursor)).toString();
    const result = await attempt(() => decodeCursor(text, id, account));
    if (result.value) expect([text.trim(), result.value]).toEqual([cursor, last]);
    return result;
  });
  expect(outcomes).toContain('bad_cursor');
});
