import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { assetPath } from '../../src/disk/assets.js';

function project(files) {
  const cwd = mkdtempSync(join(tmpdir(), 'evm-state-checks-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  for (const [name, text] of Object.entries<string>(files)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }
  const run = (script, ...args) =>
    spawnSync(process.execPath, [assetPath(`scripts/${script}`), ...args], { cwd, encoding: 'utf8' });
  return { cwd, run };
}

test.each([
  "import {\n  run,\n} from '../../runner/run.js';",
  "import type { Run } from '../../runner/run.js';",
  "import '../../runner/run.js';",
  "export * from '../../../src/runner/run.js';",
  "await import(\n  '../../runner/run.js'\n);",
  "type Run = import('../../runner/run.js').Run;",
])('the import check catches the upward import %j', (source) => {
  const { status, stderr } = project({ 'src/store/engine/a.ts': source }).run('check-imports.mjs');
  expect(stderr).toMatch(/src\/store\/engine\/a\.ts:\d: store may not import from runner/);
  expect(status).toBe(1);
});

test('the import check passes imports that point down or sideways, and refuses a folder that it does not know', () => {
  const files = { 'src/store/a.ts': "import '../chain/b.js'; import './cli/c.js'; import 'zod';" };
  expect(project(files).run('check-imports.mjs').status).toBe(0);
  expect(project({ 'src/misc/a.ts': '' }).run('check-imports.mjs').stderr).toContain('misc has no place');
});

test.each([
  ['src/evm/a.ts', "import '../store/store.js';", 'evm may not import from store'],
  ['src/serve/a.ts', "import '../export/read-export.js';", 'serve may not import from export'],
  ['src/export/a.ts', "import '../serve/server.js';", 'export may not import from serve'],
  ['src/runner/a.ts', "rows('SELECT 1 FROM live_checkpoints')", 'runner may not name live_checkpoints: ask catalog'],
  ['src/sync/a.ts', 'run(`INSERT INTO\n  orphans VALUES`)', 'sync may not name orphans'],
  ['sql/catalog/a.sql', 'SELECT 1 FROM pins JOIN {source:Identifier}.layers', 'catalog may not name layers'],
  ['src/catalog/a.ts', "dropPartitions(\n  store,\n  'subtrees',\n)", 'catalog may not name subtrees'],
  ['sql/checkpoint/a.sql', 'SELECT 1 FROM state_blocks', 'checkpoint may not name state_blocks'],
  ['sql/checkpoint/read-changes.sql', 'DELETE FROM state_blocks', 'checkpoint may only read state_blocks'],
  ['src/checkpoint/a.ts', "statement('catalog/write-marks')", 'checkpoint may not load a statement of sql/catalog'],
  ['sql/schema/99-traces.sql', 'CREATE TABLE IF NOT EXISTS traces', 'traces has no owner'],
])('the import check refuses %s with %j', (file, source, problem) => {
  const { status, stderr } = project({ [file]: source }).run('check-imports.mjs');
  expect(stderr).toContain(`${file}:1: ${problem}`);
  expect(status).toBe(1);
});

test('the import check passes the SQL of an owner, a stated reader and the schema', () => {
  const { status, stderr } = project({
    'src/catalog/a.ts': "run('INSERT INTO pins'); statement('catalog/write-pin'); // Read from layers.",
    'src/store/a.ts': "statement('schema/01-meta'); rows('SELECT 1 FROM system.parts')",
    'sql/checkpoint/read-changes.sql': 'INSERT INTO layers SELECT * FROM {source:Identifier}.state_blocks',
    'sql/schema/09-live.sql': 'CREATE VIEW IF NOT EXISTS live_checkpoints AS SELECT * FROM checkpoints',
  }).run('check-imports.mjs');
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
});

test('the lock check notices a dropped platform package and restores it', () => {
  const lock = JSON.parse(readFileSync(assetPath('package-lock.json'), 'utf8'));
  const name = 'node_modules/@chdb/lib-linux-arm64-gnu';
  const { version } = lock.packages[name];
  delete lock.packages[name];
  const { cwd, run } = project({ 'package-lock.json': JSON.stringify(lock) });

  expect(run('check-lock.mjs')).toMatchObject({ status: 1, stderr: expect.stringContaining('lib-linux-arm64-gnu') });
  expect(run('check-lock.mjs', '--fix').status).toBe(0);
  const restored = JSON.parse(readFileSync(join(cwd, 'package-lock.json'), 'utf8')).packages[name];
  expect(restored).toMatchObject({ version, os: ['linux'], cpu: ['arm64'], optional: true });
});
