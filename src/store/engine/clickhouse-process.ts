import { spawn } from 'node:child_process';
import { mkdirSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { get } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { isRunningAsUser } from '../../disk/pid.js';
import { CONFIG_FILE, engineConfig, LAUNCHER_QUERY, PORT_FILE } from './config.js';
import { LOOPBACK } from './control.js';
import type { LaunchOrder } from './launch.js';

const RUN_PREFIX = 'run-';
const KEPT_OUTPUT = 4000;
const PROBE_TIMEOUT_MS = 2000;
const START_TIMEOUT_MS = 300_000;
/** An idle HTTP connection delays an orderly stop by seconds. A kill loses nothing that was acknowledged. */
const STOP_TIMEOUT_MS = 1000;

/** Each launch has a folder for its configuration, named for its supervisor. A killed one leaves it behind. */
function removeAbandonedRuns(): void {
  for (const name of readdirSync('.').filter((entry) => entry.startsWith(RUN_PREFIX))) {
    if (!isRunningAsUser(Number(name.slice(RUN_PREFIX.length)))) rmSync(name, { recursive: true, force: true });
  }
}

/** False once the port is closed, which a kill does some time before the process ends. A slow engine counts as alive. */
function isAlive(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const request = get({ host: LOOPBACK, port, agent: false, timeout: PROBE_TIMEOUT_MS });
    const alive = () => {
      resolve(true);
      request.destroy();
    };
    request.on('response', alive).on('timeout', alive);
    request.on('error', () => resolve(false));
  });
}

/** Runs `clickhouse local` in the working directory until it listens, or throws the reason why it does not. */
export async function runClickHouse(command: LaunchOrder['command'], password: string) {
  const run = `${RUN_PREFIX}${process.pid}`;
  const removeRun = () => rmSync(run, { recursive: true, force: true });
  removeRun();
  mkdirSync(run);
  writeFileSync(`${run}/${CONFIG_FILE}`, engineConfig(password));

  const [program, ...leading] = command;
  const options = [`--path=${process.cwd()}/data/`, `--config-file=${CONFIG_FILE}`, `--query=${LAUNCHER_QUERY}`];
  const child = spawn(program, [...leading, 'local', ...options], { cwd: run, stdio: ['pipe', 'ignore', 'pipe'] });
  const kill = () => void child.kill('SIGKILL');
  let output = '';
  let running = true;
  const note = (text: string) => {
    output = (output + text).slice(-KEPT_OUTPUT);
  };
  child.stderr.setEncoding('utf8').on('data', note);
  child.on('error', (error) => note(`cannot run ${program}: ${error.message}`));
  /** Resolves when the process is gone, to its last words. */
  const ended = new Promise<string>((resolve) => {
    child.on('close', (code, signal) => {
      running = false;
      removeRun();
      resolve(output.trim() || `${program} ended with ${signal ?? `exit code ${code}`}`);
    });
  });

  const stop = () => {
    child.stdin.destroy();
    setTimeout(kill, STOP_TIMEOUT_MS);
  };
  const patience = setTimeout(() => {
    note(`\nIt did not listen within ${START_TIMEOUT_MS / 1000} seconds.`);
    kill();
  }, START_TIMEOUT_MS);
  for (; running; await sleep(5)) {
    const text = await readFile(`${run}/${PORT_FILE}`, 'utf8').catch(() => '');
    if (child.pid === undefined || !text.endsWith('\n')) continue;
    clearTimeout(patience);
    removeAbandonedRuns();
    const port = Number(text);
    return { pid: child.pid, port, ended, isAlive: () => isAlive(port), stop, kill };
  }
  throw new Error(await ended);
}
