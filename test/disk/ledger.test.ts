import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { addToLedger, currentExports, readLedger } from '../../src/disk/ledger.js';
import { writeOutputDirectory } from '../../src/disk/output-file.js';

test('an export is remembered while it is written and while it stays, and then forgotten', async (context) => {
  const home = mkdtempSync(join(tmpdir(), 'evm-state-'));
  context.onTestFinished(() => rmSync(home, { recursive: true }));
  const [kept, removed] = [join(home, 'a', 'kept'), join(home, 'b', 'removed')];
  for (const path of [kept, removed]) {
    await writeOutputDirectory(path, async () => {
      await addToLedger(home, 'exports', path);
      expect(await currentExports(home)).toContain(path);
    });
  }
  expect(await currentExports(home)).toEqual([kept, removed]);
  rmSync(join(home, 'b'), { recursive: true });
  expect(await Promise.all([currentExports(home), currentExports(home)])).toEqual([[kept], [kept]]);
  expect(await readLedger(home, 'exports')).toEqual([kept]);
});
