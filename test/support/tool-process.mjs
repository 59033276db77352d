// A server program that a test or a benchmark runs in a folder of its own.
import { spawn } from 'node:child_process';
import { rmSync } from 'node:fs';
import { cp } from 'node:fs/promises';
import { basename } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';

const LOG_LINES = 40;
const PATIENCE_MS = 150_000;

/**
 * Starts the program, and waits until its stderr has matched each pattern of `announces`. `announced` has their first
 * groups. The program and `directory` go at `close`, or when this process exits. `user` is a uid and gid to run it as.
 */
export async function startTool(binary, args, { directory, announces, user, stopSignal = 'SIGKILL' }) {
  // These programs take settings from the environment too, and some of those name other hosts.
  const child = spawn(binary, args, {
    ...user,
    cwd: directory,
    env: { HOME: directory },
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const sweep = () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  const abandon = () => child.kill(stopSignal) && sweep();
  process.once('exit', abandon);

  const log = [];
  let hasEnded = false;
  child.once('error', (error) => log.push(error.message));
  const ended = new Promise((resolve) => child.once('close', resolve)).then(() => (hasEnded = true));
  const announced = announces.map(() => undefined);
  createInterface(child.stderr).on('line', (line) => {
    log.splice(0, log.push(line) - LOG_LINES);
    for (const [at, pattern] of announces.entries()) announced[at] ??= pattern.exec(line)?.[1];
  });

  /** Polls `check` until it gives something. If the program ends or takes too long, the error has the end of its log. */
  async function until(what, check, patienceMs = PATIENCE_MS) {
    for (const deadline = Date.now() + patienceMs; !hasEnded && Date.now() < deadline; await sleep(50)) {
      const result = await check();
      if (result) return result;
    }
    throw new Error(`${basename(binary)} ${hasEnded ? 'ended' : 'timed out'} before ${what}:\n${log.join('\n')}`);
  }

  async function close() {
    process.off('exit', abandon);
    child.kill(stopSignal);
    await ended;
    sweep();
  }

  /** Lets the program end in good order, and keeps a copy of its folder. */
  async function closeInto(copy) {
    child.kill('SIGINT');
    await ended;
    await cp(directory, copy, { recursive: true });
    await close();
  }

  await until('it listened', () => announced.every(Boolean)).catch(async (error) => {
    await close();
    throw error;
  });
  return { pid: child.pid, announced, until, close, closeInto };
}
