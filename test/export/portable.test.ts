import { createHash } from 'node:crypto';
import { cpSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { toHex, toWord } from '../../src/chain/hex.js';
import { verifyExport } from '../../src/export/verify-export.js';
import { writeExport } from '../../src/export/write-export.js';
import { address, ModelChain, slots, word } from '../support/model-chain.js';
import { testWorkspace, workspace } from '../support/workspace.js';

const [A, B, ABSENT] = [address(1), address(2), address(3)];
const chain = new ModelChain();
const space = workspace();
const original = space.path('экспорт 1');

beforeAll(async () => {
  const values = (slot) => 2n ** BigInt(slot % 256);
  await chain.mine(
    { address: A, storage: slots(400, 0, values), code: '0x6001', balance: 3 },
    { address: B, storage: slots(2) },
  );
  await chain.checkpoint(space.store, [A, B, ABSENT]);
  await writeExport(space.store, 'latest', original);
});
afterAll(() => space.close());

/** A second reader and writer of the format, from docs/reference/export-format.md, that keeps all checksums right. */
function forge(name) {
  const directory = space.path(name);
  cpSync(original, directory, { recursive: true });
  const read = (path) => readFileSync(join(directory, path));
  const manifest = JSON.parse(read('manifest.json'));
  const proofs = JSON.parse(read('proofs.json'));
  const file = (path, content) => {
    writeFileSync(join(directory, path), content);
    return { path, bytes: content.length, sha256: createHash('sha256').update(content).digest('hex') };
  };
  const [account] = manifest.accounts;
  const records = [];
  for (
    let page = gunzipSync(read(account.pages[0].path));
    page.length > 0;
    page = page.subarray(records.at(-1).length)
  ) {
    records.push(page.subarray(0, 33 + (page[0] & 0x7f)));
  }
  const setPages = (...pages) => {
    account.pages = pages.map((page, at) => ({
      ...file(`storage/${A}-00000${at}.bin.gz`, gzipSync(Buffer.concat(page))),
      slot_count: page.length,
    }));
    account.slot_count = pages.flat().length;
  };
  const save = () => {
    manifest.proofs = file('proofs.json', Buffer.from(JSON.stringify(proofs)));
    file('manifest.json', JSON.stringify(manifest));
    return verifyExport(directory);
  };
  return { directory, manifest, proofs, account, records, file, setPages, save };
}

test('the files hold the storage as documented, and may be cut into other pages', async () => {
  const { records, setPages, save } = forge('documented');
  const entries = records.map((record) => ({ slot: toHex(record, 1, 33), value: toWord(BigInt(toHex(record, 33))) }));
  expect(entries).toEqual(chain.entries(A).map(({ slot, value }) => ({ slot, value })));
  setPages(records.slice(0, 100), records.slice(100));
  expect(await save()).toMatchObject({ header: { hash: chain.headers[0].hash }, slot_count: 402 });
});

const flip = (record, at) => record.writeUInt8(record.at(at) ^ 2, at < 0 ? record.length + at : at);
const pagePath = (forged) => join(forged.directory, forged.account.pages[0].path);
const FORGERIES = {
  'an altered value': (f) => [flip(f.records[5], -1), f.setPages(f.records)],
  'an altered slot': (f) => [flip(f.records[5], 9), f.setPages(f.records)],
  'a missing slot': (f) => f.setPages(f.records.toSpliced(5, 1)),
  'a repeated slot': (f) => f.setPages(f.records.toSpliced(5, 0, f.records[5])),
  'an extra slot': (f) => f.setPages([...f.records, Buffer.from(`81${'ff'.repeat(32)}01`, 'hex')]),
  'an extra zero slot': (f) => f.setPages([...f.records, Buffer.from(`81${'ff'.repeat(32)}00`, 'hex')]),
  'reordered slots': (f) => f.setPages(f.records.toSpliced(5, 2, f.records[6], f.records[5])),
  'a missing page': (f) => f.setPages(f.records.slice(0, 100)),
  'a repeated page': (f) => f.setPages(f.records, f.records),
  'reordered pages': (f) => f.setPages(f.records.slice(100), f.records.slice(0, 100)),
  'a deleted page file': (f) => rmSync(pagePath(f)),
  'an unlisted page file': (f) => f.file(`storage/${A}-000001.bin.gz`, 'x'),
  'a page that fails its checksum': (f) => f.file(f.account.pages[0].path, gzipSync(Buffer.concat(f.records))),
  'a page that unpacks to far too much': (f) =>
    Object.assign(f.account.pages[0], f.file(f.account.pages[0].path, gzipSync(Buffer.alloc(5e7)))),
  'a wrong slot count': (f) => f.account.slot_count++,
  'an altered balance': (f) => [f.account, f.proofs.accounts[0]].map((entry) => Object.assign(entry, { balance: '4' })),
  'altered code': (f) => Object.assign(f.proofs.accounts[0], { code: '0x6002' }),
  'a missing account': (f) => [f.manifest.accounts.pop(), f.proofs.accounts.pop()],
  'an extra account': (f) => f.manifest.accounts.push({ ...f.manifest.accounts[2], address: address(4) }),
  'reordered accounts': (f) => [f.manifest.accounts.reverse(), f.proofs.accounts.reverse()],
  'another block number': (f) => f.manifest.header.number++,
  'a path that leaves the directory': (f) =>
    Object.assign(f.account.pages[0], { path: `../экспорт 1/${f.account.pages[0].path}` }),
  'an absolute path': (f) => Object.assign(f.account.pages[0], { path: pagePath(f) }),
  'a page that is a link': (f) => [
    rmSync(pagePath(f)),
    symlinkSync(join(original, f.account.pages[0].path), pagePath(f)),
  ],
  'a storage folder that is a link': (f) => [
    renameSync(join(f.directory, 'storage'), `${f.directory}.storage`),
    symlinkSync(`${f.directory}.storage`, join(f.directory, 'storage')),
  ],
};

test.for(Object.keys(FORGERIES))('%s fails even with rewritten checksums', async (name) => {
  const forged = forge(name);
  FORGERIES[name](forged);
  await expect(forged.save()).rejects.toMatchObject({ exitCode: 3 });
});

test('another block hash, a newer format and an unfinished export are refused', async () => {
  await expect(verifyExport(original, { expectedHash: word(1) })).rejects.toMatchObject({ code: 'unexpected_hash' });
  await expect(verifyExport(original, { expectedChecksum: word(1) })).rejects.toMatchObject({
    code: 'unexpected_checksum',
  });
  const forged = forge('newer');
  forged.manifest.version = 3;
  await expect(forged.save()).rejects.toMatchObject({ code: 'newer_export' });
  rmSync(join(forged.directory, 'manifest.json'));
  await expect(verifyExport(forged.directory)).rejects.toThrow('manifest.json');
});

test('an existing output is left as it is', async () => {
  expect(await space.fails(2, 'export', 'latest', '--output', original)).toContain('exists');
  expect(await verifyExport(original)).toMatchObject({ slot_count: 402 });
});

test('a damaged checkpoint yields no export and no leftovers', async (context) => {
  const own = testWorkspace(context);
  await chain.checkpoint(own.store, [A]);
  await own.store.run('ALTER TABLE layers UPDATE value = hashed_slot WHERE 1');
  await expect(writeExport(own.store, 'latest', own.path('out', 'export'))).rejects.toMatchObject({ exitCode: 3 });
  expect(existsSync(own.path('out', 'export'))).toBe(false);
  expect(readdirSync(own.path('out'))).toEqual([]);
});
