import { lstat, mkdir, readdir, readFile, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import pMap from 'p-map';
import { codeOf } from '../chain/errors.js';
import { sha256 } from '../chain/hex.js';
import { replaceFile } from './output-file.js';

/** What a home has put outside itself, and so must be told about to count it or to believe it. */
type Kind = 'databases' | 'exports' | 'final-blocks';

const FILES_AT_ONCE = { concurrency: 16 };

/** One file for each entry, so that processes never overwrite each other's. */
const entryFile = (home: string, kind: Kind, name: string): string => join(home, 'ledger', kind, sha256(name));

export async function addToLedger(home: string, kind: Kind, name: string): Promise<void> {
  const file = entryFile(home, kind, name);
  await mkdir(dirname(file), { recursive: true });
  await replaceFile(file, name);
}

export const isInLedger = (home: string, kind: Kind, name: string): Promise<boolean> =>
  readFile(entryFile(home, kind, name), 'utf8').then(
    (entry) => entry === name,
    () => false,
  );

export async function readLedger(home: string, kind: Kind): Promise<string[]> {
  const directory = join(home, 'ledger', kind);
  const files = (await readdir(directory).catch(() => [])).filter((file) => !file.startsWith('.'));
  const read = (file: string): Promise<string | never[]> =>
    readFile(join(directory, file), 'utf8').catch((error) => (codeOf(error) === 'ENOENT' ? [] : Promise.reject(error)));
  return (await pMap(files, read, FILES_AT_ONCE)).flat().sort();
}

/** The exports that are in place or on their way. The others are forgotten. */
export async function currentExports(home: string): Promise<string[]> {
  const keep = async (path: string): Promise<string | never[]> => {
    if (!(await isGone(path))) return path;
    // A home that cannot be written can still be measured.
    await rm(entryFile(home, 'exports', path)).catch(() => {});
    if (await isGone(path)) return [];
    // Another export to the same path began just now, and its entry may be the one that was removed.
    await addToLedger(home, 'exports', path);
    return path;
  };
  return (await pMap(await readLedger(home, 'exports'), keep, FILES_AT_ONCE)).flat();
}

const isMissing = (path: string): Promise<boolean> =>
  lstat(path).then(
    () => false,
    (error) => codeOf(error) === 'ENOENT',
  );

/** An export is entered while it still has a temporary name beside its own, and may be renamed between two looks. */
async function isGone(path: string): Promise<boolean> {
  if (!(await isMissing(path))) return false;
  const beside = await readdir(dirname(path)).catch(() => []);
  return !beside.some((name) => name.endsWith('.partial')) && isMissing(path);
}
