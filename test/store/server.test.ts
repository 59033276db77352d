import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { parse } from 'csv-parse/sync';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { countLayerRows } from '../../src/checkpoint/layers/integrity.js';
import { storedLayers } from '../../src/checkpoint/layers/layer.js';
import { readStatus } from '../../src/checkpoint/read/status.js';
import { assetPath } from '../../src/disk/assets.js';
import * as evm from '../../src/index.js';
import { retireRun } from '../../src/runner/retire.js';
import { rewind } from '../../src/runner/rewind.js';
import { findRun } from '../../src/runner/run.js';
import { deleteRows } from '../../src/store/deletion.js';
import { adoptDatabase } from '../../src/store/owner.js';
import { ensureSchema } from '../../src/store/schema.js';
import { startBusyChain } from '../support/busy-chain.mjs';
import { documentedUser, MANUAL, startClickHouseServer } from '../support/clickhouse-server.js';
import { EMITTER_ALLOC, EMITTERS, listed, traffic } from '../support/emitter.mjs';
import { hasGeth, startGeth } from '../support/geth.js';
import { address, CHAIN, ModelChain, pageOut, slots, word } from '../support/model-chain.js';
import { workspace } from '../support/workspace.js';

/** Defaults that an administrator might choose, and that would each change a result or fail a statement. */
const ODD_PROFILE = {
  async_insert: 1,
  wait_for_async_insert: 0,
  final: 1,
  prefer_column_name_to_alias: 1,
  limit: 1,
  offset: 1,
  join_use_nulls: 1,
  join_default_strictness: 'ANY',
  data_type_default_nullable: 1,
  aggregate_functions_null_for_empty: 1,
  empty_result_for_aggregation_by_empty_set: 1,
  enable_analyzer: 0,
  enable_positional_arguments: 0,
  output_format_json_array_of_rows: 1,
  output_format_json_quote_64bit_integers: 1,
  use_query_cache: 1,
  session_timezone: 'Asia/Tokyo',
  extremes: 1,
  transform_null_in: 1,
  cast_keep_nullable: 1,
};
const NO_REPLICATION = { constraints: '<insert_quorum><readonly/></insert_quorum>' };
const DEDUPLICATING =
  '<merge_tree><non_replicated_deduplication_window>100</non_replicated_deduplication_window></merge_tree>';
const LIMITS = [
  ['readonly_1', { readonly: 1 }, /readonly mode/],
  ['readonly_2', { readonly: 2 }, /readonly mode/],
  ['fixed_setting', { final: 1, constraints: '<final><readonly/></final>' }, /final should not be changed/],
  ['cut_results', { max_result_bytes: 1, result_overflow_mode: 'break' }, /Limit for result exceeded/],
];

const documented = (name) => documentedUser(name, { settings: ODD_PROFILE });

const [A, B] = [address(1), address(2)];
const chain = new ModelChain();
const space = workspace();
const opened = [];
let server;
let writer;
let reader;

function login(role, { url = server.url, password = `${role}-password`, home = role, database = 'evm_state' } = {}) {
  const store = evm.openStore({ home: space.path(home), database, server: { url, username: `evm_${role}`, password } });
  opened.push(store);
  return store;
}

const cli = (role, args, env) =>
  space.run(args, {
    ...{ CH_HTTP_URL: server.url, CH_USER: `evm_${role}`, CH_PASSWORD: `${role}-password`, CH_DATABASE: 'evm_state' },
    ...{ EVM_STATE_HOME: space.path(role), ...env },
  });

beforeAll(async () => {
  const limited = LIMITS.map(([role, settings]) => ({ ...documented('evm_reader'), name: `evm_${role}`, settings }));
  const unreplicated = { ...documented('evm_writer'), name: 'evm_unreplicated', settings: NO_REPLICATION };
  const users = [documented('evm_writer'), documented('evm_reader'), unreplicated, ...limited];
  server = await startClickHouseServer(users, DEDUPLICATING);
  [writer, reader] = [login('writer'), login('reader')];
  await chain.mine({ address: A, storage: slots(600), balance: 1 }, { address: B, storage: slots(3) });
  for (let n = 1; n < 10; n++) {
    await chain.mine(
      { address: A, storage: slots(2, 3 * n, () => n % 2) },
      { address: B, deleted: n === 5, storage: [[n, n]] },
    );
  }
});
afterAll(async () => {
  await Promise.all(opened.map((store) => store.connection.close()));
  await server?.close();
  await space.close();
});

async function expectState(store, checkpoint) {
  for (const account of [A, B]) {
    expect(await pageOut(store, checkpoint, account)).toEqual(chain.entries(account, checkpoint.header.number));
  }
}

describe('with the grants of docs/reference/server.md, under an odd profile', () => {
  const published = [];

  test.skipIf(!hasGeth)('sync replays a new account, drops that database and replaces its run', async () => {
    const busy = await startBusyChain();
    onTestFinished(() => busy.geth.close());
    const [node, accounts] = await Promise.all([busy.node(), busy.deploy(3, 3)]);
    onTestFinished(node.close);
    const store = login('writer', { home: 'sync' });
    onTestFinished(() => server.admin('DROP DATABASE evm_state SYNC SETTINGS max_table_size_to_drop = 0'));
    await evm.sync(store, { accounts: accounts.slice(1), rpc: node.url });
    await busy.transfer(accounts, [[0, 5]]);
    await evm.sync(store, { accounts, rpc: node.url, bootstrap: 'replay' });
    expect((await findRun(store)).accounts).toEqual(accounts.toSorted());
    expect(await server.admin("SHOW DATABASES LIKE '%replay%'")).toBe('');
  });

  test.skipIf(!hasGeth)('a writer stores and prunes logs, and a reader lists them in each format', async () => {
    const geth = await startGeth({ alloc: EMITTER_ALLOC });
    onTestFinished(geth.close);
    onTestFinished(() => server.admin('DROP DATABASE evm_state SYNC SETTINGS max_table_size_to_drop = 0'));
    for (const round of [1, 2]) await geth.mine(traffic(9, round));
    await geth.finalize();
    const store = login('writer', { home: 'logs' });
    await evm.sync(store, { accounts: EMITTERS, rpc: geth.url, extras: false, logs: true, startBlock: 0 });
    await evm.pruneLogs(store, 31);
    const expected = (await geth.call('eth_getLogs', { fromBlock: '0x2' })).map(listed);
    const list = (format) => cli('reader', ['logs', 'latest', `--format=${format}`]);
    expect(JSON.parse((await list('json')).stdout).logs).toEqual(expected);
    const rows = parse((await list('csv')).stdout, { columns: true });
    expect(rows.map(({ data }) => data)).toEqual(expected.map(({ data }) => data));
    expect((await list('parquet')).stdout).toMatch(/^PAR1.*PAR1$/s);
  });

  test('a writer ingests, rewinds and publishes', async () => {
    await chain.ingest(writer, [A, B], { partitionBlocks: 4 });
    await rewind(writer, 6);
    expect(await chain.ingest(writer, [A, B])).toMatchObject({ blocks_written: 3 });
    for (const number of [4, 6, 9]) {
      const bundle = await chain.bundle([A, B], number);
      published.push(await evm.createCheckpoint(writer, { bundle, base: published.at(-1)?.snapshot_id }));
    }
    await expectState(writer, published[2]);
  });

  test("a reader's pin from another home outlasts both prunes", async () => {
    const [, pinned, latest] = published.map(({ snapshot_id }) => snapshot_id);
    const { pin_id, created_at } = await evm.pinCheckpoint(reader, pinned, 'audit');
    expect(Math.abs(Date.parse(created_at) - Date.now())).toBeLessThan(60_000);
    expect((await evm.pruneCheckpoints(writer, 1)).kept).toEqual([latest, pinned]);
    expect((await evm.pruneSource(writer, 'latest', 0)).remove).toMatchObject([{ range_start: 0 }]);
    expect((await evm.readPage(reader, pin_id, { address: A })).storage).toEqual(chain.entries(A, 6));
    await evm.unpin(reader, pin_id);
    expect((await evm.pruneCheckpoints(writer, 1)).removed).toEqual([pinned]);
  });

  test('a reader lists, shows, verifies, exports and serves', async () => {
    const { snapshot_id, state_checksum } = published[2];
    expect(await evm.listCheckpoints(reader)).toMatchObject([{ snapshot_id }]);
    expect(await readStatus(reader, reader)).toMatchObject({ last_block: 9, checkpoint_count: 1 });
    expect(JSON.parse((await cli('reader', ['show', 'latest'])).stdout)).toMatchObject({ snapshot_id });
    expect(await evm.verifyCheckpoint(reader, 'latest')).toMatchObject({ state_checksum });
    await evm.writeExport(reader, 'latest', space.path('export'));
    expect(await evm.verifyExport(space.path('export'))).toMatchObject({ state_checksum });

    const served = await evm.startServer({ checkpoints: reader, port: 0 });
    const answer = evm.openRpc(served.url).request('eth_getStorageAt', [A, word(500), 'latest']);
    expect(await answer.finally(served.close)).toBe(word(501));
    expect(await evm.listPins(reader)).toEqual([]);
  });

  test("a reader cannot write or prune, even from the writer's home", async () => {
    await expect(evm.pruneCheckpoints(reader, 0)).rejects.toMatchObject({ code: 'not_owner' });
    await expect(adoptDatabase(reader)).rejects.toMatchObject({ code: 'database_grant' });
    const beside = login('reader', { home: 'writer' });
    await chain.mine({ address: A, storage: [[1, 77]] });
    for (const write of [
      () => chain.ingest(beside, [A, B]),
      () => evm.importExport(beside, space.path('export')),
      () => evm.pruneSource(beside, 'latest', 0),
    ]) {
      await expect(write()).rejects.toMatchObject({ code: 'database_grant' });
    }
    await evm.importExport(writer, space.path('export'));
    await expect(evm.pruneCheckpoints(beside, 1)).rejects.toMatchObject({ code: 'database_grant' });
    expect(await evm.listCheckpoints(reader)).toHaveLength(2);
  });

  test('a writer bootstraps in a second database, exports, and ends that run', async () => {
    const second = writer.sibling('evm_state_pools');
    const run = { chain: CHAIN, accounts: [A, B], startBlock: 0, stopBlock: chain.head + 1, source: chain.source() };
    await evm.bootstrapReplay(second, { ...run, chunkBlocks: 6 });
    const checkpoint = await evm.createCheckpoint(second, { bundle: await chain.bundle([A, B]) });
    await expectState(second, checkpoint);
    await evm.writeExport(second, 'latest', space.path('pools'));
    await evm.pruneSource(second, 'latest');
    expect(await storedLayers(second)).toEqual(Object.keys(checkpoint.layer_rows));
    await retireRun(second, await findRun(second));
    expect(await findRun(second)).toBeUndefined();
  });
});

describe('on a server that deduplicates inserts', () => {
  test('rows that were deleted can be inserted again', async () => {
    const store = login('writer', { database: 'evm_state_again' });
    await ensureSchema(store);
    const insert = () => store.insert('INSERT INTO packs FORMAT CSV', Buffer.from('p,k,v'));
    await insert();
    await deleteRows(store, 'packs', 'pack', ['p']);
    await insert();
    expect(await store.rows('SELECT key FROM packs')).toEqual([{ key: 'k' }]);
  });

  test('a table of version 1 takes the blocks again that a rewind removed', async () => {
    const store = login('writer', { database: 'evm_state_older' });
    await chain.ingest(store, [A, B], { stopBlock: 4 });
    await server.admin('ALTER TABLE evm_state_older.state_blocks RESET SETTING non_replicated_deduplication_window');
    await server.admin('DETACH TABLE evm_state_older.state_blocks SYNC');
    await server.admin('ATTACH TABLE evm_state_older.state_blocks');
    await chain.ingest(store, [A, B], { stopBlock: 5 });
    await rewind(store, 3);
    await chain.ingest(store, [A, B], { stopBlock: 5 });
    expect(await store.rows('SELECT max(number) AS top FROM state_blocks')).toEqual([{ top: 4 }]);
  });
});

test('a profile that forbids quorum inserts works on a database without replicas', async () => {
  const store = login('unreplicated', { password: 'writer-password', database: 'evm_state_plain' });
  await expectState(store, await chain.checkpoint(store, [A, B]));
});

describe('refusals', () => {
  test('a wrong password exits 5, and a missing grant exits 4 and names it', async () => {
    const [wrong, denied] = await Promise.all([
      cli('reader', ['list'], { CH_PASSWORD: 'not-the-password' }),
      cli('reader', ['db', 'adopt']),
    ]);
    expect(wrong).toMatchObject({ code: 5, stderr: expect.stringContaining('Check CH_USER and CH_PASSWORD') });
    expect(wrong.stderr).not.toContain('not-the-password');
    expect(denied).toMatchObject({ code: 4, stderr: expect.stringMatching(/INSERT.* ON evm_state.meta.*server\.md/s) });
  });

  test.for(LIMITS)('a profile with %s is named as the cause', async ([role, , cause]) => {
    const refusal = { exitCode: 4, code: 'database_limit', message: expect.stringMatching(cause) };
    await expect(evm.pinCheckpoint(login(role, { password: 'reader-password' }), 'latest')).rejects.toMatchObject(
      refusal,
    );
  });

  test('an old server is refused before anything is created', async () => {
    const old = login('writer', { database: 'evm_state_old' });
    const send = old.connection.send.bind(old.connection);
    old.connection.send = (request) => send({ ...request, query: request.query.replace('version()', "'25.3.14.1'") });
    await expect(ensureSchema(old)).rejects.toMatchObject({ code: 'old_server' });
    expect(await server.admin('EXISTS DATABASE evm_state_old')).toBe('0');
  });
});

describe('over HTTP', () => {
  const OFTEN = { max_block_size: '1', http_headers_progress_interval_ms: '1' };

  /** A proxy that refuses a request line above 8 KiB. `onConnection` gets both sides of each connection. */
  async function behindProxy(onConnection = (_client, _upstream) => {}) {
    const proxy = createServer((client) => {
      const upstream = connect(server.port, '127.0.0.1');
      onConnection(client, upstream);
      client.on('close', () => upstream.destroy());
      client.on('data', (chunk) => /^POST [^\n]{8192}/.test(chunk) && client.destroy());
      for (const socket of [client, upstream]) socket.on('error', () => client.destroy());
      client.pipe(upstream).pipe(client);
    });
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void proxy.close());
    return login('writer', { url: `http://127.0.0.1:${proxy.address().port}` });
  }

  test('a failure after many rows, or after many progress headers, is an error and never part of a reply', async () => {
    const rows = 'SELECT number, throwIf(number = 5000000) FROM numbers(5000001) FORMAT RowBinary';
    await expect(writer.bytes(rows)).rejects.toThrow('throwIf');
    const slow = 'SELECT sleepEachRow(0.001), throwIf(number = {last:UInt64}) FROM numbers(2000) FORMAT Null';
    const failAt = (last) => writer.run(slow, { last }, { long: true, settings: OFTEN });
    await Promise.all([
      expect(failAt(300)).rejects.toThrow('throwIf'),
      expect(failAt(1300)).rejects.toThrow(/throwIf|outcome was lost/),
    ]);
  });

  const SLEEPER = 'SELECT count() FROM numbers(50000) WHERE NOT sleepEachRow(0.02)';
  const running = () => server.admin(`SELECT count() FROM system.processes WHERE query = '${SLEEPER}'`);

  test('a long statement keeps its connection from falling idle while it runs, and stops when aborted', async () => {
    let received = '';
    const store = await behindProxy((_, upstream) => upstream.on('data', (chunk) => (received += chunk)));
    const stop = new AbortController();
    const statement = store.run(SLEEPER, {}, { long: true, settings: OFTEN, signal: stop.signal });
    await vi.waitFor(() => expect(received.split('X-ClickHouse-Progress:').length).toBeGreaterThan(10), 60_000);
    expect(await running()).toBe('1');
    stop.abort();
    await expect(statement).rejects.toMatchObject({ name: 'AbortError' });
    await vi.waitFor(async () => expect(await running()).toBe('0'), 60_000);
  });

  test('a long statement whose connection is cut has stopped when its failure is reported', async () => {
    const clients = [];
    // The first request to stop it is lost as well.
    const store = await behindProxy((client) => clients.push(client) === 2 && client.destroy());
    const statement = store.run(SLEEPER, {}, { long: true, settings: { max_block_size: '1' } });
    await vi.waitFor(async () => expect(await running()).toBe('1'), 60_000);
    clients[0].destroy();
    await expect(statement).rejects.toMatchObject({ code: 'database_unreachable' });
    expect(await running()).toBe('0');
  });

  test('lists as long as the layers of 10,000 accounts pass a proxy, and stay data', async () => {
    const store = await behindProxy();
    const { layer_rows } = await evm.findCheckpoint(store, 'latest');
    const others = Array.from({ length: 80_000 }, (_, at) => `${word(at).slice(-32)}-0`);
    expect(await countLayerRows(store, [...others, ...Object.keys(layer_rows)])).toEqual(layer_rows);
    const list = Array(100).fill("it's \\ {list:String} $& \r\n\t é");
    expect(await store.rows('SELECT {list:Array(String)} AS list', { list })).toEqual([{ list }]);
  });
});

test('docker-compose.yml pins its image, binds loopback, keeps its data, and has the login of the manual', () => {
  const compose = readFileSync(assetPath('docker-compose.yml'), 'utf8');
  const [, port, user, password] = /127\.0\.0\.1:(\d+) CH_USER=(\S+) CH_PASSWORD=(\S+)/.exec(MANUAL);
  expect(compose).toMatch(/image: clickhouse\/clickhouse-server:\d+(\.\d+){3}\n/);
  expect(compose).toContain(
    `ports:\n      - 127.0.0.1:${port}:8123\n    volumes:\n      - clickhouse:/var/lib/clickhouse`,
  );
  expect(compose).toMatch(new RegExp(`USER:-${user}}.*PASSWORD:-${password}}.*healthcheck:`, 's'));
});
