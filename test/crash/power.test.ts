// A power cut during and after durable steps. With CRASH_SWEEP it comes at every step of every command, and that file gets a
// line for each cut. Otherwise a few are drawn, by CRASH_SEED.
import { createHash } from 'node:crypto';
import { appendFileSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { openStore } from '../../src/migrate/open-store.js';
import { rewind } from '../../src/runner/rewind.js';
import { connectEngine, engineStatus } from '../../src/store/engine/engine.js';
import { ageLocks, expectRecovery, inSpace } from '../support/crash-round.js';
import { ACCOUNTS, chain, ingestTo, openChain, portalUrl, SCENARIOS } from '../support/crash-scenarios.js';
import { startModelNode } from '../support/model-node.js';
import { seeded } from '../support/seeded.mjs';
import { openPoweredSite } from './power-disk.js';

const { CRASH_SWEEP: log, CRASH_SEED: seed = 'power' } = process.env;
const PATIENT = { timeout: 60_000, interval: 2 };
let node;

beforeAll(async () => {
  const close = await openChain();
  node = await startModelNode(chain, { accounts: ACCOUNTS });
  return () => Promise.all([close(), node.close()]);
});

const syncArgs = () => [
  ...['sync', `--accounts=${ACCOUNTS}`, `--rpc=${node.url}`, '--no-extras', '--cancun-time=0', '--logs'],
  ...['--source=portal', `--endpoint=${portalUrl()}`, '--bootstrap=replay', '--start-block=1', '--partition-blocks=4'],
];

const COMMANDS = {
  ...SCENARIOS,
  rewind: {
    block: 5,
    unproven: true,
    prepare: ({ store }) => ingestTo(store, 10).then(() => ['rewind', '--to-block', 5]),
    repeat: ({ store }) => rewind(store, 5),
  },
  sync: {
    block: 12,
    prepare: syncArgs,
    async repeat({ start }) {
      expect(await start(syncArgs(), {}).done).toMatchObject({ end: 0 });
    },
  },
};

/** A digest of every table of every database. */
async function tablesOf(store) {
  const system = store.sibling('system');
  const tables = await system.rows(
    "SELECT database, name FROM tables WHERE database LIKE 'c\\\\_%' AND engine != 'View'",
  );
  const digest = `SELECT count() AS rows, toString(sum(cityHash64(*))) AS digest
    FROM {database:Identifier}.{name:Identifier} SETTINGS final = 1`;
  const digests = {};
  for (const table of tables) [digests[`${table.database}.${table.name}`]] = await system.rows(digest, table);
  return digests;
}

/** A digest of every file that a command has left, apart from the engine's, the locks, and the test's own input. */
function filesOf({ root }) {
  const names = readdirSync(root, { recursive: true }).filter(
    (name) => !/^home\/(engine|locks)|^[^/]+\/proofs/.test(name),
  );
  const digest = (name) =>
    createHash('sha256')
      .update(readFileSync(join(root, name)))
      .digest('hex');
  return Object.fromEntries(
    names.filter((name) => statSync(join(root, name)).isFile()).map((name) => [name, digest(name)]),
  );
}

/** Runs a command once, and takes an image at each step. Where nothing is under way, it notes what the image must hold. */
async function record(site, space, args, plan) {
  const engine = await connectEngine(site.home);
  const { pid } = await engineStatus(site.home);
  const cuts = [];
  async function cut(step, isAcknowledged, files) {
    process.kill(pid, 'SIGSTOP');
    // The same disk again would show nothing new, unless more is now expected of it.
    const image = (isAcknowledged || site.isWrittenSinceImage()) && site.image();
    process.kill(pid, 'SIGCONT');
    if (image) cuts.push({ step, image, files, tables: isAcknowledged && (await tablesOf(space.store)) });
  }
  const victim = space.start(args, { fault: 'halt', among: '^(write|file (create|rename))', step: 'each', ...plan });
  for await (const line of createInterface(victim.child.stderr)) {
    const [, step] = /^struck (.*)/.exec(line) ?? [];
    if (!step) continue;
    // It says so just before it stops.
    await vi.waitUntil(() => /^State:\s+T/m.test(readFileSync(`/proc/${victim.child.pid}/status`, 'utf8')), PATIENT);
    await cut(step, step.startsWith('after write')).finally(() => victim.child.kill('SIGCONT'));
  }
  expect(await victim.done).toMatchObject({ end: 0 });
  await cut('after the command', true, filesOf(site));
  engine.release();
  return cuts;
}

/** Cuts the power at the steps that `choose` picks. What was acknowledged is there, and the command can be repeated. */
async function cutPower({ skip, onTestFinished }, name, choose, plan = {}, prepare = COMMANDS[name].prepare) {
  skip(process.platform !== 'linux' || process.arch !== 'x64', 'Power cuts are simulated on Linux x64 only.');
  const site = openPoweredSite();
  skip(!site, 'This user cannot mount ext4 on a loop device.');
  onTestFinished(site.close);
  await inSpace(site, async (space) => {
    for (const { step, image, tables, files } of choose(await record(site, space, await prepare(space), plan))) {
      await space.store.connection.close();
      await site.boot(image);
      const store = openStore({ home: site.home, database: space.store.database });
      ageLocks(store);
      try {
        if (files) expect(filesOf(site), 'The files').toEqual(files);
        if (tables) expect(await tablesOf(store), 'The tables').toEqual(tables);
        await expectRecovery({ ...space, store }, COMMANDS[name], { mayLeaveLocks: true });
      } catch (cause) {
        throw new Error(`The power was cut ${step}: ${cause.message}`, { cause });
      } finally {
        await store.connection.close();
      }
      if (log) appendFileSync(log, `${name}\tpower cut\t${step}\n`);
    }
  });
}

const { pick } = seeded(seed);
const last = (cuts) => cuts.slice(-1);

test.for(log ? Object.keys(COMMANDS) : ['continuation', 'export', 'migration'])(
  'what %s has acknowledged outlasts a power cut, and the command can be repeated',
  { timeout: 3_600_000 },
  (name, context) =>
    cutPower(context, name, (cuts) => (log ? cuts : [pick(cuts.slice(0, -1)), cuts.at(-1)]), { delayMs: 5 }),
);

// The kernel may write data out unasked, as when another program calls sync.
describe('the cut is real', { retry: 2 }, () => {
  async function expectLoss(what, ...round) {
    const loss = await cutPower(...round).catch((error) => {
      if (!error.message.includes(what)) throw error;
      return error;
    });
    expect(loss).toBeDefined();
  }

  test('it loses files that were not synced', (context) =>
    expectLoss('The files', context, 'export', last, { skipsSyncs: true }));

  test('it loses rows that were not synced', (context) =>
    expectLoss('The tables', context, 'ingest', last, {}, async (space) => {
      await ingestTo(space.store, 1);
      await space.store.run('ALTER TABLE state_blocks MODIFY SETTING fsync_after_insert = 0, fsync_part_directory = 0');
      return COMMANDS.ingest.prepare(space);
    }));
});
