import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Hash } from '../chain/hex.js';
import type { Progress } from '../chain/progress.js';
import { MANIFEST_FILE } from '../export/export-manifest.js';
import { openExportView } from '../export/export-view.js';
import { openExport } from '../export/read-export.js';
import type { Served } from './shelf.js';

/** Whether a text names an export directory, and not a checkpoint. An export may be named like an id, but not `latest`. */
export function namesExport(target: string): boolean {
  if (/^latest$/i.test(target.trim())) return false;
  return !/^[0-9a-f]{0,32}$/i.test(target.trim()) || (target !== '' && existsSync(join(target, MANIFEST_FILE)));
}

export async function openServedExport(directory: string, expectedHash?: Hash, progress?: Progress): Promise<Served> {
  const view = await openExportView(directory, { expectedHash, progress });
  const { manifest } = await openExport(directory, { expectedHash: view.header.hash });
  return { view, finality: manifest.finality };
}
