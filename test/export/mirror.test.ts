import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { orphanAndStop } from '../../src/catalog/orphans.js';
import { listPins } from '../../src/catalog/pin.js';
import { keccak, toBytes } from '../../src/chain/hex.js';
import { SILENT } from '../../src/chain/progress.js';
import { pruneCheckpoints } from '../../src/checkpoint/prune/prune.js';
import { Mirror } from '../../src/export/postgres/mirror.js';
import { leafCache } from '../../src/state/leaf-cache.js';
import { address, hashedSlot, ModelChain, slots, word } from '../support/model-chain.js';
import { publishHead } from '../support/model-checkpoint.js';
import { hasPostgres, startPostgres } from '../support/postgres.mjs';
import { testWorkspace } from '../support/workspace.js';

const [TOKEN, POOL, WALLET, ABSENT] = [0xa1, 0xa2, 0xa3, 0xa4].map(address);
const ALL = [TOKEN, POOL, WALLET, ABSENT];
const eventually = (check) => vi.waitFor(check, { timeout: 60_000, interval: 50 });

describe.skipIf(!hasPostgres)('mirror', () => {
  let server;
  beforeAll(async () => {
    server = await startPostgres();
  });
  afterAll(() => server?.close());

  async function open(context) {
    const space = testWorkspace(context);
    const db = await server.newDatabase();
    space.env.DATABASE_URL = db.url;
    const chain = new ModelChain();
    await chain.mine(
      { address: TOKEN, code: '0x6001', nonce: 1, storage: slots(300) },
      { address: POOL, code: '0x6002', nonce: 1, storage: slots(5) },
      { address: WALLET, balance: 2n ** 256n - 1n, nonce: 2n ** 64n - 1n },
    );
    let wanted;

    /** Publishes the head, and works out from the model what the tables must then hold. */
    async function publish(complete = ALL, { partial = {}, isKnown = (_slot) => true } = {}) {
      const { header, accounts } = await chain.bundle([...complete, ...Object.keys(partial)]);
      const slotsOf = ({ address }) => {
        const entries = chain.entries(address);
        const held = (slot) => entries.find((entry) => entry.slot === slot)?.value ?? word(0);
        const proven = partial[address]
          ?.map(word)
          .map((slot) => ({ hashed_slot: hashedSlot(slot), slot, value: held(slot) }));
        return (proven ?? entries.map((entry) => ({ ...entry, slot: isKnown(entry.slot) ? entry.slot : null })))
          .map((entry) => ({ address, ...entry }))
          .sort((a, b) => (a.hashed_slot < b.hashed_slot ? -1 : 1));
      };
      wanted = {
        accounts: accounts.map(({ address, nonce, balance, codeHash, storageRoot, exists }) => ({
          ...{ address, nonce: `${nonce}`, balance: `${balance}`, code_hash: codeHash, storage_root: storageRoot },
          ...{ exists, storage: address in partial ? 'partial' : 'complete' },
        })),
        storage: accounts.flatMap(slotsOf),
        code: [...new Set(accounts.map(({ code }) => code))]
          .sort()
          .map((code) => ({ code_hash: keccak(toBytes(code)), code })),
        blocks: [{ number: `${header.number}`, hash: header.hash }],
      };
      return publishHead(space.store, chain, complete, { partial, isKnown });
    }

    const tables = async () => ({
      accounts: await db.rows('SELECT * FROM accounts ORDER BY address'),
      storage: await db.rows('SELECT * FROM storage ORDER BY address, hashed_slot'),
      code: await db.rows('SELECT * FROM code ORDER BY code'),
      blocks: await db.rows('SELECT number, hash FROM blocks'),
    });
    const expectEqual = async () => expect(await tables()).toEqual(wanted);
    const mirror = (options = {}, store = space.store) =>
      new Mirror(store, { url: db.url, progress: SILENT, ...options });
    /** As one run of the command. */
    async function once(options = {}) {
      const fresh = mirror(options);
      const result = await fresh.step().finally(() => fresh.close());
      await expectEqual();
      return result;
    }
    /** Holds a mirror's step up just before its end, until `release`. */
    async function obstruct() {
      const other = await server.connect(db.name);
      await other.rows('BEGIN; LOCK TABLE blocks IN SHARE MODE');
      const waiting = 'SELECT FROM pg_stat_activity WHERE datname = $1 AND wait_event_type = $2';
      return {
        reached: (count = 1) =>
          eventually(async () => expect(await db.rows(waiting, db.name, 'Lock')).toHaveLength(count)),
        release: () => other.client.end(),
      };
    }
    return { ...space, db, chain, publish, tables, expectEqual, mirror, once, obstruct };
  }

  test.for(['one process', 'a process for each step'])(
    '%s keeps the tables equal through every change',
    async (how, context) => {
      const { chain, publish, once, mirror, expectEqual, store } = await open(context);
      const kept = mirror();
      const step = async () => {
        const { changed_slots } = await (how === 'one process' ? kept.step() : once());
        await expectEqual();
        return changed_slots;
      };
      await publish();
      expect([await step(), await step()]).toEqual([305, 0]);

      await chain.mine(
        {
          address: TOKEN,
          storage: [
            [1, 0],
            [2, 77],
            [900, 1],
          ],
        },
        { address: WALLET, balance: 5 },
      );
      await publish();
      expect(await step()).toBe(3);

      await chain.mine({ address: POOL, deleted: true }, { address: ABSENT, code: '0x6003', storage: slots(2) });
      await publish();
      expect(await step()).toBe(7);

      await publish(ALL, { isKnown: (slot) => BigInt(slot) >= 10n });
      expect(await step()).toBe(11);
      await chain.mine({ address: TOKEN, storage: [[20, 5]] });
      await publish(ALL, { isKnown: (slot) => BigInt(slot) >= 4n });
      expect(await step()).toBe(7);
      // The account shrinks to one bucket, as its last slots become known.
      await chain.mine({ address: TOKEN, storage: slots(100, 200, () => 0) });
      await publish();
      expect(await step()).toBe(105);

      await publish([WALLET], { partial: { [TOKEN]: [2, 3, 5000] } });
      await step();
      await publish([WALLET], { partial: { [TOKEN]: [2, 4, 5000] } });
      expect(await step()).toBe(2);
      await chain.mine({
        address: TOKEN,
        storage: [
          [2, 0],
          [5000, 1],
        ],
      });
      await publish([WALLET], { partial: { [TOKEN]: [2, 4, 5000] } });
      expect(await step()).toBe(2);
      await publish([TOKEN]);
      await step();
      await kept.close();
      expect(await listPins(store)).toEqual([]);
    },
  );

  test('without its base it writes only the rows that differ, and after a reorganization it goes back', async (context) => {
    const { chain, publish, once, store, db } = await open(context);
    const first = await publish();
    await once();
    await chain.mine({
      address: TOKEN,
      storage: [
        [1, 0],
        [2, 77],
        [900, 1],
      ],
    });
    await publish();
    expect((await pruneCheckpoints(store, { keepLatest: 1 })).removed).toContain(first.snapshot_id);
    expect(await once()).toMatchObject({ previous_snapshot_id: first.snapshot_id, changed_slots: 3 });
    const ages = await db.rows('SELECT count(*)::int FROM storage GROUP BY xmin::text ORDER BY 1');
    expect(ages).toEqual([{ count: 2 }, { count: 303 }]);

    const before = await db.rows('SELECT * FROM storage ORDER BY 1, 2');
    await chain.mine({ address: TOKEN, storage: [[3, 0]] });
    const dropped = await publish();
    await once();
    await orphanAndStop(store, [{ snapshot_id: dropped.snapshot_id, number: 2 }]).catch(() => {});
    const fresh = new Mirror(store, { url: db.url, progress: SILENT });
    expect(await fresh.step().finally(() => fresh.close())).toMatchObject({ header: { number: 1 } });
    expect(await db.rows('SELECT * FROM storage ORDER BY 1, 2')).toEqual(before);
  });

  test('a kill in mid-step leaves the last checkpoint whole, and the next run goes on', async (context) => {
    const { chain, publish, once, tables, obstruct, start, ok, expectEqual } = await open(context);
    await publish();
    await once();
    const before = await tables();
    await chain.mine({ address: TOKEN, storage: slots(50, 280, () => 9) });
    const { snapshot_id } = await publish([TOKEN, WALLET]);
    const obstacle = await obstruct();
    const killed = start(['mirror', '--follow']);
    await obstacle.reached();
    killed.child.kill('SIGKILL');
    await killed.done;
    await obstacle.release();
    expect(await tables()).toEqual(before);
    expect(await ok('mirror')).toMatchObject({ snapshot_id, schema: 'public', changed_slots: 55 });
    await expectEqual();
  });

  test('two mirrors take turns, also to make the tables, and the second never goes back', async (context) => {
    const { chain, publish, once, obstruct, expectEqual, mirror } = await open(context);
    await publish();
    expect((await Promise.all([once(), once()])).map(({ changed_slots }) => changed_slots).sort()).toEqual([0, 305]);
    await chain.mine({ address: TOKEN, storage: [[1, 5]] });
    await publish();
    const obstacle = await obstruct();
    const both = [mirror(), mirror()];
    const steps = both.map((each) => each.step().finally(() => each.close()));
    await obstacle.reached(2);
    await chain.mine({ address: TOKEN, storage: [[1, 6]] });
    await publish();
    await obstacle.release();
    expect((await Promise.all(steps)).map(({ header }) => header.number).sort()).toEqual([1, 2]);
    await expectEqual();
  });

  test('--follow waits for a first checkpoint, outlasts a lost connection and prunes, and ends cleanly', async (context) => {
    const { chain, publish, start, expectEqual, db, store } = await open(context);
    const { child, output, done } = start(['mirror', '--postgres', db.url, '--follow']);
    await eventually(() => expect(output.stderr).toContain('has no checkpoint'));
    await publish();
    await eventually(expectEqual);
    const listed = process.platform === 'linux' ? readFileSync(`/proc/${child.pid}/cmdline`, 'utf8') : '';
    const ours = "FROM pg_stat_activity WHERE datname = $1 AND application_name = 'evm-state mirror'";
    expect(await db.rows(`SELECT pg_terminate_backend(pid) ${ours}`, db.name)).toHaveLength(1);
    for (const value of [7, 8, 9]) {
      await chain.mine({ address: TOKEN, storage: [[value, 1000]] });
      await publish();
      await pruneCheckpoints(store, { keepLatest: 1 });
    }
    await eventually(expectEqual);
    child.kill('SIGTERM');
    const { code, stdout, stderr } = await done;
    expect([code, JSON.parse(stdout).header.number], stderr).toEqual([0, 3]);
    expect(stderr).toContain('Still trying. PostgreSQL at postgres://127.0.0.1');
    expect(listed + stdout + stderr).not.toContain(server.password);
    expect(await listPins(store)).toEqual([]);
  });

  test.for([
    "CREATE TABLE accounts AS SELECT 'mine' AS address",
    "CREATE VIEW code AS SELECT 'mine' AS code",
    'CREATE TABLE blocks (number bigint, hash text); CREATE SCHEMA admin',
  ])('after %s it refuses, changes nothing, and works in a schema of its own', async (setup, context) => {
    const { publish, once, db } = await open(context);
    await publish();
    await db.rows(setup);
    const objects = () => db.rows("SELECT oid, xmin::text FROM pg_class WHERE relnamespace = 'public'::regnamespace");
    const before = await objects();
    await expect(once()).rejects.toMatchObject({ code: 'foreign_table', message: expect.stringContaining('--schema') });
    await db.rows('SET search_path = "a ""b""; DROP"');
    await once({ schema: 'a "b"; DROP' });
    expect(await objects()).toEqual(before);
  });

  test("another database's tables are refused, until --resync takes them over", async (context) => {
    const { chain, publish, once, store, mirror } = await open(context);
    const other = store.sibling(`${store.database}_other`);
    await publishHead(other, chain, [POOL, address(1)]);
    const first = mirror({}, other);
    await first.step();
    await publish();
    await expect(once()).rejects.toMatchObject({ code: 'foreign_mirror' });
    await once({ resync: true });
    await expect(first.step().finally(() => first.close())).rejects.toMatchObject({ code: 'foreign_mirror' });
  });

  test('lost and stray rows come right by themselves, and altered ones with --resync', async (context) => {
    const { publish, once, db } = await open(context);
    await publish();
    await once();
    for (const damage of [
      'TRUNCATE storage',
      `DELETE FROM storage WHERE slot = '${word(1)}'`,
      `INSERT INTO storage VALUES ('0x00', '0x', null, '0x'), ('${WALLET}', '0x', null, '0x')`,
      'UPDATE accounts SET balance = 1',
      'DROP TABLE accounts',
      'DROP TABLE code',
      'DROP TABLE blocks',
    ]) {
      await db.rows(damage);
      await once();
    }
    await db.rows(`UPDATE storage SET value = '0x' WHERE slot = '${word(1)}'; UPDATE code SET code = ''`);
    await db.rows('ALTER TABLE blocks ADD COLUMN seen_at timestamptz NOT NULL DEFAULT now()');
    expect(await once({ resync: true })).toMatchObject({ changed_slots: 2 });
  });

  test('a damaged checkpoint is not mirrored, not even in part', async (context) => {
    const { publish, once, store, db } = await open(context);
    await publish();
    await store.run('DELETE FROM layers WHERE slot = toFixedString(unhex({slot:String}), 32)', {
      slot: word(200).slice(2),
    });
    leafCache.clear();
    await expect(once()).rejects.toMatchObject({ exitCode: 3 });
    expect(await db.rows("SELECT FROM pg_tables WHERE schemaname = 'public'")).toEqual([]);
  });

  test('each failure to reach or use PostgreSQL names its cause, and no password', async (context) => {
    const { publish, db, run } = await open(context);
    await publish();
    await db.rows(`CREATE USER ${db.name} PASSWORD 'reader-secret'; REVOKE CREATE ON SCHEMA public FROM public`);
    const as = (login) => db.url.replace(/admin:\w+/, login);
    for (const [url, exit, code, cause = ''] of [
      ['', 2, 'bad_postgres_url'],
      ['host=127.0.0.1 password=reader-secret', 2, 'bad_postgres_url'],
      [as('admin:1/reader-secret'), 2, 'bad_postgres_url'],
      [as('admin:reader-secret'), 5, 'postgres_login'],
      [as('admin:postgres'), 5, 'postgres_login', 'at postgres://127.0.0.1'],
      [as('admin'), 5, 'postgres_login', 'wants a password'],
      [`${db.url}?sslrootcert=missing.pem`, 2, 'bad_postgres_url', 'its sslrootcert'],
      [`${db.url}?sslmode=require`, 5, 'postgres_login'],
      ['postgres://me:reader-secret@127.0.0.1:1/db', 5, 'postgres_unreachable'],
      [as(`${db.name}:reader-secret`), 4, 'postgres_refused'],
    ]) {
      const result = await run(['mirror', '--follow', '--json', '--verbose'], { DATABASE_URL: url });
      expect([result.code, JSON.parse(result.stdout).error.code], result.stderr).toEqual([exit, code]);
      expect(result.stderr).toContain(cause);
      expect(result.stdout + result.stderr).not.toMatch(new RegExp(`reader-secret|${server.password}`));
    }
  });
});
