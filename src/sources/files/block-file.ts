import { createReadStream } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { InputError, messageOf } from '../../chain/errors.js';
import { blockTooLarge, MAX_BLOCK_BYTES } from '../../mapper/host.js';
import { bareBlock } from './bare-block.js';
import { dbinBlocks, type StoredBlock } from './dbin.js';
import { decompressed } from './zstd.js';

interface BlockFile {
  path: string;
  /** The number of its first block. */
  first: number;
  /** Whether its name shows that it holds just one block. */
  single: boolean;
}

const BLOCK_FILE = /^[^.].*\.(dbin|dbin\.zst|binpb)$/;
/** Firehose starts the names of bundles and one-block files with their first number. */
const NUMBERED = /^\d{10}(?=[.-])/;
/** A bare block, or a one-block file: number, hash, parent hash, last final number and producer. */
const SINGLE = /\.binpb$|^\d{10}-[0-9a-f]+-[0-9a-f]+-\d+-/;

/** A folder's block files in block order. Only those whose name does not give their first block are opened. */
export async function listBlockFiles(directory: string, signal: AbortSignal): Promise<BlockFile[]> {
  const entries = await readdir(directory).catch((cause: unknown) => {
    const message = `Cannot read the folder ${directory}: ${messageOf(cause)}. Give a folder of block files as --endpoint.`;
    throw new InputError('bad_block_folder', message, { cause });
  });
  const names = entries.filter((name) => BLOCK_FILE.test(name)).sort();
  if (names.length === 0) {
    const message = `${directory} has no .dbin, .dbin.zst or .binpb file. Give the folder that holds them as --endpoint.`;
    throw new InputError('no_block_files', message);
  }
  const files: BlockFile[] = [];
  for (const name of names) {
    signal.throwIfAborted();
    const path = join(directory, name);
    const digits = NUMBERED.exec(name)?.[0];
    const first = digits === undefined ? await firstNumber(path) : Number(digits);
    if (first !== undefined) files.push({ path, first, single: SINGLE.test(name) });
  }
  return files.sort((a, b) => a.first - b.first);
}

export async function* readBlockFile(path: string): AsyncGenerator<StoredBlock> {
  try {
    const info = await stat(path);
    if (!info.isFile()) throw new Error('it is not a file');
    if (info.size === 0) throw new Error('it is empty');
    if (path.endsWith('.binpb')) {
      if (info.size > MAX_BLOCK_BYTES) throw blockTooLarge(info.size);
      yield bareBlock(await readFile(path));
    } else {
      const file = createReadStream(path, { highWaterMark: 2 ** 20 });
      try {
        yield* dbinBlocks(path.endsWith('.zst') ? decompressed(file) : file);
      } finally {
        file.destroy();
      }
    }
  } catch (error) {
    throw fileError(path, error);
  }
}

export function fileError(path: string, cause: unknown): InputError {
  if (cause instanceof InputError) return new InputError(cause.code, `${path}: ${cause.message}`, { cause });
  return new InputError('bad_block_file', `Cannot read ${path}: ${messageOf(cause)}. Fetch the file again.`, { cause });
}

async function firstNumber(path: string): Promise<number | undefined> {
  for await (const { number } of readBlockFile(path)) return number;
  return undefined;
}
