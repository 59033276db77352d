import { createHash } from 'node:crypto';
import { mkdir, readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { replaceFile } from './output-file.js';

/** What a home has put outside itself, and so must be told about to count it. */
type Kind = 'databases' | 'exports';

/** One file for each entry, so that processes never overwrite each other's. */
export async function addToLedger(home: string, kind: Kind, name: string): Promise<void> {
  const directory = join(home, 'ledger', kind);
  await mkdir(directory, { recursive: true });
  await replaceFile(join(directory, createHash('sha256').update(name).digest('hex')), name);
}

export async function readLedger(home: string, kind: Kind): Promise<string[]> {
  const directory = join(home, 'ledger', kind);
  const files = (await readdir(directory).catch(() => [])).filter((file) => !file.startsWith('.'));
  return (await Promise.all(files.map((file) => readFile(join(directory, file), 'utf8')))).sort();
}
