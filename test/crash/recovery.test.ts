import { cpSync, mkdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { listCheckpoints } from '../../src/catalog/catalog.js';
import { dropLayers, storedLayers } from '../../src/checkpoint/layers/layer.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { pinCheckpoint } from '../../src/checkpoint/read/hold.js';
import { verifyCheckpoint } from '../../src/checkpoint/read/verify.js';
import { readPrunedHistory } from '../../src/runner/pruned-history.js';
import { stopEngine } from '../../src/store/engine/engine.js';
import { ageLocks, expectAllVerify, expectRecovery, inSpace, openSite, round } from '../support/crash-round.js';
import { chain, ingestTo, openChain, prove, SCENARIOS } from '../support/crash-scenarios.js';
import { seeded } from '../support/seeded.mjs';

const shared = openSite();
const own = openSite({ embedded: true, small: true });
beforeAll(openChain);
afterAll(() => Promise.all([shared.close(), own.close()]));

describe('a command is repeated with the same checksum, and leaves nothing behind', () => {
  const { below } = seeded(process.env.CRASH_SEED ?? 'recovery');
  const step = (among, most) => ({ among, step: 1 + below(most), when: 'during', delayMs: below(10) });

  test.for([
    ['a kill', 'ingest', shared, { fault: 'kill', ...step('^(write|file)', 20) }],
    ['a kill', 'export', shared, { fault: 'kill', ...step('^file', 6) }],
    ['a kill', 'migration', shared, { fault: 'kill', ...step('^write(?! CREATE)', 18) }],
    ['a cut reply', 'import', shared, { fault: 'cut', step: 1 + below(15) }],
    ['a kill of the engine', 'merging continuation', own, { fault: 'engine', ...step('^write', 4) }],
    ['a full disk', 'first checkpoint', own, { fault: 'fill', ...step('^write', 3), when: 'before' }],
  ])('after %s in %s', async ([, name, site, plan], { skip }) => {
    if (plan.fault === 'fill' && !site.mounted) skip();
    expect(await round(site, name, plan)).toBeDefined();
  });
});

describe('a process that is frozen past its lock', () => {
  /** Freezes a command between its last check and a step, runs `meanwhile`, and gives `after` the way that it ended. */
  const frozen = (name, among, meanwhile, after) =>
    inSpace(shared, async (space) => {
      const victim = space.start(await SCENARIOS[name].prepare(space), {
        fault: 'freeze',
        among,
        step: 1,
        when: 'before',
      });
      expect(await victim.struck).toBeDefined();
      const result = await meanwhile(space);
      await after(space.store, await victim.resume(), result);
    });
  const overtaken = (work) => (space) => {
    ageLocks(space.store);
    return work(space);
  };
  const LOST = { end: 4, stderr: expect.stringContaining('lost its lock') };

  test('publishes nothing on a base that has been pruned', () =>
    frozen(
      'empty continuation',
      'INSERT INTO checkpoints',
      overtaken(SCENARIOS['empty continuation'].overtake),
      async (store, ending) => {
        await expectAllVerify(store);
        expect(ending).toEqual(LOST);
      },
    ));

  test('blames its lock and not the source for layers that a prune took', () =>
    frozen(
      'first checkpoint',
      '^read SELECT address, arrayStringConcat',
      overtaken(({ store }) => pruneCheckpoints(store)),
      (_, ending) => expect(ending).toEqual(LOST),
    ));

  test("does not set aside the tables of its successor's migration", () =>
    frozen('migration', '^write RENAME', overtaken(SCENARIOS.migration.repeat), async (store, { end }) => {
      await expectAllVerify(store);
      expect([end, (await listCheckpoints(store)).length]).toEqual([4, 3]);
    }));

  test("does not undo its successor's compaction", () =>
    frozen('compaction', '^write floor ', overtaken(SCENARIOS.compaction.repeat), async (store, ending) => {
      expect((await readPrunedHistory(store)).number).toBe(11);
      await prove(store, 11);
      expect(ending).toEqual(LOST);
    }));

  test('retires no checkpoint that has been pinned since', () =>
    frozen(
      'prune-checkpoints',
      '^write retired',
      overtaken(async ({ store }) => pinCheckpoint(store, (await pruneCheckpoints(store, 2)).kept[1])),
      async (store, _, pin) => expect((await verifyCheckpoint(store, pin.snapshot_id)).header.number).toBe(7),
    ));

  test('takes back a checkpoint whose layers were lost after their check', () =>
    frozen(
      'first checkpoint',
      'INSERT INTO checkpoints',
      async ({ store }) => dropLayers(store, await storedLayers(store)),
      async (store, { end }) => expect([end, await listCheckpoints(store)]).toEqual([3, []]),
    ));

  test('compacts nothing if blocks were lost before their fold', () =>
    frozen(
      'compaction',
      'INSERT INTO layers',
      ({ store }) => store.run('ALTER TABLE state_blocks DROP PARTITION 8'),
      async (store, { end }) => expect([end, (await readPrunedHistory(store)).number]).toEqual([3, 3]),
    ));
});

test('a restarted container waits out the lock that bears its own pid', () =>
  inSpace(shared, async ({ store }) => {
    const path = join(store.home, 'locks', `${store.database}.writer`);
    await ingestTo(store, 1);
    mkdirSync(`${path}.lock`);
    writeFileSync(path, JSON.stringify({ token: 'earlier', host: hostname(), pid: process.pid }));
    const nearlyStale = new Date(Date.now() - 9600);
    utimesSync(`${path}.lock`, nearlyStale, nearlyStale);
    expect(await ingestTo(store, 2)).toMatchObject({ blocks_written: 1 });
  }));

describe('a database that is put back to an older copy', () => {
  test('goes on from where the copy stands', () =>
    inSpace(own, async (space) => {
      const { store } = space;
      const [data, copy] = [join(own.home, 'engine/data'), join(shared.root, 'copy')];
      const replace = async (from, to) => {
        await store.connection.close();
        await stopEngine(own.home);
        rmSync(to, { recursive: true, force: true });
        cpSync(from, to, { recursive: true, verbatimSymlinks: true });
      };
      const repeat = () => ingestTo(store, 8).then(() => prove(store, 8, { base: 'latest' }));
      await ingestTo(store, 2);
      await prove(store, 2);
      await replace(data, copy);
      await repeat();
      await replace(copy, data);
      expect(await listCheckpoints(store)).toMatchObject([{ header: { number: 2 } }]);
      await expectRecovery(space, { block: 8, repeat });
    }));

  test('under a running writer gets its lost blocks again', () =>
    inSpace(shared, async ({ store }) => {
      await ingestTo(store, 5);
      const whole = chain.source();
      let isRestored = false;
      async function* blocks(request) {
        if (!isRestored) await store.run('ALTER TABLE state_blocks DROP PARTITION 4');
        isRestored = true;
        yield* whole.blocks(request);
      }
      await ingestTo(store, 8, { source: { ...whole, blocks } });
      expect((await prove(store, 8)).header.number).toBe(8);
    }));
});
