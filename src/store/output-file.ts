import { randomBytes } from 'node:crypto';
import { link, lstat, mkdir, open, rename, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { InputError, messageOf } from '../chain/errors.js';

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

/** Refuses an output path that is taken, and makes its parent. Call it before slow work, to fail early. */
export async function prepareOutput(path: string): Promise<void> {
  if (await lstat(path).catch(() => undefined)) {
    throw new InputError(
      'output_exists',
      `${path} exists, and nothing is overwritten. Remove it or name another path.`,
    );
  }
  await mkdir(dirname(resolve(path)), { recursive: true }).catch((cause) => {
    throw new InputError('unwritable_output', `Cannot write to ${path}: ${messageOf(cause)}`, { cause });
  });
}

async function viaTemporary<T>(path: string, work: (temporary: string) => Promise<T>): Promise<T> {
  const parent = dirname(resolve(path));
  const temporary = join(parent, `.${basename(path)}.${randomBytes(4).toString('hex')}.partial`);
  const result = await work(temporary).finally(() => rm(temporary, { recursive: true, force: true }));
  await syncDirectory(parent);
  return result;
}

/** Writes an output file that appears whole or not at all, and never over another. */
export async function writeOutputFile(path: string, content: Content): Promise<void> {
  await prepareOutput(path);
  await viaTemporary(path, async (temporary) => {
    await writeDurably(temporary, content);
    // Unlike a rename, a link fails if the name was taken in the meantime.
    await link(temporary, path).catch(async (error) => {
      await prepareOutput(path);
      throw error;
    });
  });
}

/** As `writeOutputFile`, for a directory that `fill` writes. */
export async function writeOutputDirectory<T>(path: string, fill: (directory: string) => Promise<T>): Promise<T> {
  await prepareOutput(path);
  return viaTemporary(path, async (temporary) => {
    await mkdir(temporary);
    const result = await fill(temporary);
    await syncDirectory(temporary);
    await prepareOutput(path);
    await rename(temporary, path);
    return result;
  });
}

/** Replaces one of the tool's own records in a single step. */
export async function replaceFile(path: string, content: Content): Promise<void> {
  await viaTemporary(path, async (temporary) => {
    await writeDurably(temporary, content);
    await rename(temporary, path);
  });
}
