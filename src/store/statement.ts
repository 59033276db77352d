import { readFileSync } from 'node:fs';
import { getOrAdd } from '../chain/collections.js';
import { assetPath } from '../disk/assets.js';

const loaded = new Map<string, string>();

/** The text of `sql/<name>.sql`. */
export function statement(name: string): string {
  return getOrAdd(loaded, name, () => readFileSync(assetPath(`sql/${name}.sql`), 'utf8'));
}
