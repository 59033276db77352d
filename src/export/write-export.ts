import { mkdir } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { constants, gzip, gzipSync } from 'node:zlib';
import { pMapIterable } from 'p-map';
import type { Manifest } from '../catalog/manifest.js';
import { inAddressOrder } from '../chain/accounts.js';
import { type Progress, SILENT } from '../chain/progress.js';
import { readEach } from '../checkpoint/layers/read-accounts.js';
import { withLease } from '../checkpoint/read/hold.js';
import {
  assertStored,
  leafCounter,
  provenBundle,
  type StateClaim,
  type Verified,
  verified,
} from '../checkpoint/read/verify.js';
import { addToLedger } from '../disk/ledger.js';
import { syncDirectory, writeDurably, writeOutputDirectory } from '../disk/output-file.js';
import { encodeBundle, formatVersion } from '../proofs/bundle.js';
import { accountState, completeOf, partialOf } from '../state/account-state.js';
import { outputBudget } from '../store/budget.js';
import type { Store } from '../store/store.js';
import { LEAF_BYTES } from '../trie/leaves.js';
import { hashSubtrees } from '../trie/storage-root.js';
import {
  EXPORT_FORMAT,
  type ExportedAccount,
  type ExportManifest,
  type FileEntry,
  fileEntry,
  MANIFEST_FILE,
  type PageEntry,
  PROOFS_FILE,
  pagePath,
} from './export-manifest.js';
import { encodePage } from './page-format.js';

/** A quarter of what the format allows, which measured faster: a page's buffers are freed young. */
const WRITTEN_PAGE_SLOTS = 16_384;

export interface Exported extends Verified {
  output: string;
  bytes: number;
}

export function exported(claim: StateClaim, output: string, bytes: number): Exported {
  const { snapshot_id, ...state } = verified(claim);
  return { snapshot_id, output, bytes, ...state };
}

/** Writes a portable export. Its slots are hashed on their way out, so a damaged checkpoint yields no export. */
export function writeExport(store: Store, id: string, output: string, progress = SILENT): Promise<Exported> {
  return withLease(store, id, 'export', (checkpoint) =>
    writeOutputDirectory(output, async (directory) => {
      await addToLedger(store.home, 'exports', resolve(output));
      const manifest = await writeContents(store, checkpoint, directory, progress);
      const inItsVersion = (key: string, value: unknown) =>
        key === 'storage' && manifest.version === 1 ? undefined : value;
      const text = `${JSON.stringify(manifest, inItsVersion, 2)}\n`;
      await writeDurably(join(directory, MANIFEST_FILE), text);
      const files = [manifest.proofs, ...manifest.accounts.flatMap((account) => account.pages)];
      const bytes = files.reduce((sum, entry) => sum + entry.bytes, text.length);
      return exported(manifest, output, bytes);
    }),
  );
}

async function writeContents(
  store: Store,
  checkpoint: Manifest,
  directory: string,
  progress: Progress,
): Promise<ExportManifest> {
  const { snapshot_id, chain_id, cancun_time, header, finality, state_checksum } = checkpoint;
  const bundle = await provenBundle(store, checkpoint);
  const proofs = Buffer.from(`${JSON.stringify(encodeBundle(bundle), null, 2)}\n`);
  const claimRoom = outputBudget(store, directory);
  const writeFile = async (path: string, content: Uint8Array): Promise<FileEntry> => {
    await claimRoom(content.length);
    await writeDurably(join(directory, path), content);
    return fileEntry(path, content);
  };
  const proofsEntry = await writeFile(PROOFS_FILE, proofs);
  await mkdir(join(directory, 'storage'));
  const onLeaves = leafCounter(progress, 'Exporting', checkpoint);
  const accounts: ExportedAccount[] = partialOf(checkpoint.accounts).map((account) => ({
    ...accountState(account),
    pages: [],
  }));
  for await (const [account, chunks] of readEach(store, completeOf(checkpoint.accounts))) {
    const pages: PageEntry[] = [];
    const written = pMapIterable(
      inPages(chunks),
      async (leaves, index) => {
        const file = await writeFile(pagePath(account.address, index), await compressPage(leaves));
        pages[index] = { ...file, slot_count: leaves.length / LEAF_BYTES };
        return leaves;
      },
      { concurrency: 6 },
    );
    const table = await hashSubtrees(written, { depth: account.depth, checkSlots: true, onLeaves });
    await assertStored(store, checkpoint, bundle, [account, table]);
    accounts.push({ ...accountState(account), pages });
  }
  await syncDirectory(join(directory, 'storage'));
  const described = { snapshot_id, chain_id, cancun_time, header, finality, state_checksum };
  return {
    format: EXPORT_FORMAT,
    version: formatVersion(bundle.accounts),
    ...described,
    proofs: proofsEntry,
    accounts: inAddressOrder(accounts),
  };
}

/** Slots are hashes, in which a search for repeats finds nothing. A long page that a sample shows would barely shrink is only wrapped. */
function compressPage(leaves: Uint8Array): Promise<Buffer> {
  const page = encodePage(leaves);
  const sample = page.subarray(0, 16_384);
  const huffman = { strategy: constants.Z_HUFFMAN_ONLY };
  const shrinks = page.length === sample.length || gzipSync(sample, huffman).length < 0.95 * sample.length;
  return promisify(gzip)(page, { ...(shrinks ? huffman : { level: 0 }), chunkSize: page.length + 1024 });
}

/** Regroups leaves into full pages, so that the files depend on the state alone. */
async function* inPages(chunks: Buffer[] | AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const size = WRITTEN_PAGE_SLOTS * LEAF_BYTES;
  let page = Buffer.allocUnsafe(size);
  let filled = 0;
  for await (const chunk of chunks) {
    for (let taken = 0; taken < chunk.length; ) {
      const copied = chunk.copy(page, filled, taken);
      [taken, filled] = [taken + copied, filled + copied];
      if (filled < size) break;
      yield page;
      [page, filled] = [Buffer.allocUnsafe(size), 0];
    }
  }
  if (filled > 0) yield page.subarray(0, filled);
}
