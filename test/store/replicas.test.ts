// The engine's ClickHouse cannot start a Replicated database, and its replicated tables stay read-only. They do live in
// ZooKeeper and consult it, so a test plays the other replicas by writing their nodes.
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { readStamp } from '../../src/catalog/entry-index.js';
import { addPin } from '../../src/catalog/pin.js';
import { writeManifest } from '../../src/catalog/write-manifest.js';
import { openStore } from '../../src/index.js';
import { deleteRows, dropPartitions } from '../../src/store/deletion.js';
import { ensureSchema } from '../../src/store/schema.js';
import { documentedUser, startClickHouseServer } from '../support/clickhouse-server.js';
import { workspace } from '../support/workspace.js';
import { hasZooKeeper, startZooKeeper } from '../support/zookeeper.mjs';

/** A Replicated database lists its replicas as a cluster of its own name. Nothing connects to these. */
const CLUSTERS = { evm_state: [3], evm_state_alone: [1], evm_state_sharded: [2, 2] };

function config(zookeeper) {
  const address = `<host>127.0.0.1</host><port>${zookeeper.port}</port>`;
  const replica = `<replica>${address}</replica>`;
  const shards = (sizes) => sizes.map((size) => `<shard>${replica.repeat(size)}</shard>`).join('');
  const clusters = Object.entries(CLUSTERS).map(([name, sizes]) => `<${name}>${shards(sizes)}</${name}>`);
  return `<zookeeper><node>${address}</node></zookeeper>
    <default_replica_path>/{database}/{table}</default_replica_path>
    <default_replica_name>here</default_replica_name>
    <remote_servers>${clusters.join('')}</remote_servers>`;
}

describe.skipIf(!hasZooKeeper)('replicated tables in ZooKeeper', () => {
  let space;
  let zookeeper;
  let server;

  /** A store to which the databases of `CLUSTERS` appear with this engine. */
  function login({ username = 'evm_writer', engine = 'Replicated', ...options } = {}) {
    const target = { url: server.url, username, password: 'writer-password' };
    const store = openStore({ home: space.home, database: 'evm_state', server: target, ...options });
    onTestFinished(() => store.connection.close());
    const send = store.connection.send.bind(store.connection);
    const seen = `(SELECT name, if(name IN ('${Object.keys(CLUSTERS).join("', '")}'), '${engine}', engine) AS engine FROM system.databases)`;
    store.connection.send = (request) => send({ ...request, query: request.query.replace('system.databases', seen) });
    return store;
  }

  const setLastPart = (table, value) => zookeeper.set(`/evm_state/${table}/quorum/last_part`, value);
  const raised = async (name) =>
    Number(await server.admin(`SELECT sum(value) FROM system.errors WHERE name = '${name}'`));

  /** Starts `work`, and returns once the server has refused it three times with this error. */
  async function refusedThrice(error, work) {
    const before = await raised(error);
    const outcome = work().catch((failure) => failure);
    await vi.waitFor(async () => expect(await raised(error)).toBeGreaterThanOrEqual(before + 3), 60_000);
    return { outcome };
  }

  /** What `work` gives if it begins while the other replicas have an insert into `table` that this one lacks. */
  async function afterLag(table, work) {
    await setLastPart(table, 'version: 2\nparts count: 1\nall\tall_7_7_0\n');
    const { outcome } = await refusedThrice('REPLICA_IS_NOT_IN_QUORUM', work).finally(() => setLastPart(table, ''));
    return outcome;
  }

  const READ_ONLY = {
    exitCode: 5,
    code: 'database_unreachable',
    message: expect.stringMatching(/out of step.*Keeper/),
  };

  beforeAll(async () => {
    space = workspace();
    zookeeper = await startZooKeeper();
    const writer = documentedUser('evm_writer', { forReplicas: true, settings: { insert_keeper_max_retries: 0 } });
    const bound = {
      ...writer,
      name: 'evm_bound',
      settings: { constraints: '<insert_quorum><readonly/></insert_quorum>' },
    };
    server = await startClickHouseServer([writer, bound], config(zookeeper));
    for (const name of Object.keys(CLUSTERS)) await server.admin(`CREATE DATABASE ${name}`);
  });
  afterAll(async () => {
    await server?.close();
    await Promise.all([zookeeper?.close(), space.close()]);
  });

  test('every table of a Replicated database is replicated, and none deduplicates', async () => {
    await expect(ensureSchema(login())).rejects.toMatchObject(READ_ONLY);
    const plain = login({ database: 'evm_state_plain' });
    await ensureSchema(plain);
    const tables = (database) =>
      plain.rows<{ name: string; engine: string; engine_full: string }>(
        'SELECT name, engine, engine_full FROM system.tables WHERE database = {database:String} ORDER BY name',
        { database },
      );
    const [made, expected] = await Promise.all([tables('evm_state'), tables('evm_state_plain')]);
    expect(made).toMatchObject(
      expected.map(({ name, engine }) => ({ name, engine: engine.replace(/.*MergeTree/, 'Replicated$&') })),
    );
    const stored = made.filter(({ engine }) => engine !== 'View');
    for (const { engine_full } of stored) expect(engine_full).toContain(' replicated_deduplication_window = 0');
    for (const { name } of stored) await setLastPart(name, '');
  });

  test('a read waits until its replica has the last insert, also through a view', async () => {
    const store = login();
    expect(await afterLag('meta', () => store.readRecords(['run']))).toEqual([undefined]);
    expect(await afterLag('pins', () => store.rows('SELECT pin_id FROM pins FINAL'))).toEqual([]);
    expect(await afterLag('prune_marks', () => store.rows('SELECT count() AS marks FROM prune_marks'))).toEqual([
      { marks: 0 },
    ]);
    expect(await afterLag('checkpoints', () => store.rows('SELECT * FROM live_checkpoints'))).toEqual([]);
  });

  test.for(['checkpoints', 'orphans', 'prune_marks'])(
    "the catalog's stamp waits for the last insert into %s",
    async (table) => {
      const stamp = () => readStamp(login(), new AbortController().signal);
      expect(await afterLag(table, stamp)).toBe(await stamp());
    },
  );

  test('an insert whose guard reads a table waits too, before it tries to write', async () => {
    const store = login();
    const onlyIf = { key: 'floor_claim', value: 'lost' };
    expect(await afterLag('meta', () => store.writeRecord('floor', 1, { onlyIf }))).toMatchObject(READ_ONLY);
    const manifest = { snapshot_id: 'new', chain_id: 1, header: { number: 1, hash: '0x' }, accounts: '', sources: [] };
    const packs = { accounts: [], proofs: [] };
    const publish = () =>
      writeManifest(store, { ...manifest, layer_rows: {}, packs } as never, {}, {
        snapshot_id: 'pruned',
        header: manifest.header,
      } as never);
    expect(await afterLag('checkpoints', publish)).toMatchObject(READ_ONLY);
  });

  test("a pin waits for the quorum of another reader's, until it is given up", async () => {
    await zookeeper.create('/evm_state/pins/quorum/status', 'part_name: all_7_7_0');
    const stop = new AbortController();
    const pin = () => addPin(login().until(stop.signal), 'id', { purpose: 'serve', seconds: 60 });
    const { outcome } = await refusedThrice('UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE', pin);
    stop.abort();
    expect(await outcome).toMatchObject({ name: 'AbortError' });
  });

  test('deletions pass the checks of a replicated table, and fail only for its being read-only', async () => {
    const store = login();
    await expect(dropPartitions(store, 'layers', ['one', 'two'])).rejects.toMatchObject(READ_ONLY);
    const random = store.run('ALTER TABLE packs DELETE WHERE rand() = 1');
    await expect(random).rejects.toThrow('deterministic');
    vi.spyOn(store, 'rows').mockResolvedValue([{ name: 'one' }]);
    await expect(deleteRows(store, 'packs', 'pack', ['one'])).rejects.toMatchObject({ code: 'database_unreachable' });
  });

  test('a profile that forbids quorum inserts is refused, except on Cloud, where reads still wait', async () => {
    const refusal = { code: 'database_limit', message: expect.stringContaining('insert_quorum') };
    await expect(login({ username: 'evm_bound' }).readRecords(['run'])).rejects.toMatchObject(refusal);
    const cloud = login({ username: 'evm_bound', engine: 'Shared' });
    expect(await afterLag('meta', () => cloud.readRecords(['run']))).toEqual([undefined]);
  });

  test.for([
    ['evm_state_alone', 'only one replica'],
    ['evm_state_sharded', '2 shards'],
  ])('%s is refused for having %s', async ([database, cause]) => {
    const refusal = { exitCode: 4, code: 'bad_replication', message: expect.stringContaining(cause) };
    await expect(ensureSchema(login({ database }))).rejects.toMatchObject(refusal);
    expect(await server.admin(`SHOW TABLES FROM ${database}`)).toBe('');
  });

  test('beside a Replicated database, only one that can be lost is created, and not silently', async () => {
    const refusal = { code: 'bad_replication', message: expect.stringContaining('evm_state_more does not exist') };
    const more = login().sibling('evm_state_more');
    for (const store of [more, login({ database: more.database, checkpointDatabase: 'evm_state' })]) {
      await expect(ensureSchema(store)).rejects.toMatchObject(refusal);
    }
    expect(await server.admin('EXISTS DATABASE evm_state_more')).toBe('0');
    const ifLocal = vi.fn();
    await ensureSchema(more, { ifLocal });
    expect(ifLocal).toHaveBeenCalledOnce();
    expect(await more.readRecord('schema_version')).toBeGreaterThan(1);
  });
});
