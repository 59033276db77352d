import { readFileSync } from 'node:fs';
import { assetPath } from '../disk/assets.js';

const loaded = new Map<string, string>();

/** The text of `sql/<name>.sql`. */
export function statement(name: string): string {
  const text = loaded.get(name) ?? readFileSync(assetPath(`sql/${name}.sql`), 'utf8');
  loaded.set(name, text);
  return text;
}

/** Splits a list into pieces of at most `size` items. */
export function inPieces<T>(list: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(list.length / size) }, (_, at) => list.slice(at * size, (at + 1) * size));
}
