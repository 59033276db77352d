import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { InputError, messageOf } from '../chain/errors.js';
import { parseJsonText } from './json.js';

/** Reads a file that a user names, refusing one above `maxBytes` without reading past the limit. */
export async function readInputFile(path: string, what: string, maxBytes: number): Promise<Buffer> {
  const unreadable = (cause: unknown): never => {
    throw new InputError('unreadable_file', `Cannot read the ${what} ${path}: ${messageOf(cause)}`, { cause });
  };
  const assertFits = (bytes: number): void => {
    if (bytes <= maxBytes) return;
    throw new InputError('file_too_large', `The ${what} ${path} is larger than the limit of ${maxBytes} bytes.`);
  };
  assertFits((await stat(path).catch(unreadable)).size);
  const stream = createReadStream(path, { end: maxBytes, highWaterMark: 1 << 20 });
  const chunks: Buffer[] = await stream.toArray().catch(unreadable);
  // A pipe has no size until it has been read.
  assertFits(stream.bytesRead);
  return chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
}

export async function readTextFile(path: string, what: string, maxBytes: number): Promise<string> {
  const bytes = await readInputFile(path, what, maxBytes);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new InputError('not_utf8', `The ${what} ${path} is not UTF-8 text. Save it as UTF-8.`, { cause });
  }
}

export async function readJsonFile(path: string, what: string, maxBytes: number): Promise<unknown> {
  return parseJsonText(await readTextFile(path, what, maxBytes), `The ${what} ${path}`);
}
