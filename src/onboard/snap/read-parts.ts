import { open } from 'node:fs/promises';

/** The bytes from `from` up to but not including `to`. */
export interface Part {
  from: number;
  to: number;
}

/** Parts of a file, joined. Without any, the file need not exist. */
export async function readParts(path: string, parts: readonly Part[]): Promise<Buffer> {
  const joined = Buffer.alloc(parts.reduce((sum, { from, to }) => sum + to - from, 0));
  if (joined.length === 0) return joined;
  const file = await open(path);
  let size = 0;
  const reads = parts.map(({ from, to }) => {
    size += to - from;
    return file.read(joined, size - (to - from), to - from, from);
  });
  await Promise.all(reads).finally(() => file.close());
  return joined;
}
