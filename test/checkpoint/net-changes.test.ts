import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addNetChanges } from '../../src/checkpoint/layers/net-changes.js';
import { scratchBytes } from '../../src/disk/scratch-file.js';
import { asChanges, ownerOf } from '../../src/trie/changes.js';
import { address } from '../support/hex.mjs';
import { seeded } from '../support/seeded.mjs';

const digits = (value, bytes = 32) => value.toString(16).padStart(2 * bytes, '0');

function temporaryHome(context) {
  const home = mkdtempSync(join(tmpdir(), 'evm-state-net-'));
  context.onTestFinished(() => rmSync(home, { recursive: true }));
  return home;
}

/** Few `starts` make many keys share their first four bytes, which is all that ranges are cut by. */
test.for([
  { changes: 0, accounts: 1, starts: 1, runRecords: 100 },
  { changes: 100, accounts: 3, starts: 20, runRecords: 100 },
  { changes: 101, accounts: 3, starts: 20, runRecords: 100 },
  { changes: 3000, accounts: 1, starts: 1, runRecords: 200 },
  { changes: 5000, accounts: 700, starts: 3, runRecords: 300 },
  { changes: 5000, accounts: 2, starts: 400, runRecords: 7 },
  { changes: 70_000, accounts: 4, starts: 9000, runRecords: 33_000 },
])('$changes changes to $accounts accounts in runs of $runRecords', async (shape, context) => {
  const { below } = seeded(JSON.stringify(shape));
  const home = temporaryHome(context);
  const accounts = Array.from({ length: shape.accounts }, (_, at) => address(at + 1));
  const starts = Array.from({ length: shape.starts }, (_, at) => [0, 2 ** 32 - 1][at] ?? below(2 ** 32));
  const inherits = (at) => at % 2 === 1;
  const model = new Map();
  const records = Array.from({ length: shape.changes }, () => {
    const [at, end] = [below(shape.accounts), below(5)];
    const key = digits(starts[below(starts.length)], 4) + digits(BigInt(end) << BigInt(50 * below(4)), 28);
    const [value, slot] = [below(3), below(2) ? `${digits(end + 1)}01` : undefined];
    const name = accounts[at] + key;
    model.set(name, { kept: value > 0 || inherits(at), value, slot: slot ?? model.get(name)?.slot });
    return asChanges(ownerOf(at, inherits(at)), Buffer.from(key + digits(value) + (slot ?? digits(0, 33)), 'hex'));
  });
  async function* chunks() {
    while (records.length > 0) yield Buffer.concat(records.splice(0, below(900)));
  }
  const added = [];
  let spilled = 0;
  await addNetChanges({ ...shape, home, accounts, fillsKeys: false }, chunks(), async (account, leaves) => {
    spilled = scratchBytes(home);
    for (let at = 0; at < leaves.length; at += 97) added.push(account + leaves.toString('hex', at, at + 97));
  });
  const expected = [...model].flatMap(([name, { kept, value, slot = digits(0, 33) }]) =>
    kept ? name + digits(value) + slot : [],
  );
  expect(added.join()).toBe(expected.sort().join());
  expect(spilled > 0).toBe(shape.changes > shape.runRecords);
  expect(scratchBytes(home)).toBe(0);
});

test('a source that fails leaves no file', async (context) => {
  const home = temporaryHome(context);
  async function* chunks() {
    yield asChanges(0, Buffer.alloc(97 * 500, 1));
    throw new Error('cut off');
  }
  const netting = { home, accounts: [address(1)], fillsKeys: true, runRecords: 50 };
  await expect(addNetChanges(netting, chunks(), async () => {})).rejects.toThrow('cut off');
  expect([scratchBytes(home), readdirSync(join(home, 'work'))]).toEqual([0, []]);
});
