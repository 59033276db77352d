// A write that the budget refuses leaves word for the next prune, which may be another process's.
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { replaceFile } from '../disk/output-file.js';

const fileIn = (home: string): string => join(home, 'wanted-room');

/** The most bytes that a write has wanted in vain since the last prune. */
export async function readWantedRoom(home: string): Promise<number | undefined> {
  const bytes = Number.parseInt(await readFile(fileIn(home), 'utf8').catch(() => ''), 10);
  return Number.isNaN(bytes) ? undefined : bytes;
}

/** It never fails: a disk that is too full for this looks full to a prune without it. */
export async function wantRoom(home: string, bytes: number): Promise<void> {
  const most = Math.max(Math.ceil(bytes), (await readWantedRoom(home)) ?? 0);
  await replaceFile(fileIn(home), `${most}`).catch(() => {});
}

export const forgetWantedRoom = (home: string): Promise<void> => rm(fileIn(home), { force: true });
