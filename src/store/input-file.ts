import { createReadStream } from 'node:fs';
import { type ParseError, parse, printParseErrorCode } from 'jsonc-parser';
import { InputError, messageOf } from '../chain/errors.js';

/** Reads a file that a user names, refusing one above `maxBytes` without reading past the limit. */
export async function readInputFile(path: string, what: string, maxBytes: number): Promise<Buffer> {
  const chunks = await createReadStream(path, { end: maxBytes, highWaterMark: 1 << 20 })
    .toArray()
    .catch((cause) => {
      throw new InputError('unreadable_file', `Cannot read the ${what} ${path}: ${messageOf(cause)}`, { cause });
    });
  const bytes = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
  if (bytes.length > maxBytes) {
    throw new InputError('file_too_large', `The ${what} ${path} is larger than the limit of ${maxBytes} bytes.`);
  }
  return bytes;
}

export async function readTextFile(path: string, what: string, maxBytes: number): Promise<string> {
  return new TextDecoder().decode(await readInputFile(path, what, maxBytes));
}

/** Parses JSON as people save it, with comments and trailing commas. `what` names it in the error. */
export function parseJsonText(text: string, what: string): unknown {
  const errors: ParseError[] = [];
  const value: unknown = parse(text, errors, { allowTrailingComma: true });
  const [first] = errors;
  if (!first) return value;
  const line = text.slice(0, first.offset).split('\n').length;
  throw new InputError('bad_json', `${what} is not JSON: ${printParseErrorCode(first.error)} on line ${line}.`);
}

export async function readJsonFile(path: string, what: string, maxBytes: number): Promise<unknown> {
  return parseJsonText(await readTextFile(path, what, maxBytes), `The ${what} ${path}`);
}
