import { randomBytes } from 'node:crypto';
import { lstatSync, rmSync } from 'node:fs';
import { access, constants, mkdir, open, readdir, rename, rm, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { InputError, messageOf } from '../chain/errors.js';
import { sha256 } from '../chain/hex.js';
import { isRunning } from './pid.js';

type Content = string | Uint8Array | AsyncIterable<string | Uint8Array>;

export async function syncDirectory(path: string): Promise<void> {
  const handle = await open(path, 'r');
  await handle.sync().finally(() => handle.close());
}

/** Writes a new file and waits until its bytes are on disk. */
export async function writeDurably(path: string, content: Content): Promise<void> {
  const handle = await open(path, 'wx');
  try {
    await writeFile(handle, content);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

/** Refuses an output path that is taken or cannot be written, and makes its parent. Call it before slow work. */
export async function prepareOutput(path: string): Promise<void> {
  const parent = dirname(resolve(path));
  try {
    await mkdir(parent, { recursive: true });
    await access(parent, constants.W_OK);
    if (!lstatSync(resolve(path), { throwIfNoEntry: false })) return;
  } catch (cause) {
    throw new InputError('unwritable_output', `Cannot write to ${path}: ${messageOf(cause)}`, { cause });
  }
  throw new InputError(
    'output_exists',
    `${resolve(path)} exists, and nothing is overwritten. Remove it or name another path.`,
  );
}

const TEMPORARY = /^\.evm-state\.(\w+)\.(\d+)\.\w+\.partial$/;
const thisHost = (): string => sha256(hostname()).slice(0, 8);

/** Removes what killed processes of this host were writing in a folder. */
async function removeAbandoned(parent: string): Promise<void> {
  for (const name of await readdir(parent)) {
    const [, host, pid] = TEMPORARY.exec(name) ?? [];
    if (host === thisHost() && !isRunning(Number(pid))) await rm(join(parent, name), { recursive: true, force: true });
  }
}

async function viaTemporary<T>(path: string, work: (temporary: string) => Promise<T>): Promise<T> {
  const parent = dirname(resolve(path));
  await removeAbandoned(parent);
  const temporary = join(parent, `.evm-state.${thisHost()}.${process.pid}.${randomBytes(4).toString('hex')}.partial`);
  const remove = (): void => rmSync(temporary, { recursive: true, force: true, maxRetries: 3 });
  process.once('exit', remove);
  try {
    const result = await work(temporary);
    await rename(temporary, path);
    await syncDirectory(parent);
    return result;
  } finally {
    process.off('exit', remove);
    remove();
  }
}

/** An output appears whole or not at all, and never over another. */
async function writeOutput<T>(path: string, work: (temporary: string) => Promise<T>): Promise<T> {
  await prepareOutput(path);
  return viaTemporary(path, async (temporary) => {
    const result = await work(temporary);
    await prepareOutput(path);
    return result;
  });
}

export function writeOutputFile(path: string, content: Content): Promise<void> {
  return writeOutput(path, (temporary) => writeDurably(temporary, content));
}

export function writeOutputDirectory<T>(path: string, fill: (directory: string) => Promise<T>): Promise<T> {
  return writeOutput(path, async (temporary) => {
    await mkdir(temporary);
    const result = await fill(temporary);
    await syncDirectory(temporary);
    return result;
  });
}

/** Replaces one of the tool's own records in a single step. */
export function replaceFile(path: string, content: Content): Promise<void> {
  return viaTemporary(path, (temporary) => writeDurably(temporary, content));
}
