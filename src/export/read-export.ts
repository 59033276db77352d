import { lstat, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual, promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import pMap from 'p-map';
import { InputError, messageOf, VerificationError } from '../chain/errors.js';
import { type Hash, quote } from '../chain/hex.js';
import type { Progress } from '../chain/progress.js';
import { assertMatchesProofs } from '../checkpoint/read/verify.js';
import { readInputFile, readJsonFile } from '../disk/input-file.js';
import { parseJsonText } from '../disk/json.js';
import { assertExpectedHash, MAX_BUNDLE_BYTES, type ProofBundle, verifyBundle } from '../proofs/bundle.js';
import { partialOf } from '../state/account-state.js';
import { fillHashedSlots } from '../trie/storage-root.js';
import {
  type ExportManifest,
  type FileEntry,
  fileEntry,
  MANIFEST_FILE,
  type PageEntry,
  PROOFS_FILE,
  pagePath,
  parseExportManifest,
} from './export-manifest.js';
import { decodePage, MAX_RECORD_BYTES, PAGE_SLOTS } from './page-format.js';

const MAX_MANIFEST_BYTES = 64 << 20;
const MAX_PAGE_FILE_BYTES = 2 * PAGE_SLOTS * MAX_RECORD_BYTES;

export interface VerifyExportOptions {
  /** The block hash, from a source that the caller trusts. */
  expectedHash?: Hash;
  /** The state checksum. It alone shows that no whole account was left out. */
  expectedChecksum?: Hash;
  progress?: Progress;
}

/** An export whose manifest, proofs and file list have been checked, but not yet its storage. */
export interface OpenExport {
  directory: string;
  manifest: ExportManifest;
  bundle: ProofBundle;
}

function altered(directory: string, problem: string, cause?: unknown): VerificationError {
  return new VerificationError('bad_export', `The export ${directory} was altered or damaged: ${problem}.`, { cause });
}

export async function openExport(directory: string, expected: VerifyExportOptions = {}): Promise<OpenExport> {
  const path = join(directory, MANIFEST_FILE);
  const manifest = parseExportManifest(await readJsonFile(path, 'export manifest', MAX_MANIFEST_BYTES), path);
  await assertFileList(directory, manifest);
  const what = `The export ${directory}`;
  const proofs = await readChecked(directory, manifest.proofs, MAX_BUNDLE_BYTES);
  let bundle: ProofBundle;
  try {
    bundle = verifyBundle(parseJsonText(proofs.toString(), PROOFS_FILE), what);
  } catch (cause) {
    throw cause instanceof InputError ? altered(directory, cause.message.replace(/\.$/, ''), cause) : cause;
  }
  assertMatchesProofs(manifest, bundle, what);
  const paged = partialOf(manifest.accounts).find(
    ({ pages, unknown_slot_count }) => pages.length + unknown_slot_count > 0,
  );
  if (paged) throw altered(directory, `the partial account ${paged.address} has slots beside those of its proof`);
  assertExpectedHash(bundle.header, expected.expectedHash);
  if (expected.expectedChecksum !== undefined && manifest.state_checksum !== expected.expectedChecksum) {
    throw new VerificationError(
      'unexpected_checksum',
      `${what} has the state checksum ${manifest.state_checksum}, not the expected ${expected.expectedChecksum}. It holds other accounts, or another state of them.`,
    );
  }
  return { directory, manifest, bundle };
}

/** Each file has the one name that the format gives it, so no path can lead out of the directory. */
async function assertFileList(directory: string, manifest: ExportManifest): Promise<void> {
  const named = manifest.accounts.flatMap(({ address, pages }) =>
    pages.map((page, index) => ({ path: page.path, proper: pagePath(address, index) })),
  );
  for (const { path, proper } of [{ path: manifest.proofs.path, proper: PROOFS_FILE }, ...named]) {
    if (path !== proper) throw altered(directory, `the manifest has the path ${quote(path)} where ${proper} belongs`);
  }
  // Archivers may leave an empty folder out.
  const storage = await lstat(join(directory, 'storage')).catch(() => undefined);
  if (storage && !storage.isDirectory()) throw altered(directory, 'storage is a link or a file, not a folder');
  const listed = new Set(named.map(({ path }) => path));
  const present = storage ? await readdir(join(directory, 'storage')) : [];
  // File managers add hidden files such as .DS_Store, which no reader opens.
  const extra = present.find((name) => !name.startsWith('.') && !listed.has(`storage/${name}`));
  if (extra !== undefined) throw altered(directory, `the manifest does not list the file ${quote(`storage/${extra}`)}`);
}

async function readChecked(directory: string, entry: FileEntry, maxBytes: number): Promise<Buffer> {
  const path = join(directory, entry.path);
  const stats = await lstat(path).catch(() => undefined);
  if (!stats?.isFile()) throw altered(directory, `${entry.path} is ${stats ? 'not a plain file' : 'missing'}`);
  if (stats.size > maxBytes) throw altered(directory, `${entry.path} is larger than the limit of ${maxBytes} bytes`);
  const content = await readInputFile(path, 'export file', maxBytes);
  if (content.length !== entry.bytes || fileEntry(entry.path, content).sha256 !== entry.sha256) {
    throw altered(directory, `${entry.path} does not match its checksum`);
  }
  return content;
}

/** One page's leaves, checked against the manifest as it was when the export was opened. */
export async function readExportPage(directory: string, page: PageEntry): Promise<Uint8Array> {
  const content = await readChecked(directory, page, MAX_PAGE_FILE_BYTES);
  const limits = { maxOutputLength: page.slot_count * MAX_RECORD_BYTES, chunkSize: content.length + 1024 };
  const records = await promisify(gunzip)(content, limits).catch((cause) => {
    throw altered(
      directory,
      `${page.path} does not unpack to its ${page.slot_count} slots: ${messageOf(cause)}`,
      cause,
    );
  });
  return fillHashedSlots(decodePage(records, page.slot_count, page.path));
}

/** Checks that every file is still the one that the manifest described when the export was opened. */
export async function assertUnchanged({ directory, manifest }: OpenExport): Promise<void> {
  if (!isDeepStrictEqual((await openExport(directory)).manifest, manifest))
    throw altered(directory, `${MANIFEST_FILE} has changed`);
  const pages = manifest.accounts.flatMap((account) => account.pages);
  await pMap(pages, async (page) => void (await readChecked(directory, page, MAX_PAGE_FILE_BYTES)), { concurrency: 4 });
}
