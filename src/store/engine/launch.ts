import { spawn } from 'node:child_process';
import { chmod, mkdir, realpath } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { lock } from 'proper-lockfile';
import { codeOf, InputError, messageOf, UnreachableError } from '../../chain/errors.js';
import { assetPath } from '../../disk/assets.js';
import { ask, type Reply, type Request } from './control.js';

/** What a supervisor is told, as its one argument. */
export interface LaunchOrder {
  directory: string;
  /** The program that acts as `clickhouse`, and its first arguments. */
  command: [string, ...string[]];
  idleMs: number;
}

const DEFAULT_IDLE_SECONDS = 30;
const LONGEST_IDLE_SECONDS = 86_400;
/** How long another engine may hold the directory without answering, as it does while it starts or stops. */
const HANDOVER_MS = 90_000;
const POLL_MS = 25;
const RETRY_MS = 200;
const LOCKED = /Cannot lock file/;
const ALTERNATIVES = 'Set EVM_STATE_CLICKHOUSE_BIN to a clickhouse executable, or CH_HTTP_URL to a ClickHouse server.';

function idleMs(): number {
  const seconds = Number(process.env.EVM_STATE_ENGINE_IDLE_SECONDS || DEFAULT_IDLE_SECONDS);
  if (seconds >= 0 && seconds <= LONGEST_IDLE_SECONDS) return seconds * 1000;
  throw new InputError(
    'bad_idle_time',
    `EVM_STATE_ENGINE_IDLE_SECONDS must be a number from 0 to ${LONGEST_IDLE_SECONDS}.`,
  );
}

async function engineCommand(): Promise<LaunchOrder['command']> {
  const executable = process.env.EVM_STATE_CLICKHOUSE_BIN;
  // The engine runs in its own directory. A bare name is left for PATH.
  if (executable) return [executable.includes('/') ? resolve(executable) : executable];
  try {
    const { libchdbPath } = await import('chdb/libchdb');
    return [process.execPath, assetPath('dist/store/engine/chdb-main.js'), libchdbPath()];
  } catch (cause) {
    const message = `The chdb package has no engine installed for ${process.platform}-${process.arch}. ${ALTERNATIVES}`;
    throw new UnreachableError('no_engine', message, { cause });
  }
}

async function makePrivateDirectory(directory: string): Promise<string> {
  try {
    await mkdir(directory, { recursive: true });
    await chmod(directory, 0o700);
    return await realpath(directory);
  } catch (cause) {
    const message = `Cannot use ${directory}: ${messageOf(cause)}. Set EVM_STATE_HOME to a directory of your own.`;
    throw new InputError('unusable_home', message, { cause });
  }
}

/** Runs one supervisor and puts the request to it. It does not count as idle until this process has let go of it. */
async function attempt(order: LaunchOrder, request: Request): Promise<Reply | string> {
  const supervisor = spawn(process.execPath, [assetPath('dist/store/engine/supervisor.js'), JSON.stringify(order)], {
    cwd: order.directory,
    // Heap limits, inspectors and preloads are meant for the command, not for what outlives it.
    env: { ...process.env, NODE_OPTIONS: undefined },
    detached: true,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  const failure = await new Promise<string | null>((settle) => {
    supervisor.once('message', settle);
    supervisor.once('error', (error) => settle(error.message));
    supervisor.once('close', (code, signal) => settle(`its supervisor ended with ${signal ?? code}`));
  });
  const reply = await ask(order.directory, request);
  if (supervisor.connected) supervisor.disconnect();
  supervisor.unref();
  return reply ?? failure ?? 'it stopped as soon as it had started';
}

/** The turn to launch, unless another process has it. That of a killed launcher lapses. */
function takeTurn(directory: string): Promise<(() => Promise<void>) | undefined> {
  // A lost turn is no reason to stop: ClickHouse's own lock still keeps a second engine off the data.
  return lock(join(directory, 'launch'), { realpath: false, stale: 5000, onCompromised() {} }).catch((error) => {
    if (codeOf(error) === 'ELOCKED') return undefined;
    throw error;
  });
}

/**
 * Starts an engine, or waits for the one that another process starts, and sends it `request`. Launchers take turns
 * because ClickHouse deletes the directory's spill files even when it then finds that another engine holds its lock.
 */
export async function launch(directory: string, request: Request): Promise<Reply> {
  const command = await engineCommand();
  const order = { command, idleMs: idleMs(), directory: await makePrivateDirectory(directory) };
  const deadline = Date.now() + HANDOVER_MS;
  let reason = 'another command is still starting it';
  while (Date.now() < deadline) {
    const endTurn = await takeTurn(order.directory);
    try {
      const result = (await ask(directory, request)) ?? (endTurn && (await attempt(order, request)));
      if (typeof result === 'object') return result;
      reason = result ?? reason;
      if (result && !LOCKED.test(result)) break;
    } finally {
      await endTurn?.().catch(() => {});
    }
    await sleep(endTurn ? RETRY_MS : POLL_MS);
  }
  throw new UnreachableError(
    'engine_start_failed',
    `The embedded engine in ${directory} did not start: ${reason}\nFix that cause, or use another engine. ${ALTERNATIVES}`,
  );
}
