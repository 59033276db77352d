// Where downloads lie. One outlives its process, so that the next can resume it.
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { randomId } from '../../chain/hex.js';
import type { OnboardContext } from '../context.js';

type Place = Pick<OnboardContext, 'workDir'>;

/** A database has one sync at a time, but that may onboard an account twice at once. */
const inUse = new Set<string>();

const parentOf = ({ workDir }: Place): string => join(workDir, 'snap');

export interface Folder {
  path: string;
  release(isKept: boolean): Promise<void>;
}

/** The folder of this name, or a new one if there is no name or the folder is in use. */
export async function claimFolder(place: Place, name = randomId()): Promise<Folder> {
  const path = join(parentOf(place), name);
  if (inUse.has(path)) return claimFolder(place);
  inUse.add(path);
  await mkdir(path, { recursive: true });
  return {
    path,
    async release(isKept) {
      if (!isKept) await rm(path, { recursive: true, force: true });
      inUse.delete(path);
    },
  };
}

/** Removes the downloads that nothing has taken up again. */
export async function dropDownloads(place: Place): Promise<void> {
  for (const name of await readdir(parentOf(place)).catch(() => []))
    if (!inUse.has(join(parentOf(place), name))) await (await claimFolder(place, name)).release(false);
}
