import { readdirSync, writeFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { toLines } from '../../src/cli/print.js';
import { describeStep } from '../../src/cli/progress-display.js';
import { address } from '../support/model-chain.js';
import { testWorkspace } from '../support/workspace.js';

const COMMANDS = readdirSync('src/cli/commands').map((file) => file.replace('.ts', ''));

test('--help lists every command once, in groups, the everyday ones first', async (context) => {
  const { stdout } = await testWorkspace(context).run(['--help']);
  const sections = stdout.split('\n\n').filter((section) => /:\n {2}\w/.test(section));
  const groups = sections.map((section) => section.match(/(?<=^ {2})[\w-]+/gm));
  expect(sections[0]).toMatch(/^Everyday commands:\n {2}track /);
  expect(groups[0]).toEqual(expect.arrayContaining(['status', 'call', 'serve', 'export']));
  expect(Math.max(...groups.map((names) => names.length))).toBeLessThanOrEqual(8);
  expect(groups.flat().sort()).toEqual(COMMANDS.toSorted());
});

test("each command's help has an example and the exit codes", async (context) => {
  const space = testWorkspace(context);
  for (const name of COMMANDS) {
    const { code, stdout } = await space.run([name, '--help']);
    expect([code, stdout]).toEqual([
      0,
      expect.stringMatching(new RegExp(`Example:\\n  evm-state ${name}[^]*Exit codes`)),
    ]);
  }
});

test.for([
  [['nonsense'], 'unknown command'],
  [['show', 'latest'], 'has no checkpoint'],
  [['show', 'latest', '--address', '0x12'], 'is not an address'],
  [['list', '--database', 'a`b; DROP'], 'not a usable database name'],
  [['ingest', '--accounts', address(1), '--start-block', '1e3'], 'whole number'],
  [['ingest', '--accounts', address(1), '--start-block', 1, '--chain', 77], '--cancun-time'],
  [['checkpoint', '--proofs', 'nowhere.json'], 'Cannot read the proofs file nowhere.json'],
  [['sql', 'SELEC 1'], 'Syntax error'],
])('%j exits 2 with the cause and no stack', async ([args, cause], context) => {
  const message = await testWorkspace(context).fails(2, ...args);
  expect(message).toContain(cause);
  expect(message).not.toMatch(/\n\s+at /);
});

test('a database that is down exits 5 and shows no password', async (context) => {
  const { code, stderr } = await testWorkspace(context).run(['list', '--verbose'], {
    CH_HTTP_URL: 'http://me:hunter2%21@127.0.0.1:1',
  });
  expect([code, stderr]).toEqual([5, expect.stringContaining('No answer from ClickHouse at http://127.0.0.1:1')]);
  expect(stderr).not.toContain('hunter2');
});

test('text for a terminal is a table, with control characters made visible', () => {
  expect(toLines({ count: 1, pins: [{ id: 'a', purpose: '\u001b[2J' }], none: null })).toEqual([
    'count  1',
    'pins',
    '  id  purpose',
    '  a   \\u001b[2J',
    'none   -',
  ]);
});

test('progress gives the rate and the time left', () => {
  const step = { task: 'Ingesting', unit: 'blocks', done: 3000, total: 603_000, detail: 'lag 7' };
  expect(describeStep(step, { done: 1000, secondsAgo: 2 })).toBe(
    '3,000/603,000 blocks, 1,000 blocks/s, 10 min left, lag 7',
  );
});

test('a key in a URL is hidden even when the URL goes to the wrong flag', async (context) => {
  const space = testWorkspace(context);
  const url = 'http://127.0.0.1:1/SECRETKEY123';
  const files = ['ingest', '--accounts', address(1), '--start-block', 1, '--source', 'files', '--endpoint', url];
  for (const args of [['list', `--rpc-url=${url}`], files])
    expect(await space.fails(2, ...args)).not.toContain('SECRETKEY123');
});

test('an interrupted command stops its query', async (context) => {
  const space = testWorkspace(context);
  const endless = `SELECT sleepEachRow(0.1) AS ${space.database} FROM system.numbers SETTINGS max_block_size = 1`;
  const count = {
    query: 'SELECT count() FROM system.processes WHERE startsWith(query, {endless:String})',
    params: { endless },
  };
  const running = (expected) =>
    vi.waitFor(async () => expect(Number(await space.store.connection.send(count))).toBe(expected), 30_000);
  const { child, done } = space.start(['sql', endless]);
  await running(1);
  child.kill('SIGINT');
  expect((await done).code).toBe(130);
  await running(0);
});

test('`list` loads no schema checker, which would take as long as its work', async (context) => {
  const space = testWorkspace(context);
  writeFileSync(space.path('list.cjs'), "process.on('exit', () => console.log(Object.keys(require.cache).join()));");
  const { stdout, code } = await space.run(['list'], { NODE_OPTIONS: '--require ./list.cjs' });
  expect(code).toBe(0);
  expect(stdout).toContain('vendor/clickhouse.js');
  expect(stdout).not.toContain('vendor/zod.js');
});
