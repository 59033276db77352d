import { pMapIterable } from 'p-map';
import { VerificationError } from '../chain/errors.js';
import type { Address } from '../chain/hex.js';
import { type Progress, SILENT } from '../chain/progress.js';
import type { AddLeaves } from '../checkpoint/layers/layer-writer.js';
import { assertStorage, leafCounter, type Verified, verified } from '../checkpoint/read/verify.js';
import { completeOf } from '../state/account-state.js';
import { subtreeDepth } from '../trie/leaves.js';
import { hashSubtrees } from '../trie/storage-root.js';
import type { ExportedAccount } from './export-manifest.js';
import { type OpenExport, openExport, readExportPage, type VerifyExportOptions } from './read-export.js';

/** Rebuilds one account's trie from its pages and compares it with the proof. Returns its subtree table. */
export async function verifyExportedAccount(
  { directory, bundle }: OpenExport,
  account: ExportedAccount,
  onLeaves?: (count: number) => void,
  copyTo?: AddLeaves,
): Promise<Uint8Array> {
  async function* pages(): AsyncGenerator<Uint8Array> {
    const read = pMapIterable(account.pages, (page) => readExportPage(directory, page), { concurrency: 6 });
    for await (const leaves of read) {
      await copyTo?.(account.address, leaves);
      yield leaves;
    }
  }
  const what = `The export ${directory}`;
  // Reading a page derives each known slot's key, so there is nothing left for `checkSlots` to find.
  const options = { depth: subtreeDepth(account.slot_count), checkSlots: false, onLeaves };
  const table = await hashSubtrees(pages(), options).catch((cause) => {
    if (!(cause instanceof VerificationError) || cause.code === 'bad_export') throw cause;
    throw new VerificationError('bad_export', `${what} has bad storage for ${account.address}. ${cause.message}`, {
      cause,
    });
  });
  assertStorage(table, account, bundle, what, 'The files were altered or damaged. Export the checkpoint again.');
  return table;
}

/**
 * Verifies every complete account, as opening has the partial ones, and returns their subtree tables.
 * `copyTo` gets the very leaves that are verified, before it is known that they pass.
 */
export async function verifyOpenExport(
  open: OpenExport,
  progress: Progress,
  copyTo?: AddLeaves,
): Promise<Map<Address, Uint8Array>> {
  const onLeaves = leafCounter(progress, 'Verifying', open.manifest);
  const tables = new Map<Address, Uint8Array>();
  for (const account of completeOf(open.manifest.accounts))
    tables.set(account.address, await verifyExportedAccount(open, account, onLeaves, copyTo));
  return tables;
}

/** Checks a portable export from its files alone: no database, network or credentials. */
export async function verifyExport(
  directory: string,
  options: VerifyExportOptions = {},
): Promise<Verified & { hash_checked: boolean }> {
  const open = await openExport(directory, options);
  await verifyOpenExport(open, options.progress ?? SILENT);
  return { ...verified(open.manifest), hash_checked: options.expectedHash !== undefined };
}
