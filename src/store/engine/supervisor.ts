// The detached program that owns one engine: it counts the clients and decides when the engine stops.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { messageOf } from '../../chain/errors.js';
import { runClickHouse } from './clickhouse-process.js';
import { firstLine, LOOPBACK } from './control.js';
import type { LaunchOrder } from './launch.js';
import { type EngineRecord, RECORD_FILE, RECORD_VERSION } from './record.js';

const WATCH_MS = 250;

const secret = () => randomBytes(24).toString('hex');

/** Null means that the engine listens. */
function tellLauncher(failure: string | null): Promise<unknown> {
  return new Promise((resolve) => process.send?.(failure, resolve));
}

/** Whether `directory` is still where this process works: it was not deleted, moved or replaced. */
function isWorkingDirectory(directory: string): boolean {
  try {
    const [named, held] = [statSync(directory, { bigint: true }), statSync('.', { bigint: true })];
    return named.dev === held.dev && named.ino === held.ino;
  } catch {
    return false;
  }
}

async function supervise({ directory, command, idleMs }: LaunchOrder): Promise<void> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, 'listening');
  const password = secret();
  const engine = await runClickHouse(command, password);
  const record: EngineRecord = {
    version: RECORD_VERSION,
    directory,
    pid: engine.pid,
    httpPort: engine.port,
    password,
    controlPort: (server.address() as AddressInfo).port,
    greeting: secret(),
    answer: secret(),
  };
  const clients = new Set<Socket>();
  let kept = false;
  let stopping = false;
  let lastUse = performance.now();

  function stop(): void {
    if (stopping) return;
    stopping = true;
    // The record goes first: until the engine lets go of its lock, no successor can have written one.
    rmSync(RECORD_FILE, { force: true });
    engine.stop();
  }

  async function serve(socket: Socket): Promise<void> {
    const [greeting, request] = (await firstLine(socket)).split(' ');
    const alive = greeting === record.greeting && (await engine.isAlive());
    // Nothing is awaited from here on, so a client is either turned away or counted before the next idle check.
    if (!alive || stopping || socket.destroyed) return void socket.destroy();
    if (request === 'use') {
      clients.add(socket);
      socket.on('close', () => {
        clients.delete(socket);
        lastUse = performance.now();
      });
    }
    if (request === 'keep') kept = true;
    if (request === 'stop' && clients.size === 0) stop();
    socket.write(`${record.answer} ${clients.size}\n`);
  }

  function watch(): void {
    // An orderly shutdown would write to paths that are no longer this engine's.
    if (!isWorkingDirectory(directory)) engine.kill();
    else if (process.connected) lastUse = performance.now();
    else if (!kept && clients.size === 0 && performance.now() - lastUse >= idleMs) stop();
  }

  server.on('connection', serve);
  process.on('SIGTERM', stop).on('SIGINT', stop);
  writeFileSync(`${RECORD_FILE}.new`, JSON.stringify(record));
  renameSync(`${RECORD_FILE}.new`, RECORD_FILE);
  setInterval(watch, WATCH_MS);
  await tellLauncher(null);

  const lastWords = await engine.ended;
  if (!stopping && isWorkingDirectory(directory)) writeFileSync('last-failure.log', `${lastWords}\n`);
}

process.umask(0o077);
await supervise(JSON.parse(process.argv[2] ?? '')).catch((error) => tellLauncher(messageOf(error)));
process.exit();
