import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { afterEach, describe, expect, inject, onTestFinished, test, vi } from 'vitest';
import { RefusedError, UnreachableError } from '../../src/chain/errors.js';
import { assetPath } from '../../src/disk/assets.js';
import { connectEngine, engineStatus, startEngine, stopEngine } from '../../src/store/engine/engine.js';

const STOPPED = { running: false, clients: 0 };
const soon = (read) => expect.poll(read, { timeout: 60_000, interval: 25 });
const recordPath = (home) => join(home, 'engine/engine.json');
const readRecord = (home) => JSON.parse(fs.readFileSync(recordPath(home), 'utf8'));
const ps = (...args) => spawnSync('ps', args, { encoding: 'utf8' }).stdout.trim();
const isAlive = (pid) => /^[^Z]/.test(ps('-o', 'stat=', '-p', String(pid)));

function newHome(name = 'home') {
  const parent = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), 'evm-state-engine-')));
  onTestFinished(() => fs.rmSync(parent, { recursive: true, force: true, maxRetries: 5 }));
  return join(parent, name);
}

async function sql({ url, username, password }, body) {
  const headers = { connection: 'close', authorization: `Basic ${btoa(`${username}:${password}`)}` };
  const response = await fetch(url, { method: 'POST', headers, body });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text.trim();
}

/** Connects and stores one row. Resolves to the connection and the database's UUID. */
async function connectWithRow(home) {
  const engine = await connectEngine(home);
  await sql(engine, 'CREATE DATABASE kept');
  await sql(engine, 'CREATE TABLE kept.t (n UInt64) ENGINE MergeTree ORDER BY n');
  await sql(engine, 'INSERT INTO kept.t VALUES (7)');
  return { engine, uuid: await sql(engine, "SELECT uuid FROM system.databases WHERE name = 'kept'") };
}

/** Another process that connects, prints the engine's URL and lives until its input ends. */
function spawnClient(home) {
  const script = `const { connectEngine } = await import(process.argv[1]);
    console.log((await connectEngine(process.argv[2])).url);
    process.stdin.resume();`;
  const module = pathToFileURL(assetPath('dist/store/engine/engine.js')).href;
  const child = spawn(process.execPath, ['--input-type=module', '-e', script, module, home], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill());
  return { child, url: once(child.stdout, 'data').then(([line]) => String(line).trim()) };
}

afterEach(() => vi.unstubAllEnvs());

describe('lifetime', () => {
  test('commands that start at once share one engine, which stops when the last has exited or died', async () => {
    vi.stubEnv('EVM_STATE_ENGINE_IDLE_SECONDS', '0');
    const home = newHome();
    const clients = [spawnClient(home), spawnClient(home), spawnClient(home)];
    expect(new Set(await Promise.all(clients.map(({ url }) => url))).size).toBe(1);
    const { pid, clients: count } = await engineStatus(home);
    expect(count).toBe(3);

    clients[0].child.stdin.end();
    await once(clients[0].child, 'exit');
    clients[1].child.kill('SIGKILL');
    await sleep(600);
    await soon(() => engineStatus(home)).toMatchObject({ pid, clients: 1 });
    clients[2].child.kill('SIGKILL');
    await soon(() => isAlive(pid)).toBe(false);
    expect(await engineStatus(home)).toEqual(STOPPED);
  });

  test('an engine started by hand ignores the idle time, and stops on request unless a client lives', async () => {
    vi.stubEnv('EVM_STATE_ENGINE_IDLE_SECONDS', '0');
    const home = newHome();
    await stopEngine(home);
    expect(fs.existsSync(home)).toBe(false);
    const { pid } = await startEngine(home);
    await sleep(600);
    const engine = await connectEngine(home);
    expect(await engineStatus(home)).toEqual({ running: true, pid, url: engine.url, clients: 1 });
    await expect(stopEngine(home)).rejects.toThrow(RefusedError);
    engine.release();
    await stopEngine(home);
    expect(isAlive(pid)).toBe(false);
  });

  test('a client that arrives as the engine stops gets a new one, with the same data and UUID', async () => {
    const home = newHome(`a b <&"'> 家 ü ${'long'.repeat(30)}`);
    const { engine, uuid } = await connectWithRow(home);
    const record = fs.readFileSync(recordPath(home));
    engine.release();
    const stopped = stopEngine(home);
    await soon(() => fs.existsSync(recordPath(home))).toBe(false);
    // As seen by a client that read the file a moment earlier.
    fs.writeFileSync(recordPath(home), record);

    const next = await connectEngine(home);
    await stopped;
    expect(next.password).not.toBe(engine.password);
    expect(await sql(next, "SELECT uuid, (SELECT n FROM kept.t) FROM system.databases WHERE name = 'kept'")).toBe(
      `${uuid}\t7`,
    );
  });

  test('a killed engine or supervisor is replaced, and no row is lost', async () => {
    const home = newHome();
    await connectWithRow(home);
    for (const victimOf of [(pid) => pid, (pid) => Number(ps('-o', 'ppid=', '-p', String(pid)))]) {
      const { pid } = await engineStatus(home);
      process.kill(victimOf(pid), 'SIGKILL');
      await soon(async () => (await engineStatus(home)).running).toBe(false);
      expect(await sql(await connectEngine(home), 'SELECT n FROM kept.t')).toBe('7');
      await soon(() => isAlive(pid)).toBe(false);
    }
    expect(fs.readdirSync(join(home, 'engine')).filter((name) => name.startsWith('run-'))).toHaveLength(1);
  });

  test('a copied or moved home gets an engine of its own, and a deleted home loses its engine', async () => {
    const [home, copy, moved] = [newHome(), newHome(), newHome()];
    const { engine } = await connectWithRow(home);
    const { pid } = await engineStatus(home);
    execFileSync('cp', ['-R', home, copy]);
    expect(await engineStatus(copy)).toEqual(STOPPED);
    await sql(await connectEngine(copy), 'INSERT INTO kept.t VALUES (1)');
    expect(await sql(engine, 'SELECT sum(n) FROM kept.t')).toBe('7');

    fs.renameSync(copy, moved);
    expect(await sql(await connectEngine(moved), 'SELECT sum(n) FROM kept.t')).toBe('8');

    fs.rmSync(home, { recursive: true });
    await soon(() => isAlive(pid)).toBe(false);
    expect(fs.existsSync(home)).toBe(false);
  });

  test('a damaged file, or a stale one whose pid and ports now belong to another program, is replaced', async () => {
    const home = newHome();
    await startEngine(home);
    const record = readRecord(home);
    await stopEngine(home);
    let heard = '';
    const echo = createServer((socket) =>
      socket.on('data', (data) => {
        heard += data;
        socket.end(data);
      }),
    ).listen(0, '127.0.0.1');
    onTestFinished(() => void echo.close());
    await once(echo, 'listening');
    const { port } = echo.address();

    for (const text of ['{"vers', 'null', JSON.stringify({ ...record, pid: process.pid, controlPort: -1 })]) {
      fs.writeFileSync(recordPath(home), text);
      expect(await engineStatus(home)).toEqual(STOPPED);
    }
    const stale = { ...record, pid: process.pid, controlPort: port, httpPort: port };
    fs.writeFileSync(recordPath(home), JSON.stringify(stale));
    expect(await sql(await connectEngine(home), 'SELECT 1')).toBe('1');
    expect(heard).toContain(record.greeting);
    expect(heard).not.toContain(record.password);
  });
});

describe('access and upkeep', () => {
  test('only requests with the password are served, and it is in no process argument or shared file', async () => {
    const home = newHome();
    const engine = await connectEngine(home);
    expect(new URL(engine.url).hostname).toBe('127.0.0.1');
    for (const path of ['/ping', '/?query=SELECT+1', '/?user=default&query=SELECT+1']) {
      expect((await fetch(engine.url + path)).status).toBe(404);
    }
    await expect(sql({ ...engine, password: 'wrong' }, 'SELECT 1')).rejects.toThrow();
    await expect(sql({ ...engine, username: 'default', password: '' }, 'SELECT 1')).rejects.toThrow();
    expect(fs.statSync(join(home, 'engine')).mode & 0o777).toBe(0o700);
    expect(fs.statSync(recordPath(home)).mode & 0o777).toBe(0o600);
    const { pid } = await engineStatus(home);
    const commands = ps('-ww', '-o', 'args=', '-p', `${pid},${ps('-o', 'ppid=', '-p', String(pid))}`);
    expect(commands).toMatch(/supervisor\.js/);
    expect(commands).toMatch(/SYSTEM START LISTEN/);
    expect(commands).not.toContain(engine.password);
  });

  test('parts merge in the background, replaced parts are removed, and DROP frees the disk', async () => {
    const engine = inject('clickhouse');
    const parts = "FROM system.parts WHERE database = 'engine_upkeep'";
    await sql(engine, 'CREATE DATABASE engine_upkeep');
    await sql(engine, 'CREATE TABLE engine_upkeep.t (n UInt64) ENGINE MergeTree ORDER BY n');
    for (let n = 0; n < 12; n++) await sql(engine, `INSERT INTO engine_upkeep.t VALUES (${n})`);
    await soon(async () => Number(await sql(engine, `SELECT count() ${parts}`))).toBeLessThan(12);

    const path = await sql(engine, `SELECT any(path) ${parts} AND active`);
    expect(fs.existsSync(path)).toBe(true);
    await sql(engine, 'DROP DATABASE engine_upkeep');
    expect(fs.existsSync(path)).toBe(false);
  });
});

describe('a failed start', () => {
  test("shows the engine's own reason", async () => {
    const home = newHome();
    fs.mkdirSync(join(home, 'engine/data/metadata'), { recursive: true });
    fs.writeFileSync(join(home, 'engine/data/metadata/broken.sql'), 'not a statement');
    const failure = await connectEngine(home).catch((error) => error);
    expect(failure).toBeInstanceOf(UnreachableError);
    expect(failure.message).toMatch(/Syntax error.*broken\.sql/s);
  });

  test('names an executable that cannot run', async () => {
    const home = newHome();
    vi.stubEnv('EVM_STATE_CLICKHOUSE_BIN', join(home, 'absent'));
    await expect(connectEngine(home)).rejects.toThrow(/cannot run .*absent.*ENOENT/);
  });

  test('says what to set when no engine is installed', async () => {
    const home = newHome();
    vi.stubEnv('EVM_STATE_CLICKHOUSE_BIN', '');
    vi.stubEnv('CHDB_LIBCHDB_PATH', join(home, 'absent'));
    await expect(connectEngine(home)).rejects.toMatchObject({
      code: 'no_engine',
      exitCode: 5,
      message: expect.stringMatching(/EVM_STATE_CLICKHOUSE_BIN.*CH_HTTP_URL/),
    });
  });
});
