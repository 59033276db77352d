import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { findCheckpoint } from '../catalog/catalog.js';
import type { Checkpoint } from '../catalog/manifest.js';
import type { Hash } from '../chain/hex.js';
import type { Progress } from '../chain/progress.js';
import { MANIFEST_FILE } from '../export/export-manifest.js';
import { viewOfExport } from '../export/export-view.js';
import { openExport } from '../export/read-export.js';
import { assertExpectedHash } from '../proofs/bundle.js';
import type { Served } from '../state/provider.js';
import type { Store } from '../store/store.js';

/** Whether a text names an export directory, and not a checkpoint. An export may be named like an id, but not `latest`. */
export function namesExport(target: string): boolean {
  if (/^latest$/i.test(target.trim())) return false;
  return !/^[0-9a-f]{0,32}$/i.test(target.trim()) || (target !== '' && existsSync(join(target, MANIFEST_FILE)));
}

export async function openServedExport(directory: string, expectedHash?: Hash, progress?: Progress): Promise<Served> {
  const open = await openExport(directory, { expectedHash });
  return { view: await viewOfExport(open, progress), finality: open.manifest.finality };
}

/** The checkpoint that `id` names, which must be of the expected block if one is given. */
export async function findExpected(store: Store, id: string, expectedHash?: Hash): Promise<Checkpoint> {
  const checkpoint = await findCheckpoint(store, id);
  assertExpectedHash(checkpoint.header, expectedHash);
  return checkpoint;
}

/** A server that moved on would leave the expected block, so a hash holds it on the checkpoint that was checked. */
export async function idToStayOn(target: {
  checkpoints: Store;
  id?: string;
  expectedHash?: Hash;
}): Promise<string | undefined> {
  const { checkpoints, id, expectedHash } = target;
  return expectedHash === undefined ? id : (await findExpected(checkpoints, id ?? 'latest', expectedHash)).snapshot_id;
}
